"""The index of attachments' passages. It holds nothing that cannot be made again."""

import contextlib
import itertools
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

import apsw

from backends.common.files import paths_in
from backends.protocol.failure import HomespunError
from desktop.store import locks, sqlite
from desktop.store.attachments import Section
from desktop.store.rows import AMONG, decoded, encoded

if TYPE_CHECKING:
    from desktop.store.keys import Key

T = TypeVar("T")
SHIFT = 20  # a passage's id is its file's, shifted, plus its number
_NAME = "passages-2.db"  # another way to split or store them takes a new name
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, digest TEXT, sizes BLOB, UNIQUE (digest, name)
);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, place TEXT, heading TEXT, text TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    title, body, content = '', contentless_delete = 1,
    tokenize = "porter unicode61 categories 'L* N* M* So'"
);
CREATE VIRTUAL TABLE IF NOT EXISTS subwords USING fts5(
    title, body, content = '', contentless_delete = 1, tokenize = "ascii tokenchars _"
);
CREATE VIRTUAL TABLE IF NOT EXISTS words_found USING fts5vocab(words, instance);
CREATE VIRTUAL TABLE IF NOT EXISTS subwords_found USING fts5vocab(subwords, instance);
CREATE TABLE IF NOT EXISTS vectors (model TEXT, file INTEGER, first INTEGER, count INTEGER, data);
CREATE UNIQUE INDEX IF NOT EXISTS vectors_by_file ON vectors (model, file, first, count);
CREATE TABLE IF NOT EXISTS folders (path TEXT PRIMARY KEY, seen TEXT);
"""
_STEMMER = "porter", ["unicode61", "categories", "L* N* M* So"]
TermKind = Literal["words", "subwords"]
OFFSET_BITS = 10


class Entry(NamedTuple):
    """A passage, and the terms of its title and its text."""

    passage: Section
    size: int
    words: tuple[str, str]
    subwords: tuple[str, str] | None


class IndexedFile(NamedTuple):
    id: int
    sizes: bytes  # an int16 for each passage: its size, which is negative if it has subwords


class PassageIndex:
    """Safe to share between threads and processes."""

    def __init__(self, folder: Path, key: "Key | None" = None) -> None:
        self.path = folder / _NAME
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
                connection.pragma("page_size", 32768)  # a search reads every vector
                connection.pragma("journal_mode", "WAL")
                connection.pragma("synchronous", "NORMAL")
                connection.execute(_SCHEMA)
            self._remove_earlier_formats()
        return self._connection

    def _remove_earlier_formats(self) -> None:
        for path in set(paths_in(self.path.parent, "passages-*.db")) - {self.path}:
            with contextlib.suppress(OSError):  # an earlier release may have it open
                sqlite.remove(path)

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

    def folders_with(self, digest: str) -> list[str]:
        """The attached folders in which a file had this text when it was last looked at."""
        sql = "SELECT path FROM folders WHERE instr(seen, ?)"
        return [path for (path,) in self._read(sql, encoded(digest))]

    def files(self, digests: Iterable[str]) -> dict[tuple[str, str], IndexedFile]:
        """By name and digest."""
        sql = f"SELECT name, digest, id, sizes FROM files WHERE digest {AMONG}"
        return {row[:2]: IndexedFile(*row[2:]) for row in self._read(sql, encoded(list(digests)))}

    def stamp(self) -> tuple[int, int]:
        """It changes whenever a file comes or goes, since no id is used twice."""
        return cast(tuple[int, int], self._read("SELECT count(*), max(id) FROM files")[0])

    def add(self, files: Iterable[tuple[str, str, Sequence[Entry]]]) -> None:
        with self._open(writes=True) as connection:
            for name, digest, entries in files:
                sizes = array("h", (e.size * (-1 if e.subwords else 1) for e in entries))
                sql = "INSERT OR IGNORE INTO files VALUES (NULL, ?, ?, ?)"
                connection.execute(sql, (name, digest, sizes.tobytes()))
                if not connection.changes():
                    continue
                rows = list(enumerate(entries, connection.last_insert_rowid() << SHIFT))
                connection.executemany(
                    "INSERT INTO passages VALUES (?, ?, ?, ?)",
                    ((n, e.passage.place, e.passage.heading, e.passage.text) for n, e in rows),
                )
                sql = "INSERT INTO {} (rowid, title, body) VALUES (?, ?, ?)"
                connection.executemany(sql.format("words"), ((n, *e.words) for n, e in rows))
                connection.executemany(
                    sql.format("subwords"), ((n, *e.subwords) for n, e in rows if e.subwords)
                )

    def passages(self, ids: Sequence[int]) -> dict[int, tuple[str, Section]]:
        """Each with its file's name."""
        sql = (
            "SELECT p.id, name, text, place, heading FROM passages AS p "
            f"JOIN files AS f ON f.id = p.id >> {SHIFT} WHERE p.id {AMONG}"
        )
        found = {row[0]: (row[1], Section(*row[2:])) for row in self._read(sql, encoded(ids))}
        return {each: found[each] for each in ids if each in found}

    def stems(self, words: Sequence[str]) -> list[str]:
        """The terms that they are indexed under."""
        with self._open() as connection:
            tokenize, text = connection.fts5_tokenizer(*_STEMMER), " ".join(words).encode()
            reason = apsw.FTS5_TOKENIZE_QUERY
            found = tokenize(text, reason, None, include_offsets=False, include_colocated=False)
            return cast(list[str], found)

    def frequency(self, kind: TermKind, term: str) -> int:
        """How many passages of any file have it. This is far quicker than `occurrences`."""
        quoted = '"{}"'.format(term.replace('"', " "))  # so that it is never query syntax
        return int(self._read(f"SELECT count(*) FROM {kind} WHERE {kind} MATCH ?", quoted)[0][0])

    def occurrences(self, kind: TermKind, term: str) -> str:
        """Numbers with commas between, which is the quick way out of SQLite. From its high bits
        down, each has a passage's id, whether the term is in its title, and the term's offset."""
        packed = f"(doc << 1 | (col = 'title')) << {OFFSET_BITS} | offset % {1 << OFFSET_BITS}"
        sql = f"SELECT group_concat({packed}) FROM {kind}_found WHERE term = ?"
        return self._read(sql, term)[0][0] or ""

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
        self._remove_earlier_formats()
        if not self.path.exists():
            return
        try:
            self._remove([file.id for file in self.files(digests).values()], digests)
        except HomespunError:
            if self.path.exists():  # a damaged one has gone, and the words with it
                raise

    def _remove(self, ids: Sequence[int], digests: Sequence[str]) -> None:
        with self._open(writes=True) as connection:
            theirs = f"SELECT id FROM passages WHERE id >> {SHIFT} {AMONG}"
            for sql in (
                f"DELETE FROM words WHERE rowid IN ({theirs})",
                f"DELETE FROM subwords WHERE rowid IN ({theirs})",
                f"DELETE FROM passages WHERE id >> {SHIFT} {AMONG}",
                f"DELETE FROM vectors WHERE file {AMONG}",
                f"DELETE FROM files WHERE id {AMONG}",
            ):
                connection.execute(sql, [encoded(ids)])
            for table in ("words", "subwords"):
                connection.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")
            has_one = f"EXISTS (SELECT 1 FROM json_tree(seen) WHERE atom {AMONG})"
            connection.execute(f"DELETE FROM folders WHERE {has_one}", [encoded(digests)])
        with self._lock, sqlite.explaining(self.path):
            sqlite.scrub(self._connect())


class MemoryPassageIndex(PassageIndex):
    """For text that must leave nothing on the disk."""

    def __init__(self) -> None:
        super().__init__(Path(":memory:"))

    def _connect(self) -> apsw.Connection:
        if self._connection is None:
            self._connection = apsw.Connection(":memory:")
            self._connection.pragma("temp_store", "MEMORY")
            self._connection.execute(_SCHEMA)
        return self._connection
