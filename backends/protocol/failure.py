"""The one failure type: what kind, a sentence, a remedy and details."""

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


class Failure(msgspec.Struct, frozen=True):
    kind: Kind
    message: str
    remedy: str
    details: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


class HomespunError(Exception):
    """Carries a `Failure` up the stack."""

    def __init__(self, kind: Kind, message: str, remedy: str, details: str = "") -> None:
        self.failure = Failure(kind, message, remedy, details)
        super().__init__(str(self.failure))

    @classmethod
    def of(cls, failure: Failure) -> Self:
        return cls(failure.kind, failure.message, failure.remedy, failure.details)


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
