"""The history's database: opening, migrating, and repairing it when it is damaged."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import apsw

from backends.common.files import replacing
from backends.protocol.failure import Cancelled, HomespunError
from desktop.store import layout, locks, schema, sqlite, staging

if TYPE_CHECKING:
    from desktop.store.keys import Key

T = TypeVar("T")
Statement = tuple[str, Sequence[Any]]
Work = Callable[[apsw.Connection], T]

_NOTICE = "database.notice"  # a repair's report, kept until somebody has been told


class Database:
    """Safe to share between threads, and with other Homespun processes."""

    is_on_disk = True

    def __init__(self, path: Path, report: Callable[[str], None], key: "Key | None" = None) -> None:
        self.path, self.home, self.key = path, path.parent, key
        self.report = report  # told about damage, on whichever thread finds it
        self.offered_backup: Path | None = None  # set before a report of lost chats
        self._lock = threading.Lock()
        self._connection: apsw.Connection | None = None
        self._view: apsw.Connection | None = None  # of an older format that cannot be migrated
        self._in_use: contextlib.ExitStack | None = None
        self._opened_file, self._is_retired = 0, False

    @property
    def exists(self) -> bool:
        return self._connection is not None or self.path.exists() or staging.is_unsettled(self.home)

    def read(self, sql: str, *values: Any) -> list[Any]:
        return self._run(lambda connection: connection.execute(sql, values).fetchall())

    def write(self, *statements: Statement, durable: bool = False) -> int:
        """One transaction, and how many rows it changed.

        All survive a crash; `durable` ones survive a power cut too.
        """

        def transact(connection: apsw.Connection) -> int:
            connection.pragma("synchronous", "FULL" if durable else "NORMAL")
            with connection:
                counts = [_changes(connection, *each) for each in statements]
            return sum(counts)

        return self._run(transact, writes=True)

    def tables(self) -> list[str]:
        return self._run(schema.tables)

    def scrub(self) -> None:
        self._run(sqlite.scrub, writes=True)

    def verify(self) -> None:
        """Reads it all, and so repairs damage that no query has met yet."""

        def check(connection: apsw.Connection) -> None:
            if connection.execute("PRAGMA quick_check(1)").get != "ok":
                raise apsw.CorruptError("it fails its integrity check")

        self._run(check, writes=True)

    def copy_to(self, target: Path) -> None:
        """On a connection of its own, so that the app goes on meanwhile."""
        self.write()
        with sqlite.explaining(target):
            try:
                self._copy_to(target)
            except sqlite.DAMAGE:
                self.verify()
                self._copy_to(target)

    def _copy_to(self, target: Path) -> None:
        with contextlib.closing(sqlite.connect(self.path, self.key)) as source:
            sqlite.copy(source, target, self.key)

    def close(self) -> None:
        with self._lock:
            self._disconnect()
            if self._in_use:
                self._in_use.close()
            self._in_use = None

    def retire(self) -> None:
        """Closes it for good, so that a job that outlives its window cannot open it again."""
        self._is_retired = True
        self.close()

    def _run(self, work: Work[T], writes: bool = False) -> T:
        with self._lock, sqlite.explaining(self.path):
            if self._is_retired:
                raise Cancelled
            try:
                return self._attempt(work, writes)
            except sqlite.DAMAGE:
                damaged_file = self._opened_file
                with self._turn():
                    if self._file() == damaged_file:  # or another process has been first
                        self._repair()
                return self._attempt(work, writes)

    def _attempt(self, work: Work[T], writes: bool) -> T:
        if writes:
            with self._turn():
                return work(self._connect())
        if self._view:
            return work(self._view)
        if not self._connection or self._was_replaced():
            try:
                with self._turn():
                    self._connect()
            except sqlite.UNWRITABLE:  # a read-only folder, or a full disk
                return self._read_only(work)
        return work(self._connect())

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._in_use:
            (held := contextlib.ExitStack()).enter_context(locks.in_use(self.home))
            self._in_use = held
        with locks.writing(self.home):
            if staging.is_unsettled(self.home) or self._was_replaced():
                self._disconnect()
                staging.settle(self.home)
            yield

    def _file(self) -> int:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return 0

    def _was_replaced(self) -> bool:
        return self._file() not in (0, self._opened_file)

    def _connect(self) -> apsw.Connection:
        if self._connection:
            return self._connection
        if not self.key and (self.home / layout.KEY_FILE).exists():
            raise HomespunError("access", "The history is locked.", "Start Homespun again.")
        connection = sqlite.connect(self.path, self.key)
        self._opened_file = self._file()
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        self._disconnect()
        self._connection = connection
        return connection

    def _prepare(self, connection: apsw.Connection) -> None:
        is_behind = self._is_behind(connection)
        connection.pragma("journal_mode", "WAL")
        if is_behind:
            if version := schema.version_of(connection):
                with replacing(self.path.with_suffix(f".v{version}.db"), durable=True) as draft:
                    sqlite.copy(connection, draft, self.key)
            schema.migrate(connection)
            if not version and (offer := self._offer()):
                self.report(f"The chat database was missing or empty.{offer}")
        if notice := connection.execute("SELECT value FROM settings WHERE key = ?", [_NOTICE]).get:
            self.report(notice + self._offer())
            connection.execute("DELETE FROM settings WHERE key = ?", [_NOTICE])

    def _offer(self) -> str:
        for newest in layout.backups_in(self.home)[:1]:
            self.offered_backup = newest.path
            return f" To bring back what is missing, restore {newest.path}."
        return ""

    def _is_behind(self, connection: apsw.Connection) -> bool:
        if (steps := schema.versions_behind(connection)) < 0:
            message = f"{self.path} was written by a newer version of Homespun."
            raise HomespunError("storage", message, "Update Homespun. Nothing has been changed.")
        schema.add_functions(connection)
        return steps > 0

    def _read_only(self, work: Work[T]) -> T:
        """Opens the file for this one query, so that the next sees if there is room again."""
        if self.path.exists():
            with contextlib.closing(sqlite.connect_read_only(self.path, self.key)) as connection:
                if not self._is_behind(connection):
                    return work(connection)
                view = sqlite.copy_to_memory(connection)
        else:
            view = apsw.Connection(":memory:")
        schema.add_functions(view)
        schema.migrate(view)
        self._view = view
        return work(view)

    def _disconnect(self) -> None:
        for connection in filter(None, (self._connection, self._view)):
            connection.close()
        self._connection = self._view = None

    def _repair(self) -> None:
        """Swaps in a new file with every row that can be read, and keeps the damaged one."""
        from desktop.store import salvage

        self._disconnect()
        kind = sqlite.kind_of(self.path)
        if kind == ("plain" if self.key else "encrypted"):
            raise self._foreign()
        aside = self.path.with_suffix(f".damaged-{time.time_ns()}.db")
        with staging.staging(self.home) as staged:
            salvage.copy_with_log(self.path, staged(aside), self.key)
            rows = salvage.salvage(staged(aside), self.key, staged(self.path), self.key)
            if kind == "encrypted" and not rows and not sqlite.opens(self.path, self.key):
                raise self._foreign()
            with contextlib.closing(sqlite.connect(staged(self.path), self.key)) as fresh:
                count = fresh.execute("SELECT count(*) FROM messages").get
                notice = (
                    f"The chat database was damaged. Messages recovered: {count:,}. "
                    f"The damaged file is kept beside it, as {aside.name}."
                )
                fresh.execute("REPLACE INTO settings VALUES (?, ?)", (_NOTICE, notice))

    def _foreign(self) -> HomespunError:
        message = f"{self.path} does not go with {self.home / layout.KEY_FILE}."
        remedy = "Move it to another folder, then restore it from there as a backup."
        return HomespunError("storage", message, f"Nothing has been changed. {remedy}")


def _changes(connection: apsw.Connection, sql: str, values: Sequence[Any]) -> int:
    connection.execute(sql, values).fetchall()
    return connection.changes()
