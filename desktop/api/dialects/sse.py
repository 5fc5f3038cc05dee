"""Server-sent events: the framing and keep-alive of OpenAI's and Anthropic's streams."""

from collections.abc import AsyncIterator, Callable

import msgspec
from sse_starlette import EventSourceResponse

from desktop.api.dialect import Json

KEEP_ALIVE_S = 10.0
COMMENT = b": still working\n\n"


def _comment() -> bytes:
    return COMMENT


def response(
    events: AsyncIterator[bytes], keep_alive: Callable[[], bytes] = _comment
) -> EventSourceResponse:
    async def chunks() -> AsyncIterator[bytes]:
        nonlocal keep_alive
        try:
            async for chunk in events:
                yield chunk
        finally:  # the response ends in a cycle, which must not keep the request alive
            keep_alive = _comment

    return EventSourceResponse(
        chunks(),
        headers={"Cache-Control": "no-cache"},
        ping=KEEP_ALIVE_S,
        # It takes bytes too.
        ping_message_factory=lambda: keep_alive(),  # type: ignore[arg-type, return-value]
    )


def event(data: Json) -> bytes:
    return b"data: " + msgspec.json.encode(data) + b"\n\n"


def named_event(data: Json) -> bytes:
    return f"event: {data['type']}\n".encode() + event(data)
