"""Keeps the KV cache files within their disk budget."""

import contextlib
import time
from pathlib import Path

from backends.common.files import paths_in

_ABANDONED_S = 3600
PREFIX_LIFE_S = 7 * 24 * 3600  # unused


def shrink(root: Path, allowed: int, besides: Path | None = None) -> None:
    """Evict least recently used files down to `allowed` bytes, and temporary files of a crash."""
    files, long_ago = [], time.time() - _ABANDONED_S
    for file in paths_in(root, "*/*"):
        with contextlib.suppress(OSError):  # another process may be doing the same
            status = file.stat()
            if file.suffix == ".cache" and file != besides:
                files.append((status.st_mtime_ns, status.st_size, file))
            elif file.suffix == ".draft" and status.st_mtime < long_ago:
                file.unlink()
    for _, size, file in sorted(files, reverse=True):
        if (allowed := allowed - size) < 0:
            with contextlib.suppress(OSError):
                file.unlink()


def expire(folder: Path) -> None:
    """Remove the shared prefixes that have not been used for a week."""
    for file in paths_in(folder, "*"):
        with contextlib.suppress(OSError):
            if time.time() - file.stat().st_mtime > PREFIX_LIFE_S:
                file.unlink()
