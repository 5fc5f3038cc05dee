"""A request's JSON, read and validated off the event loop so that a large one delays no other."""

import codecs
import contextlib
import gc
import re
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

import anyio
import msgspec
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from desktop.api.errors import ApiError
from desktop.common.loose_json import DEEPEST, is_too_deep

T = TypeVar("T")
MAX_BODY_BYTES = 32_000_000
TRANSCRIPTIONS = "/v1/audio/transcriptions"  # the one route that takes a form
MAX_VALUES = 1_000_000  # the decoder holds the GIL, and its time goes by values more than by bytes
_SLICE = 1 << 16  # bytes that are scanned between two chances for other threads to run
_TOO_DEEP = f"The request is nested over {DEEPEST} deep. Flatten it."
# An escaped backslash and a whole pair are matched only so that they are passed over.
_ESCAPED_SURROGATE = re.compile(
    rb"\\(?:\\|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(u(?i:d[89a-f][0-9a-f]{2})))"
)
_ENCODED_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")
_REPLACEMENT = "\ufffd".encode()
_RARELY = 1000  # collections of the middle generation, or some seven million new objects
_thresholds_lock = threading.Lock()
_thresholds: list[tuple[int, int, int]] = []  # the usual ones first


@contextlib.contextmanager
def rare_full_collections() -> Iterator[None]:
    """A full garbage collection stops every thread while it walks a large request's objects."""
    with _thresholds_lock:
        _thresholds.append(gc.get_threshold())
        gc.set_threshold(*_thresholds[0][:2], _RARELY)
    try:
        yield
    finally:
        with _thresholds_lock:
            gc.set_threshold(*_thresholds.pop())


async def off_loop(work: Callable[[], T]) -> T:
    """Outside anyio's shared limit of threads, which slow work would use up."""
    return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))


def decode(text: bytes) -> tuple[Any, bytes]:
    """The document, and its text with U+FFFD for each lone surrogate. NaN is refused."""
    text = text.removeprefix(codecs.BOM_UTF8)
    if len(text) > MAX_VALUES and _has_too_many_values(text):
        raise ApiError(f"The request has over {MAX_VALUES:,} JSON values. Send less.", 413)
    try:
        try:
            document = msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError):
            text = _ESCAPED_SURROGATE.sub(
                lambda found: _REPLACEMENT if found[1] else found[0], text
            )
            text = _ENCODED_SURROGATE.sub(lambda _: _REPLACEMENT, text)
            document = msgspec.json.decode(text)
    except RecursionError:
        raise ApiError(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ApiError(f"The body is not valid JSON in UTF-8: {error}.") from None
    if is_too_deep(document):
        raise ApiError(_TOO_DEEP)
    return document, text


def _has_too_many_values(text: bytes) -> bool:
    """Counts the commas and opening brackets that are outside strings."""
    count, in_string, escape = 0, 0, b""
    for at in range(0, len(text), _SLICE):
        piece = (escape + text[at : at + _SLICE]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * piece.endswith(b"\\")
        runs = piece.split(b'"')
        count += sum(map(b"".join(runs[in_string::2]).count, b",[{"))
        if count > MAX_VALUES:
            return True
        in_string ^= (len(runs) - 1) % 2
    return False


class _ValidatedRequest(Request):
    model: BaseModel

    async def json(self) -> BaseModel:
        return self.model  # FastAPI takes an instance as it is


class BodyRoute(APIRoute):
    """A route that validates its body on a thread, from the document that the middleware read."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        kind = self.body_field.field_info.annotation if self.body_field else None
        if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
            return handle

        async def validating(http: Request) -> Response:
            request = _ValidatedRequest(http.scope, http.receive)
            request.model = await off_loop(lambda: _validated(kind, http.scope.pop("document")))
            try:
                return await handle(request)
            finally:
                del request.model  # the request may outlive its response, in a cycle

        return validating


def _validated(kind: type[BaseModel], document: object) -> BaseModel:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False, include_context=False)
        raise RequestValidationError([e | {"loc": ("body", *e["loc"])} for e in found]) from None
