"""A database and files that never touch the disk, for what must leave nothing behind."""

import hashlib
from pathlib import Path

import apsw

from desktop.store import schema, sqlite
from desktop.store.blobs import Blobs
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


class MemoryBlobs(Blobs):
    def __init__(self) -> None:
        super().__init__(Path(":memory:"))
        self._held: dict[str, bytes] = {}

    def put(self, data: bytes, durable: bool = True) -> str:
        self._held[digest := hashlib.sha256(data).hexdigest()] = data
        return digest

    def get(self, digest: str) -> bytes:
        return self._held[digest]
