"""What Anthropic's routes share."""

from functools import partial

from starlette.requests import Request

from desktop.api.dialect import Dialect, Json
from desktop.api.dialects import sse
from desktop.api.errors import ApiError

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


def error_type(error: ApiError) -> str:
    general = "invalid_request_error" if error.status < 500 else "api_error"
    return _ERROR_TYPES.get(error.status, general)


def _error_body(error: ApiError) -> Json:
    message = error.message
    if error.overflow:  # Claude Code compacts on these words, and by these numbers
        message = "prompt is too long: {} tokens > {} maximum. ".format(*error.overflow) + message
    return {"type": "error", "error": {"type": error_type(error), "message": message}}


def _claims(request: Request) -> bool:
    path = request.scope["path"]
    return path.startswith("/v1/messages") or "anthropic-version" in request.headers


_stream = partial(sse.response, keep_alive=lambda: sse.named_event({"type": "ping"}))
ANTHROPIC = Dialect(claims=_claims, error_body=_error_body, stream=_stream)
