"""The one failure type. People read its sentences; code reads only its kind, code and params."""

import errno
import traceback
from typing import Literal, Self

import msgspec

Kind = Literal[
    "usage",  # a value the person gave is out of range
    "input",  # a file or text the person gave cannot be read
    "not_found",
    "bad_model",
    "unsupported",
    "network",
    "access",
    "corrupt_download",
    "disk",
    "memory",
    "too_long",
    "template",
    "engine",
    "crash",
    "peer",  # another computer of a split model
    "storage",
    "bug",  # our fault, as opposed to a fault of the surroundings
]
# The failures that a caller tells apart from others of their kind.
Code = Literal[
    "",
    "cache_type_unsupported",
    "context_overflow",  # `prompt_tokens`, `context`
    "device_failed",  # the engine refuses every later pass
    "frozen",  # the engine stopped working without ending, and was killed
    "no_speech_model",
    "no_vision",
    "not_a_chat_model",  # `model_kind`, which is "" for a file that is no whole model
    "unloaded",  # the app ended the engine process
]


class Failure(msgspec.Struct, frozen=True):
    kind: Kind
    message: str
    remedy: str
    details: str = ""
    code: Code = ""
    params: dict[str, str | int] = {}

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


class HomespunError(Exception):
    """Carries a `Failure` up the stack."""

    def __init__(
        self,
        kind: Kind,
        message: str,
        remedy: str,
        details: str = "",
        code: Code = "",
        **params: str | int,
    ) -> None:
        self.failure = Failure(kind, message, remedy, details, code, params)
        super().__init__(str(self.failure))

    @classmethod
    def of(cls, failure: Failure) -> Self:
        kind, message, remedy, details, code, params = msgspec.structs.astuple(failure)
        return cls(kind, message, remedy, details, code, **params)


class Cancelled(Exception):
    """The person stopped the work. This is not a failure."""


def failure_from(error: BaseException) -> Failure:
    """Describe any exception in words that a person can act on."""
    if isinstance(error, HomespunError):
        return error.failure
    details = "".join(traceback.format_exception(error))
    if isinstance(error, MemoryError):
        remedy = "Close other programs, or use a smaller model or context."
        return Failure("memory", "This computer ran out of memory.", remedy, details)
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Failure("disk", "The disk is full.", "Free some space and try again.", details)
        message = f"Could not use {error.filename or 'a file'}: {error.strerror or error}."
        remedy = "Check that it exists and that you may read and write it."
        return Failure("disk", message, remedy, details)
    return Failure(
        "bug",
        f"Homespun hit a bug ({type(error).__name__}: {error}).",
        "Try again. If it comes back, please report it with the details.",
        details,
    )
