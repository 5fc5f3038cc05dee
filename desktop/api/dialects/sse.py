"""Server-sent events: the framing and keep-alive of OpenAI's and Anthropic's streams."""

from collections.abc import AsyncIterator, Callable

import msgspec
from sse_starlette import EventSourceResponse

from desktop.api.dialect import Json

KEEP_ALIVE_S = 10.0
COMMENT = b": still working\n\n"


def response(
    events: AsyncIterator[bytes], keep_alive: Callable[[], bytes] = lambda: COMMENT
) -> EventSourceResponse:
    return EventSourceResponse(
        events,
        headers={"Cache-Control": "no-cache"},
        ping=KEEP_ALIVE_S,
        ping_message_factory=keep_alive,  # type: ignore[arg-type]  # it takes bytes too
    )


def event(data: Json) -> bytes:
    return b"data: " + msgspec.json.encode(data) + b"\n\n"


def named_event(data: Json) -> bytes:
    return f"event: {data['type']}\n".encode() + event(data)
