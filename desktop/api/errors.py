"""A failed request, before a dialect gives it a body."""

from typing import Self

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
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": "1"} if self.status in (429, 503) else {}
