"""Reads every row that is left of a damaged database into a new one.

First through the file's own schema. Then page by page, which finds the rows whose way in was lost
with the header, the schema or a b-tree's inner page. SQLite does all the parsing and decrypting.
"""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import apsw

from desktop.store import schema, sqlite
from desktop.store.migrations import (
    ADOPT_REFERENCED,
    INDEX_EVERYTHING,
    NAME_MODELS,
    ON_CHAT_ADDED,
    PROJECTS_FROM_FOLDERS,
)

if TYPE_CHECKING:
    from desktop.store.keys import Key

_MOST_UNREADABLE_ROWS = 10_000  # in a run; past this the rest of a table is left to the sweep
_WIDEST_ROW = 16
_TABLE_LEAF = 13  # a page's first byte
_UNREADABLE = (*sqlite.DAMAGE, apsw.SQLError, apsw.TooBigError)
_ORPHANS = (
    "INSERT INTO chats (id, title, created_at, updated_at) "
    "SELECT chat_id, 'Recovered chat', min(created_at), max(created_at) FROM messages "
    "WHERE chat_id NOT IN (SELECT id FROM chats) GROUP BY chat_id"
)


def salvage(damaged: Path, key: "Key | None", target: Path, target_key: "Key | None") -> int:
    """Returns how many rows it found. `damaged` is only read; work files go beside `target`."""
    copy, bare = Path(f"{target}.copy"), Path(f"{target}.bare")
    try:
        copy_with_log(damaged, copy, key)
        sqlite.remove(target)
        with contextlib.closing(sqlite.connect(target, target_key)) as fresh:
            schema.add_functions(fresh)
            schema.migrate(fresh)
            fresh.pragma("foreign_keys", False)
            with fresh:
                # It would make an empty project, which then kept the real one out.
                fresh.execute("DROP TRIGGER chat_added")
                found = _copy_tables(copy, key, fresh)
                _replace_first_page(copy, key, bare)
                found += _sweep_pages(copy, key, fresh)
                fresh.execute(_ORPHANS)
                for table in ("traces", "summaries"):
                    fresh.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM messages)")
                for statement in (PROJECTS_FROM_FOLDERS, ON_CHAT_ADDED, NAME_MODELS):
                    fresh.execute(statement)
                fresh.execute(INDEX_EVERYTHING)
                fresh.execute(ADOPT_REFERENCED)  # and so never the files of a message that was lost
        return found
    finally:
        sqlite.remove(copy)
        sqlite.remove(bare)


def copy_with_log(damaged: Path, copy: Path, key: "Key | None") -> None:
    """Byte for byte, with what was still in the write-ahead log folded in."""
    sqlite.remove(copy)
    for suffix in ("", "-wal"):
        if Path(f"{damaged}{suffix}").exists():
            Path(f"{copy}{suffix}").touch(mode=0o600)
            shutil.copyfile(f"{damaged}{suffix}", f"{copy}{suffix}")
    # Closing folds the log in, even when the header is gone.
    with (
        contextlib.closing(sqlite.connect(copy, key)) as connection,
        contextlib.suppress(*_UNREADABLE),
    ):
        connection.pragma("schema_version")
    if (log := Path(f"{copy}-wal")).exists() and log.stat().st_size:
        raise apsw.IOError("the write-ahead log could not be folded in")
    for suffix in sqlite.SIDECARS:
        Path(f"{copy}{suffix}").unlink(missing_ok=True)


def _copy_tables(copy: Path, key: "Key | None", fresh: apsw.Connection) -> int:
    found = 0
    with contextlib.closing(sqlite.connect_read_only(copy, key)) as damaged:
        damaged.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)  # also accepts a file cut short
        for table in schema.tables(fresh):
            with contextlib.suppress(*_UNREADABLE):
                known = schema.columns(fresh, table)
                columns = [each for each in schema.columns(damaged, table) if each in known]
                for row_id, values in _probe(damaged, table, columns) if columns else ():
                    found += _insert(fresh, table, columns, row_id, values)
    return found


def _probe(
    damaged: apsw.Connection, table: str, columns: list[str]
) -> Iterator[tuple[int, list[Any]]]:
    row_id, failures = 1, 0
    while failures < _MOST_UNREADABLE_ROWS:
        try:
            # With `>`, SQLite would start on the page of the row before, which may be damaged.
            for found, values in _rows(damaged, table, columns, f"WHERE rowid >= {row_id}"):
                if found < row_id:
                    raise apsw.CorruptError("rows are out of order")
                yield found, values
                row_id, failures = found + 1, 0
            return
        except _UNREADABLE:
            row_id, failures = row_id + 1, failures + 1


def _rows(
    damaged: apsw.Connection, table: str, columns: Sequence[str], where: str = ""
) -> Iterator[tuple[int, list[Any]]]:
    # Text is fetched as bytes, since it may no longer be UTF-8.
    cells = ", ".join(
        f"typeof({name}) = 'text', iif(typeof({name}) = 'text', CAST({name} AS BLOB), {name})"
        for name in columns
    )
    for row_id, *row in damaged.execute(f"SELECT rowid, {cells} FROM {table} NOT INDEXED {where}"):
        pairs = zip(row[::2], row[1::2], strict=True)
        yield row_id, [cell.decode(errors="replace") if text else cell for text, cell in pairs]


def _insert(
    fresh: apsw.Connection, table: str, columns: list[str], row_id: int, values: list[Any]
) -> int:
    names, places = ", ".join(columns), ", ?" * len(columns)
    sql = f"INSERT OR IGNORE INTO {table} (rowid, {names}) VALUES (?{places})"
    with contextlib.suppress(apsw.ConstraintError, apsw.SQLError):
        fresh.execute(sql, (row_id, *values))
        return fresh.changes()
    return 0


def _replace_first_page(copy: Path, key: "Key | None", bare: Path) -> None:
    """With that of a file as long, whose one table can be pointed at any page."""
    size = copy.stat().st_size
    cells = ", ".join(f"c{n} DEFAULT x''" for n in range(_WIDEST_ROW))  # marks where a row ends
    sqlite.remove(bare)
    with contextlib.closing(sqlite.connect(bare, key)) as filler:
        if not key and _was_encrypted(copy):
            filler.reserve_bytes("main", sqlite.CIPHER_BYTES)
        filler.execute(f"PRAGMA journal_mode = OFF; CREATE TABLE page ({cells})").fetchall()
        filler.pragma("synchronous", False)
        while (short := size - filler.pragma("page_count") * sqlite.PAGE_SIZE) > 0:
            filler.execute("INSERT INTO page (c0) VALUES (zeroblob(?))", [min(short, 1 << 24)])
    with bare.open("rb") as source, copy.open("r+b") as file:
        file.write(source.read(sqlite.PAGE_SIZE))
        file.truncate(bare.stat().st_size)


def _was_encrypted(copy: Path) -> bool:
    """A decrypted file keeps the cipher's room on each page, and only its header says so."""
    votes = 0
    with copy.open("rb") as file:
        while page := file.read(sqlite.PAGE_SIZE):
            if page[0] == _TABLE_LEAF and any(page[3:5]):
                votes += -1 if any(page[-sqlite.CIPHER_BYTES :]) else 1
    return votes > 0


def _sweep_pages(copy: Path, key: "Key | None", fresh: apsw.Connection) -> int:
    found, cells = 0, [f"c{n}" for n in range(_WIDEST_ROW)]
    columns = {table: schema.columns(fresh, table) for table in schema.tables(fresh)}
    with contextlib.closing(sqlite.connect(copy, key)) as damaged:
        damaged.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").fetchall()
        for page in range(2, damaged.pragma("page_count") + 1):
            damaged.execute(
                "PRAGMA writable_schema = ON; UPDATE sqlite_master SET rootpage = ?; "
                "PRAGMA writable_schema = RESET",
                [page],
            )
            with contextlib.suppress(*_UNREADABLE):
                for row_id, row in _rows(damaged, "page", cells):
                    values = row[: row.index(b"")] if b"" in row else row
                    if not (table := _table_of(values)):
                        break
                    names = columns[table][: len(values)]
                    found += _insert(fresh, table, names, row_id, values[: len(names)])
    return found


def _table_of(values: list[Any]) -> str | None:
    match values:
        case [str(), str(), _, "system" | "user" | "assistant", _, _, int() | float()]:
            return "messages"
        case [str(), str(), str(), str(), _, int() | float(), int() | float(), _, *_]:
            return "chats"
        case [str(), str(), str(), str(), str(), str() | None]:
            return "projects"
        case [str(), str(), str(), 0 | 1]:
            return "summaries"
        case [str(name), str()]:
            return "settings" if "." in name else "traces"
    return None
