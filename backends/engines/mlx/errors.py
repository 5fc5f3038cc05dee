"""MLX's errors in words that a person can act on. It raises only Python's built-in kinds."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from backends.protocol.failure import HomespunError

_NO_MEMORY = re.compile(r"alloc|insufficient memory|out ?of ?memory", re.IGNORECASE)
_USE_LESS = "Close other programs, or use a smaller model or context."


def reason_of(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".: ")


@contextlib.contextmanager
def loading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, KeyError, TypeError) as error:
        reason = reason_of(error)
        if "trust_remote_code" in str(error):
            reason = "it needs code from its repository, which Homespun never runs"
        message = f"MLX could not load {path}: {reason}."
        if _NO_MEMORY.search(reason):
            raise HomespunError("memory", message, _USE_LESS, str(error)) from None
        remedy = "Use a GGUF version of this model, or choose another."
        raise HomespunError("unsupported", message, remedy, str(error)) from None


@contextlib.contextmanager
def running() -> Iterator[None]:
    """The cache is allocated as it fills, so memory can run out long after loading."""
    try:
        yield
    except RuntimeError as error:
        if not _NO_MEMORY.search(reason_of(error)):
            raise
        raise HomespunError("memory", "MLX ran out of memory.", _USE_LESS, str(error)) from None
