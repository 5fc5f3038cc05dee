"""Server-sent events: the framing and keep-alive of OpenAI's and Anthropic's streams."""

from collections.abc import AsyncIterator

import msgspec
from sse_starlette import EventSourceResponse, ServerSentEvent

from desktop.api.dialect import Json

KEEP_ALIVE_S = 10.0


def response(events: AsyncIterator[bytes]) -> EventSourceResponse:
    return EventSourceResponse(
        events,
        headers={"Cache-Control": "no-cache"},
        ping=KEEP_ALIVE_S,
        ping_message_factory=lambda: ServerSentEvent(comment="still working", sep="\n"),
    )


def event(data: Json) -> bytes:
    return b"data: " + msgspec.json.encode(data) + b"\n\n"


def named_event(data: Json) -> bytes:
    return f"event: {data['type']}\n".encode() + event(data)
