"""Takes the keys that the first release kept in the database out of it, and out of its copies."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import apsw

from desktop.store import copies, secrets, sqlite
from desktop.store.database import Database
from desktop.store.rows import AMONG, encoded

if TYPE_CHECKING:
    from desktop.store.keys import Key

_ROWS = f"SELECT key, CAST(value AS TEXT) FROM settings WHERE key {AMONG}"
_KEYS = encoded(secrets.SETTINGS_WITH_SECRETS)
_SWAP = "UPDATE settings SET value = ? WHERE key = ? AND CAST(value AS TEXT) = ?"


def move_out(database: Database) -> None:
    rows = database.read(_ROWS, _KEYS)
    if swaps := _swaps(rows, secrets.moved_out):
        database.write(*((_SWAP, swap) for swap in swaps), durable=True)
        database.scrub()


def are_in(path: Path, key: "Key | None") -> bool:
    return bool(_swaps_for(path, key))


def strip(path: Path, key: "Key | None") -> None:
    if swaps := _swaps_for(path, key):
        copies.edit(path, key, lambda connection: connection.executemany(_SWAP, swaps))


def _swaps_for(path: Path, key: "Key | None") -> list[tuple[str, str, str]]:
    with contextlib.suppress(*sqlite.DAMAGE, apsw.SQLError):
        return _swaps(copies.read(path, key, _ROWS, _KEYS), secrets.without_secrets)
    return []


def _swaps(
    rows: list[tuple[str, str]], change: Callable[[str, str], str]
) -> list[tuple[str, str, str]]:
    return [(new, name, old) for name, old in rows if (new := change(name, old)) != old]
