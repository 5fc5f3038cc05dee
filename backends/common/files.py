"""Atomic file writes."""

import contextlib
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
