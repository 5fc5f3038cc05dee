"""The framing of every helper process: one JSON line `[request id, {...}]` for each message."""

import functools
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from backends.protocol.events import Event
from backends.protocol.failure import Failure, failure_from
from backends.protocol.requests import Request

LOG_ID = 0  # no request has it; a `Notice` under it is a line for the app's log
_FRAME_START = re.compile(rb"\[(\d{1,18}),\{")
_encoder = msgspec.json.Encoder()
_AnyRequest: Any = functools.reduce(operator.or_, Request.__subclasses__())
decode_request = msgspec.json.Decoder(tuple[int, _AnyRequest]).decode
decode_event = msgspec.json.Decoder(tuple[int, Event]).decode


def encode(request_id: int, value: msgspec.Struct) -> bytes:
    return _encoder.encode((request_id, value)) + b"\n"


def frames(
    pipe: Iterable[bytes], on_stray: Callable[[str], object] = lambda _: None
) -> Iterator[tuple[int, bytes]]:
    """Each frame, undecoded, with its id, so that an invalid one can still fail its request.

    Stray lines are those that a start-up hook printed or a crash cut off.
    """
    for line in pipe:
        if (start := _FRAME_START.match(line)) and line.endswith(b"}]\n"):
            yield int(start[1]), line
        elif text := line[:200].decode(errors="replace").strip():
            on_stray(text)


def invalid_frame(what: str, error: Exception) -> Failure:
    message = f"Homespun hit a bug (an invalid {what} crossed the engine's pipe: {error})."
    remedy = "Try again. If it comes back, please report it with the details."
    return Failure("bug", message, remedy, failure_from(error).details)
