"""Takes the keys that the first release kept in the database out of it, and out of its copies."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import apsw

from desktop.store import copies, secrets, sqlite
from desktop.store.database import Database
from desktop.store.rows import encoded

if TYPE_CHECKING:
    from desktop.store.keys import Key

_ROWS = f"SELECT key, CAST(value AS TEXT) FROM settings WHERE key {copies.AMONG}"
_KEYS = encoded(secrets.SETTINGS_WITH_SECRETS)
_SWAP = "UPDATE settings SET value = ? WHERE key = ? AND CAST(value AS TEXT) = ?"


def move_out(database: Database) -> None:
    for name, old in database.read(_ROWS, _KEYS):
        if (new := secrets.moved_out(name, old)) != old:
            database.write((_SWAP, (new, name, old)), durable=True)
            database.clear_log()


def strip(path: Path, key: "Key | None") -> None:
    with contextlib.suppress(*sqlite.DAMAGE, apsw.SQLError):
        rows = copies.read(path, key, _ROWS, _KEYS)
        swaps = [(secrets.without_secrets(name, old), name, old) for name, old in rows]
        if any(new != old for new, _, old in swaps):
            copies.edit(path, key, lambda connection: connection.executemany(_SWAP, swaps))
