"""A request that is not answered, in each dialect's own shape."""

from typing import Self

from starlette.responses import JSONResponse
from starlette.types import Scope

from backends.protocol.failure import Failure, Kind

_STATUSES: dict[Kind, tuple[int, str | None]] = {
    "usage": (400, None),
    "input": (400, None),
    "template": (400, None),
    "unsupported": (400, None),
    "too_long": (400, "context_length_exceeded"),
    "not_found": (404, "model_not_found"),
    "memory": (503, None),
    "engine": (503, None),
    "crash": (503, None),
    "peer": (503, None),
}
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


class ApiError(Exception):
    def __init__(
        self, message: str, status: int = 400, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.status, self.code, self.param = message, status, code, param

    @classmethod
    def of(cls, failure: Failure) -> Self:
        return cls(str(failure), *_STATUSES.get(failure.kind, (500, None)))

    @property
    def _type(self) -> str:
        return _TYPES.get(
            self.status, "invalid_request_error" if self.status < 500 else "api_error"
        )

    def for_openai(self) -> dict[str, object]:
        error = {"message": self.message, "type": self._type}
        return {"error": error | {"param": self.param, "code": self.code}}

    def for_anthropic(self) -> dict[str, object]:
        return {"type": "error", "error": {"type": self._type, "message": self.message}}

    def response(self, scope: Scope) -> JSONResponse:
        is_anthropic = scope["path"].startswith("/v1/messages") or any(
            name == b"anthropic-version" for name, _ in scope["headers"]
        )
        headers = {"Retry-After": "1"} if self.status in (429, 503) else {}
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        body = self.for_anthropic() if is_anthropic else self.for_openai()
        return JSONResponse(body, self.status, headers)
