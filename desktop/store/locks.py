"""Locks on a data folder, between threads and processes. A process that dies lets go."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import apsw

from desktop.store import sqlite

FOLDER = "locks"


@contextlib.contextmanager
def holding(path: Path, shared: bool = False, wait_s: float = sqlite.PATIENCE_S) -> Iterator[None]:
    """Raises `apsw.BusyError` after `wait_s`.

    It is a transaction on an empty database. filelock would delay the window's first paint.
    """
    if not path.parent.is_dir():
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.closing(sqlite.connect_lock(path)) as lock:
        lock.set_busy_timeout(round(wait_s * 1000))
        lock.pragma("journal_mode", "OFF")
        if lock.readonly("main"):
            raise apsw.ReadOnlyError("it is read-only")
        lock.execute("BEGIN; PRAGMA schema_version" if shared else "BEGIN EXCLUSIVE").fetchall()
        yield


def in_use(home: Path) -> contextlib.AbstractContextManager[None]:
    """Held by every process for as long as it has the history open."""
    return holding(home / FOLDER / "history", shared=True)


def sole_use(home: Path) -> contextlib.AbstractContextManager[None]:
    return holding(home / FOLDER / "history", wait_s=2)


def writing(home: Path) -> contextlib.AbstractContextManager[None]:
    """Held to open, write to or replace the database, so no write goes to a replaced file."""
    return holding(home / FOLDER / "writing")


def upkeep(home: Path, wait_s: float = 600) -> contextlib.AbstractContextManager[None]:
    """Held to make, change or restore a backup, and to remove attached files."""
    return holding(home / FOLDER / "upkeep", wait_s=wait_s)
