"""Writing a file so that it is either whole or as it was."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write. It takes the place of `path` unless the block fails."""
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)  # left by a crash
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
