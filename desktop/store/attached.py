"""Which stored files this database may remove, and which of them something still refers to."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable

from desktop.store import backups
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.migrations import REFERENCES_FROM_ROWS
from desktop.store.rows import encoded

_FIRST_WITH_REFERENCES = 3


def claim(database: Database, digest: str) -> None:
    """For a file that is about to be stored for the first time."""
    database.write(("INSERT OR IGNORE INTO own_files (digest) VALUES (?)", (digest,)))


def disown(database: Database, digests: Iterable[str]) -> None:
    sql = "DELETE FROM own_files WHERE digest IN (SELECT value FROM json_each(?))"
    database.write((sql, (encoded(list(digests)),)))


def own_digests(database: Database, with_inner: Callable[[list[str]], set[str]]) -> set[str]:
    """`with_inner` adds the files that adopted ones name, which SQL cannot see."""
    if adopted := [each for (each,) in database.read("SELECT digest FROM own_files WHERE adopted")]:
        sql = "REPLACE INTO own_files (digest) SELECT value FROM json_each(?)"
        database.write((sql, (encoded(list(with_inner(adopted))),)))
    return {digest for (digest,) in database.read("SELECT digest FROM own_files")}


def wanted_digests(chats: Chats) -> set[str] | None:
    """By a message, a draft, a collection or a backup. None if that cannot be known."""
    found = {digest for (digest,) in chats.database.read("SELECT digest FROM file_references")}
    for path in backups.backups(chats):
        address = f"{path.as_uri()}?immutable=1"
        try:
            with contextlib.closing(sqlite3.connect(address, uri=True)) as backup:
                (version,) = backup.execute("PRAGMA user_version").fetchone()
                has_table = version >= _FIRST_WITH_REFERENCES
                source = "file_references" if has_table else f"({REFERENCES_FROM_ROWS})"
                found.update(digest for (digest,) in backup.execute(f"SELECT digest FROM {source}"))
        except sqlite3.Error:
            return None
    return found
