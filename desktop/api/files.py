"""The documents in a request, as the model gets them. Nothing is fetched, and nothing is saved."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

from starlette.requests import Request

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.messages import ImagePart, Part
from desktop.api.body import off_loop
from desktop.api.errors import CLIENT_CLOSED, ApiError
from desktop.api.history import content_of
from desktop.api.images import IncidentalImage
from desktop.api.readings import Read, ReadingCache, left_out

T = TypeVar("T")
Piece = str | ImagePart
MAX_FILES = 256


class Content(Protocol):
    def pieces(self, files: "Files") -> Iterable[Piece]: ...


def tagged(tag: str, text: str, **attributes: str | None) -> str:
    given = (f" {k}={json.dumps(v, ensure_ascii=False)}" for k, v in attributes.items() if v)
    return f"<{tag}{''.join(given)}>\n{text.rstrip()}\n</{tag}>"


def not_inline(field: str) -> ApiError:
    return ApiError(f"{field}: a file must be inline, in base64. Nothing is fetched.", param=field)


def unsupported_part(kind: str) -> ApiError:
    return ApiError(f"Content of the type “{kind[:40]}” is not supported there. Send text.")


class Files:
    """Reads those of one request. It blocks."""

    def __init__(self, read: Read) -> None:
        self._read, self._count = read, 0

    def parts(self, content: Iterable[Content], is_question: bool = False) -> list[Part]:
        """What cannot be read is refused in the question. Elsewhere it becomes a note, since the
        client would send it again with every turn."""

        def pieces() -> Iterator[Piece]:
            for each in content:
                try:
                    yield from each.pieces(self)
                except (ApiError, HomespunError) as error:
                    if is_question:
                        raise
                    yield left_out(str(error))

        return content_of(pieces())

    def document(self, name: str, data: bytes, context: str | None = None) -> list[Piece]:
        self._count += 1
        if self._count > MAX_FILES:
            raise ApiError(f"That is over {MAX_FILES} files. Send fewer.")
        reading = self._read(name[:200], data)
        text = "".join(section.text for section in reading.sections).rstrip()
        text = "\n".join([text, *map(left_out, reading.left_out)])
        pieces: list[Piece] = [tagged("file", text, name=name, context=context)]
        for place, image in reading.images:
            pieces += [f"{name}, {place}:", IncidentalImage(image)] if place else [ImagePart(image)]
        return pieces


class Translator:
    """Turns bodies into requests off the event loop."""

    def __init__(self, cache: ReadingCache) -> None:
        self._cache = cache

    async def __call__(self, http: Request, cancel: CancelToken, work: Callable[[Files], T]) -> T:
        def run() -> T:
            with self._cache.reading(cancel) as read:
                return work(Files(read))

        async def watch() -> None:
            await http.receive()  # the body has been read, so only a disconnect can follow
            cancel.cancel()

        watcher = asyncio.create_task(watch())
        try:
            with contextlib.suppress(Cancelled):
                result = await off_loop(run)
                cancel.check()
                return result
            raise ApiError("The client left.", CLIENT_CLOSED)
        finally:
            watcher.cancel()
