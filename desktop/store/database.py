"""The database file: opening, migrating, and rescuing it when it is damaged."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from backends.common.files import replacing
from backends.protocol.failure import HomespunError
from desktop.store.migrations import ADOPT_REFERENCED, DERIVED_TABLES, INDEX_EVERYTHING, MIGRATIONS
from desktop.store.words import folded, searchable_parts

T = TypeVar("T")
Statement = tuple[str, Sequence[object]]

DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_NO_ROOM_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_MOST_UNREADABLE_ROWS = 10_000  # in a run; past this the rest of a table is given up


class Database:
    """Safe to share between threads, and with other Homespun processes."""

    def __init__(self, path: Path, report: Callable[[str], None]) -> None:
        self.path = path
        self.report = report  # told about damage, on whichever thread finds it
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    @property
    def exists(self) -> bool:
        return self._connection is not None or self.path.exists()

    def read(self, sql: str, *values: object) -> list[Any]:
        return self._run(lambda connection: connection.execute(sql, values).fetchall())

    def write(self, *statements: Statement, durable: bool = False) -> int:
        """One transaction, and how many rows it changed.

        All survive a crash; `durable` ones survive a power cut too.
        """

        def transact(connection: sqlite3.Connection) -> int:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                return sum(max(0, connection.execute(*each).rowcount) for each in statements)

        return self._run(transact)

    def tables(self) -> list[str]:
        """Those that hold the person's data, each after the ones that it refers to."""
        return self._run(_tables)

    def copy_to(self, target: Path) -> None:
        """A consistent copy, made on a connection of its own so that the app goes on meanwhile."""
        try:
            with replacing(target) as draft:
                draft.touch(mode=0o600)
                with (
                    contextlib.closing(connect(self.path)) as source,
                    contextlib.closing(connect(draft)) as copy,
                ):
                    source.backup(copy)
        except sqlite3.Error as error:
            message = f"Could not copy the chat database to {target}: {error}."
            raise HomespunError("storage", message, "Check that its disk has room.") from error

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            try:
                try:
                    return work(self._connect())
                except sqlite3.DatabaseError as error:
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF not in DAMAGE_CODES:
                        raise
                    self._rescue()
                    return work(self._connect())
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
                    message = (
                        f"The disk is full, so nothing more can be saved in {self.path.parent}."
                    )
                    remedy = "Free some space. What was saved before is safe."
                    raise HomespunError("storage", message, remedy) from error
                raise HomespunError(
                    "storage",
                    f"Could not use the chat database {self.path}: {error}.",
                    "Check that its disk has room and that you may write to it.",
                ) from error

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            try:
                self._connection = self._prepared(connect(self.path))
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _NO_ROOM_CODES:
                    raise
                # Sharing needs a small file of its own. On a full disk, chats must still open.
                self._connection = self._prepared(connect(self.path), "EXCLUSIVE")
        return self._connection

    def _prepared(
        self, connection: sqlite3.Connection, locking: str = "NORMAL"
    ) -> sqlite3.Connection:
        try:
            connection.execute(f"PRAGMA locking_mode = {locking}")
            if _version(connection) > len(MIGRATIONS):
                message = f"{self.path} was written by a newer version of Homespun."
                raise HomespunError(
                    "storage", message, "Update Homespun. Nothing has been changed."
                )
            use_write_ahead_log(connection)
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA secure_delete = ON")
            connection.create_function("folded", 1, folded, deterministic=True)
            connection.create_function("searchable", 1, searchable_parts, deterministic=True)
            self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _migrate(self, connection: sqlite3.Connection) -> None:
        version = _version(connection)
        if version == len(MIGRATIONS):
            return
        if version:
            self.copy_to(self.path.with_suffix(f".v{version}.db"))
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for step in MIGRATIONS[_version(connection) :]:  # another process may have been first
                for statement in step:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _rescue(self) -> None:
        """Set the damaged file aside, and copy every row that can still be read to a new one."""
        self._disconnect()
        aside = self.path.with_suffix(f".damaged-{time.time_ns()}.db")
        for suffix in ("", "-wal", "-shm"):
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
        fresh = self._connect()
        fresh.execute("PRAGMA foreign_keys = OFF")
        with contextlib.closing(connect(aside)) as damaged, fresh:
            fresh.execute("BEGIN IMMEDIATE")
            with contextlib.suppress(sqlite3.DatabaseError):
                damaged.execute("PRAGMA writable_schema = ON")  # also accepts a file cut short
            for table in _tables(fresh):
                _copy_rows(damaged, fresh, table)
            fresh.execute(
                "INSERT INTO chats (id, title, created_at, updated_at) "
                "SELECT chat_id, 'Recovered chat', min(created_at), max(created_at) FROM messages "
                "WHERE chat_id NOT IN (SELECT id FROM chats) GROUP BY chat_id"
            )
            fresh.execute(INDEX_EVERYTHING)
            fresh.execute(ADOPT_REFERENCED)  # and so never the files of a message that was lost
        fresh.execute("PRAGMA foreign_keys = ON")
        (count,) = fresh.execute("SELECT count(*) FROM messages").fetchone()
        self.report(
            f"The chat database was damaged. Messages recovered: {count:,}. "
            f"The damaged file is kept as {aside}."
        )


def connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock, so two first launches at once must take turns.
    for attempts_left in reversed(range(100)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.02)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _tables(connection: sqlite3.Connection) -> list[str]:
    sql = "SELECT name, rootpage FROM sqlite_master WHERE type = 'table' ORDER BY rowid"
    pages = dict(connection.execute(sql).fetchall())
    # A virtual table has no page, and keeps its data in tables that are named after it.
    internal = ("sqlite_", *(f"{name}_" for name, page in pages.items() if not page))
    return [name for name in pages if name not in DERIVED_TABLES and not name.startswith(internal)]


def _copy_rows(damaged: sqlite3.Connection, fresh: sqlite3.Connection, table: str) -> None:
    row_id, failures = 1, 0
    while failures < _MOST_UNREADABLE_ROWS:
        try:
            # With `>`, SQLite would start on the page of the row before, which may be damaged.
            sql = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
            cursor = damaged.execute(sql, (row_id,))
            if not (row := cursor.fetchone()):
                return
        except sqlite3.DatabaseError:
            row_id, failures = row_id + 1, failures + 1
            continue
        row_id, failures = max(row[0], row_id) + 1, 0
        columns = ", ".join(column[0] for column in cursor.description[1:])
        places = ", ".join("?" * (len(row) - 1))
        with contextlib.suppress(sqlite3.DatabaseError):
            fresh.execute(f"INSERT INTO {table} ({columns}) VALUES ({places})", row[1:])
