"""Reads other apps' databases, without so much as a lock file beside them."""

import contextlib
import sqlite3
from pathlib import Path


def ollama_models_folder(database: Path) -> str | None:
    if not database.is_file():
        return None
    address = f"{database.as_uri()}?mode=ro&immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
            row = connection.execute("SELECT models FROM settings").fetchone()
    except sqlite3.Error:
        return None
    return row[0] if row and isinstance(row[0], str) else None
