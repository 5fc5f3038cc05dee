"""Atomic writes, and listings that survive a folder being deleted meanwhile."""

import contextlib
import glob
import stat
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` unless the block raises."""
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)  # left by a crash
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def paths_in(folder: Path, pattern: str) -> list[Path]:
    """Sorted, and without what goes or cannot be read. `Path.glob` raises if a folder goes."""
    names = glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)  # noqa: PTH207
    return sorted(folder / name for name in names)


def file_size(path: Path) -> int:
    """0 for what is not a file, or is one no longer."""
    try:
        status = path.stat()
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0
