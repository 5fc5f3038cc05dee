"""The index of attachments' passages. It holds nothing that cannot be made again."""

import contextlib
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import apsw

from backends.protocol.failure import HomespunError
from desktop.store import locks, sqlite
from desktop.store.attachments import Section
from desktop.store.rows import AMONG, decoded, encoded
from desktop.store.words import searchable

if TYPE_CHECKING:
    from desktop.store.keys import Key

T = TypeVar("T")
SHIFT = 20  # a passage's id is its file's, shifted, plus its number
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, digest TEXT, count INTEGER,
    UNIQUE (digest, name)
);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, place TEXT, heading TEXT, text TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    title, body, content = '', tokenize = "porter unicode61 categories 'L* N* M* So'"
);
CREATE TABLE IF NOT EXISTS vectors (model TEXT, file INTEGER, first INTEGER, count INTEGER, data);
CREATE UNIQUE INDEX IF NOT EXISTS vectors_by_file ON vectors (model, file, first, count);
CREATE TABLE IF NOT EXISTS folders (path TEXT PRIMARY KEY, seen TEXT);
"""
_WORDS = (
    "SELECT p.id, searchable(name || ' ' || heading), searchable(text) FROM files AS f "
    f"JOIN passages AS p ON p.id BETWEEN f.id << {SHIFT} AND (f.id << {SHIFT}) + count - 1 "
    f"WHERE f.id {AMONG}"
)


class PassageIndex:
    """Safe to share between threads and processes."""

    def __init__(self, folder: Path, key: "Key | None" = None) -> None:
        self.path = folder / "passages-1.db"  # another way to split or store them takes a new name
        self._key, self._lock = key, threading.RLock()
        self._connection: apsw.Connection | None = None

    @contextlib.contextmanager
    def _open(self, writes: bool = False) -> Iterator[apsw.Connection]:
        with self._lock, sqlite.explaining(self.path):
            try:
                connection = self._connect()
                connection.transaction_mode = "IMMEDIATE" if writes else "DEFERRED"
                with connection:
                    yield connection
            except sqlite.DAMAGE as error:
                self.close()
                sqlite.remove(self.path)
                message = "The index of attachments was damaged."
                remedy = "Try again, and it will be made afresh."
                raise HomespunError("disk", message, remedy) from error

    def _connect(self) -> apsw.Connection:
        if self._connection is None:
            # Two processes cannot turn the write-ahead log on at once.
            with locks.holding(self.path.with_name(".lock")):
                self._connection = connection = sqlite.connect(self.path, self._key)
                sqlite.define(connection, "searchable", searchable)
                connection.pragma("page_size", 32768)  # a search reads every vector
                connection.pragma("journal_mode", "WAL")
                connection.pragma("synchronous", "NORMAL")
                connection.execute(_SCHEMA)
        return self._connection

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _read(self, sql: str, *values: Any) -> list[Any]:
        with self._open() as connection:
            return connection.execute(sql, values).fetchall()

    def recall(self, folder: str, kind: type[T]) -> T | None:
        rows = self._read("SELECT seen FROM folders WHERE path = ?", folder)
        return decoded(rows[0][0], kind) if rows else None

    def remember(self, folder: str, seen: object) -> None:
        with self._open(writes=True) as connection:
            connection.execute("REPLACE INTO folders VALUES (?, ?)", (folder, encoded(seen)))

    def files(self, digests: Iterable[str]) -> dict[tuple[str, str], tuple[int, int]]:
        """For each name and digest, its id and its number of passages."""
        sql = f"SELECT name, digest, id, count FROM files WHERE digest {AMONG}"
        return {row[:2]: row[2:] for row in self._read(sql, encoded(list(digests)))}

    def stamp(self) -> tuple[int, int]:
        """It changes whenever a file comes or goes, since no id is used twice."""
        return cast(tuple[int, int], self._read("SELECT count(*), max(id) FROM files")[0])

    def add(self, files: Iterable[tuple[str, str, Sequence[Section]]]) -> None:
        with self._open(writes=True) as connection:
            added = []
            for name, digest, passages in files:
                sql = "INSERT OR IGNORE INTO files VALUES (NULL, ?, ?, ?)"
                connection.execute(sql, (name, digest, len(passages)))
                if connection.changes():
                    added.append(file := connection.last_insert_rowid())
                    numbered = enumerate(passages, file << SHIFT)
                    rows = ((n, each.place, each.heading, each.text) for n, each in numbered)
                    connection.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)
            connection.execute(f"INSERT INTO words (rowid, title, body) {_WORDS}", [encoded(added)])

    def passages(self, ids: Sequence[int]) -> dict[int, tuple[str, Section]]:
        """Each with its file's name."""
        sql = (
            "SELECT p.id, name, text, place, heading FROM passages AS p "
            f"JOIN files AS f ON f.id = p.id >> {SHIFT} WHERE p.id {AMONG}"
        )
        found = {row[0]: (row[1], Section(*row[2:])) for row in self._read(sql, encoded(ids))}
        return {each: found[each] for each in ids if each in found}

    def matching(self, phrases: Sequence[str], files: Sequence[int], most: int) -> dict[int, float]:
        """BM25 scores of the best passages that have any of the phrases."""
        # Quoted, so that nothing typed is ever query syntax.
        match = " OR ".join('"{}"'.format(phrase.replace('"', " ")) for phrase in phrases)
        sql = (
            "SELECT rowid, -bm25(words, 2, 1) AS score FROM words WHERE words MATCH ? "
            f"AND rowid >> {SHIFT} {AMONG} ORDER BY score DESC LIMIT ?"
        )
        return dict(self._read(sql, match, encoded(files), most)) if phrases else {}

    def embedded(self, model: str, files: Sequence[int]) -> dict[int, int]:
        """How many of each file's passages have vectors. They are always its first."""
        sql = f"SELECT file, max(first + count) FROM vectors WHERE model = ? AND file {AMONG}"
        return dict(self._read(f"{sql} GROUP BY file", model, encoded(files)))

    def add_vectors(self, model: str, file: int, first: int, count: int, data: bytes) -> None:
        with self._open(writes=True) as connection:
            sql = "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?, ?)"
            connection.execute(sql, (model, file, first, count, data))

    def vectors(self, model: str, files: Sequence[int]) -> Iterator[list[tuple[int, int, bytes]]]:
        """Runs of passages, as the first one's id, their count and their vectors; a few at once."""
        sql = f"SELECT (file << {SHIFT}) + first, count, data FROM vectors WHERE model = ?"
        with self._open() as connection:
            cursor = connection.execute(f"{sql} AND file {AMONG}", (model, encoded(files)))
            while rows := list(itertools.islice(cursor, 128)):
                yield rows

    def remove(self, digests: Sequence[str]) -> None:
        """Leaves no word of them in the file or its log, nor a folder's listing that has one."""
        if not self.path.exists():
            return
        try:
            ids = [file for file, _ in self.files(digests).values()]
            self._remove(ids, digests)
        except HomespunError:
            if self.path.exists():  # a damaged one has gone, and the words with it
                raise

    def _remove(self, ids: Sequence[int], digests: Sequence[str]) -> None:
        with self._open(writes=True) as connection:
            for sql in (
                f"INSERT INTO words (words, rowid, title, body) SELECT 'delete', * FROM ({_WORDS})",
                f"DELETE FROM passages WHERE id >> {SHIFT} {AMONG}",
                f"DELETE FROM vectors WHERE file {AMONG}",
                f"DELETE FROM files WHERE id {AMONG}",
            ):
                connection.execute(sql, [encoded(ids)])
            connection.execute("INSERT INTO words (words) VALUES ('optimize')")
            has_one = f"EXISTS (SELECT 1 FROM json_tree(seen) WHERE atom {AMONG})"
            connection.execute(f"DELETE FROM folders WHERE {has_one}", [encoded(digests)])
        with self._lock, sqlite.explaining(self.path):
            sqlite.scrub(self._connect())
