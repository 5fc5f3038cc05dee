"""The databases of loaded tables. They are in the index's folder, and under the history's key."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import apsw
import msgspec

from backends.common.files import paths_in
from backends.protocol.messages import Cell
from desktop.store import layout, sqlite
from desktop.store.tables.records import StoredTable, TableColumn

if TYPE_CHECKING:
    from desktop.store.keys import Key

_VERSION = 1  # raise it when tables are read differently
_FOLDER, _RECENT = "tables", "recent-tables"
_RECENT_S, _MOST_RECENT = 3600, 8


class TableFiles:
    def __init__(self, home: Path, key: "Key | None") -> None:
        self.folder, self._key = home / layout.INDEX / _FOLDER, key

    def key_for(self, digest: str) -> "Key | None":
        return self._key

    def _stem(self, digest: str) -> str:
        key = self.key_for(digest)
        return hashlib.sha256((key.name_for(digest) if key else digest).encode()).hexdigest()

    def path(self, digest: str, reading: str) -> Path:
        """`reading` is whatever else decides how the file is read."""
        way = hashlib.sha256(f"{_VERSION} {reading}".encode()).hexdigest()[:8]
        return self.folder / f"{self._stem(digest)}-{way}.db"

    def remove(self, digests: Iterable[str]) -> None:
        """With any draft that a kill left."""
        if self.folder.is_dir():
            stems = set(map(self._stem, digests))
            for path in paths_in(self.folder, "*"):
                if path.name.partition("-")[0] in stems:
                    path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def making(self, path: Path) -> Iterator[Path]:
        """Yields an empty draft, which becomes `path` unless the block raises."""
        draft = path.with_suffix(f".{os.urandom(4).hex()}.draft")
        with sqlite.explaining(path):
            for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_old(paths_in(self.folder, "*.draft"))
            draft.touch(mode=0o600)
            try:
                yield draft
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


class RecentTableFiles(TableFiles):
    """For commands that store no attachment, so that the next one need not load it again.

    Each is encrypted with a key that comes from the attached file, which is kept nowhere.
    """

    def __init__(self, home: Path, key: "Key | None") -> None:
        super().__init__(home, key)
        self.folder = self.folder.with_name(_RECENT)

    def key_for(self, digest: str) -> "Key":
        from desktop.store.keys import Key

        return Key(digest.encode() + (self._key.secret if self._key else b""))

    def expire(self) -> None:
        _remove_old(paths_in(self.folder, "*"))
        with contextlib.suppress(OSError):  # another process is at it
            by_age = sorted(paths_in(self.folder, "*.db"), key=lambda path: -path.stat().st_mtime)
            for path in by_age[_MOST_RECENT:]:
                path.unlink()


def _remove_old(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            if abs(time.time() - path.stat().st_mtime) > _RECENT_S:
                path.unlink()


def for_reading(path: Path, key: "Key | None") -> str:
    return sqlite.uri_for(path, key, mode="ro", immutable="1")


def catalog(path: Path, key: "Key | None") -> list[StoredTable] | None:
    """None if it is missing or damaged."""
    with (
        contextlib.suppress(apsw.Error, msgspec.DecodeError, OSError),
        contextlib.closing(sqlite.connect_read_only(path, key)) as connection,
    ):
        found = connection.execute("SELECT tables FROM catalog").get
        return msgspec.json.decode(found, type=list[StoredTable])
    return None


class TableWriter:
    """Fills a draft. A row's number is its rowid, so that one can be added out of turn."""

    def __init__(self, uri: str) -> None:
        flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI
        self._connection = apsw.Connection(uri, flags)
        self._connection.execute("PRAGMA journal_mode = OFF; BEGIN").fetchall()
        self.number = -1

    def begin(self, columns: Sequence[TableColumn]) -> None:
        self.number += 1
        # SQLite would give DATE a number's affinity.
        types = [each.type.replace("DATE", "TEXT") for each in columns]
        declared = ", ".join(f"c{at} {each}" for at, each in enumerate(types))
        self._connection.execute(f"CREATE TABLE t{self.number} ({declared})")
        names = ", ".join(f"c{at}" for at in range(len(types)))
        values = ", nullif(?, '')" * len(types)
        self._insert = f"INSERT INTO t{self.number} (rowid, {names}) VALUES (?{values})"

    def add(self, numbers: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        """Numbers come as digits, so that they equal the same digits in a query."""
        self._connection.executemany(self._insert, zip(numbers, *columns, strict=True))

    def totals(self, columns: Sequence[int], rows: range) -> tuple[int, list[float]]:
        """How many rows have those numbers, and each column's sum over them."""
        sums = "".join(f", total(c{at})" for at in columns)
        sql = f"SELECT count(*){sums} FROM t{self.number} WHERE rowid >= ? AND rowid < ?"
        count, *totals = self._connection.execute(sql, (rows.start, rows.stop)).fetchall()[0]
        return int(str(count)), [float(str(each)) for each in totals]

    def first_rows(self, most: int) -> list[list[Cell]]:
        found = self._connection.execute(f"SELECT * FROM t{self.number} LIMIT {most}")
        return msgspec.convert(list(found), list[list[Cell]])

    def finish(self, tables: Sequence[StoredTable]) -> None:
        sql = "CREATE TABLE catalog AS SELECT ? AS tables; COMMIT"
        self._connection.execute(sql, (msgspec.json.encode(tables),))

    def close(self) -> None:
        self._connection.close()
