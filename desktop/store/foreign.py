"""Reads other apps' databases, without so much as a lock file beside them."""

import contextlib
from pathlib import Path

import apsw

from desktop.store import sqlite


def ollama_models_folder(database: Path) -> str | None:
    if not database.is_file():
        return None
    try:
        with contextlib.closing(sqlite.connect_read_only(database, None)) as connection:
            folder = connection.execute("SELECT models FROM settings LIMIT 1").get
    except (apsw.Error, UnicodeDecodeError):
        return None
    return folder if isinstance(folder, str) else None
