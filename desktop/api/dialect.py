"""What a family of routes supplies to the shared code, and how an error finds its family."""

import time
import traceback
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from backends.protocol.failure import failure_from
from desktop.api.access_log import AccessLogEntry, client_name
from desktop.api.errors import ApiError

Json = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    claims: Callable[[Request], bool]  # by path or headers, as an error may come before routing
    error_body: Callable[[ApiError], Json]
    stream: Callable[[AsyncIterator[bytes]], Response]  # sets the media type and the keep-alive


class ErrorHandler:
    """Logs an error, and responds in the first dialect that claims the request."""

    def __init__(
        self, dialects: Sequence[Dialect], log: Callable[[AccessLogEntry], object]
    ) -> None:
        self._dialects, self._log = dialects, log

    async def respond(self, request: Request, exception: Exception) -> Response:
        error = _api_error(request, exception)
        traceback.clear_frames(exception.__traceback__)  # or a cycle keeps the whole request alive
        client = client_name(request.headers.get("user-agent", ""))
        blank = AccessLogEntry(time.time(), request.scope["path"], error.status, client=client)
        entry = getattr(request.state, "log_entry", blank)  # an exchange leaves its own
        self._log(replace(entry, status=error.status, problem=error.message))
        dialect = next(each for each in self._dialects if each.claims(request))
        headers = exception.headers if isinstance(exception, HTTPException) else error.headers
        return error.response or JSONResponse(dialect.error_body(error), error.status, headers)


def _api_error(request: Request, error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RequestValidationError):
        deepest = max(error.errors(), key=lambda each: len(each["loc"]))
        place = ".".join(map(str, deepest["loc"][1:]))[:200]
        return ApiError(f"{place or 'The body'}: {deepest['msg']}.", param=place or None)
    if isinstance(error, HTTPException):
        route = f"{request.method} {request.scope['path'][:200]}"
        message = f"{route}: {error.detail}. /openapi.json lists the routes."
        return ApiError(message, error.status_code)
    return ApiError.of(failure_from(error))
