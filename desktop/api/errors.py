"""A failed request, before a dialect gives it a body."""

from typing import Self

from starlette.responses import Response

from backends.protocol.failure import Code, Failure, Kind

CLIENT_CLOSED = 499  # as in nginx; only the access log shows it
CONTEXT_EXCEEDED = "context_length_exceeded"
_STATUSES: dict[Kind, tuple[int, str | None]] = {
    "usage": (400, None),
    "input": (400, None),
    "template": (400, None),
    "unsupported": (400, None),
    "too_long": (400, CONTEXT_EXCEEDED),
    "not_found": (404, "model_not_found"),
    "memory": (503, None),
    "engine": (503, None),
    "crash": (503, None),
    "peer": (503, None),
}


class ApiError(Exception):
    def __init__(
        self, message: str, status: int = 400, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.status, self.code, self.param = message, status, code, param
        self.cause: Code = ""
        self.overflow: tuple[int, int] | None = None  # the prompt's tokens, and the most that fit
        self.response: Response | None = None  # for a client that would not understand the usual

    @classmethod
    def of(cls, failure: Failure) -> Self:
        error = cls(str(failure), *_STATUSES.get(failure.kind, (500, None)))
        error.cause = failure.code
        if failure.code == "context_overflow":
            tokens, context = (int(failure.params[key]) for key in ("prompt_tokens", "context"))
            error.overflow = tokens, min(context, tokens - 1)  # the reply needs room too
        return error

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": "1"} if self.status in (429, 503) else {}
