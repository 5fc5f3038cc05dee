"""Ollama's framing, a line of JSON for each event, and its errors."""

import asyncio
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime

import msgspec
from starlette.requests import Request
from starlette.responses import StreamingResponse

from desktop.api.dialect import Dialect, Json
from desktop.api.errors import ApiError

KEEP_ALIVE_S = 10.0


def line(data: Json) -> bytes:
    return msgspec.json.encode(data) + b"\n"


def error_line(error: ApiError) -> bytes:
    return line(OLLAMA.error_body(error))


def response(
    lines: AsyncIterator[bytes], idle_line: Callable[[], bytes] = bytes
) -> StreamingResponse:
    """NDJSON has no comments, so a silence is filled with a line that adds nothing."""

    async def kept_alive() -> AsyncIterator[bytes]:
        while True:
            coming = asyncio.ensure_future(anext(lines, b""))
            try:
                while not (await asyncio.wait([coming], timeout=KEEP_ALIVE_S))[0]:
                    yield idle_line()
            finally:
                coming.cancel()
            if not (chunk := coming.result()):
                return
            yield chunk

    return StreamingResponse(kept_alive(), media_type="application/x-ndjson")


def time_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def nanoseconds(seconds: float) -> int:
    """Never 0, as clients divide by it."""
    return max(1, round(seconds * 1e9))


def _claims(request: Request) -> bool:
    return bool(request.scope["path"] == "/" or request.scope["path"].startswith("/api/"))


OLLAMA = Dialect(claims=_claims, error_body=lambda error: {"error": error.message}, stream=response)
