"""A database that never touches the disk, for a chat that must leave nothing behind."""

from pathlib import Path

import apsw

from desktop.store import schema, sqlite
from desktop.store.database import Database, T, Work


class MemoryDatabase(Database):
    is_on_disk = False

    def __init__(self) -> None:
        super().__init__(Path(":memory:"), report=lambda _: None)

    def _attempt(self, work: Work[T], writes: bool) -> T:
        if self._connection is None:
            self._connection = connection = apsw.Connection(":memory:")
            schema.add_functions(connection)
            sqlite.define(connection, "searchable", lambda _: "")  # nobody searches it
            schema.migrate(connection)
        return work(self._connection)
