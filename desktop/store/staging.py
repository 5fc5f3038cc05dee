"""Replaces several files and folders of the data folder as one step.

The new ones are made in `.staging/`. Renaming that to `.staged/` commits them, and whoever comes
next finishes moving them in. Callers hold `locks.writing`.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from backends.common.files import paths_in, remove, sync, sync_tree
from desktop.store.sqlite import SIDECARS

_DRAFT, _COMMITTED = ".staging", ".staged"


@contextlib.contextmanager
def staging(home: Path) -> Iterator[Callable[[Path], Path]]:
    """Yields where to make the replacement of a path. An empty file there removes that path."""
    settle(home)
    (draft := home / _DRAFT).mkdir(mode=0o700)
    try:
        yield lambda path: draft / quote(path.relative_to(home).as_posix(), safe="")
        sync_tree(draft)
        draft.rename(home / _COMMITTED)
        sync(home)
    finally:
        settle(home)


def is_unsettled(home: Path) -> bool:
    return (home / _COMMITTED).exists() or (home / _DRAFT).exists()


def settle(home: Path) -> None:
    """Finishes what was committed, and drops what was not. It may be killed and run again."""
    remove(home / _DRAFT)
    if not (committed := home / _COMMITTED).exists():
        return
    for new in paths_in(committed, "*"):
        old = home / unquote(new.name)
        for suffix in ("", *SIDECARS):
            remove(Path(f"{old}{suffix}"))
        if new.is_file() and not new.stat().st_size:
            new.unlink()
        else:
            old.parent.mkdir(mode=0o700, exist_ok=True)
            new.rename(old)
        sync(old.parent)
    committed.rmdir()
