"""A database that never touches the disk, for a chat that must leave nothing behind."""

import sqlite3
from pathlib import Path

from desktop.store.database import Database, connect


class MemoryDatabase(Database):
    def __init__(self) -> None:
        super().__init__(Path(":memory:"), report=lambda _: None)

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = self._prepared(connect(self.path))
            self._connection.execute("PRAGMA temp_store = MEMORY")
            self._connection.create_function("searchable", 1, lambda _: "")  # nobody searches it
        return self._connection
