"""Runs one query that can only read its tables. It belongs in a helper process."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import apsw

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Cell, Column, Table
from desktop.store import sqlite
from desktop.store.tables import dialect, functions
from desktop.store.tables.records import Answer, NamedTable, quoted

MOST_ROWS = 5000
MOST_MEMORY = 500_000_000
_MOST_CHARACTERS = 1_000_000  # in a result, which is stored with its chat
_LONGEST_VALUE = 4_000_000
_MOST_PLACES = 9  # more are a measurement's, and not money's
_FORBIDDEN = re.compile("load_extension|sqlite3mc_|sqlite_log|fts|rtree")
_VIRTUAL = re.compile("sqlite_|pragma_|dbstat|fts|carray", re.I)
_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d\S*)?")
_INTEGER_IDIOM = re.compile(r"/ \d+ \)? ?(\* 10{1,3}\b(?!\.)|\+ 1\b)")


def run(query: str, tables: Sequence[NamedTable]) -> Answer:
    """Raises a "storage" failure if a table's database is damaged or has gone."""
    words = dialect.tokens(query)
    if not words or words[0].lower() not in ("select", "with", "values"):
        raise _read_only()
    names = set(map(dialect.name_in, words))
    used = [each for each in tables if names & {n.lower() for n in (each.name, *each.aliases)}]
    columns = [column for each in used for column in each.table.columns]
    places = max([2, *(each.places for each in columns if each.places <= _MOST_PLACES)])
    dates = {each.name.lower() for each in columns if each.type == "DATE"}
    dates -= {each.name.lower() for each in columns if each.type != "DATE"}
    sums, guard = functions.Sums(places), _Guard(used)
    with _explaining(), contextlib.closing(_connect(used, sums)) as connection:
        connection.authorizer = guard.allow
        rewritten = dialect.Rewriter(places, dates).rewrite(words)
        # A column with no name is named by its text, which should be what the model wrote.
        headings = _headings(connection, dialect.Rewriter(places, dates, False).rewrite(words))
        table = _table(headings, connection.execute(rewritten), sums)
    notes = list(guard.notes())
    if _INTEGER_IDIOM.search(" ".join(words)) and "floor" not in names and "100" not in names:
        notes.append("/ keeps fractions here. For a whole number, use floor(a / b).")
    return Answer(table, notes)


def _connect(tables: Sequence[NamedTable], sums: functions.Sums) -> apsw.Connection:
    apsw.hard_heap_limit(MOST_MEMORY)
    connection = apsw.Connection(":memory:", apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI)
    connection.pragma("temp_store", "MEMORY")  # a sort must not spill to disk in the clear
    # Or a mistyped "column" would be taken for text.
    connection.config(apsw.SQLITE_DBCONFIG_DQS_DML, 0)
    schemas = {uri: f"d{at}" for at, uri in enumerate({each.database for each in tables})}
    for uri, schema in schemas.items():
        connection.execute(f"ATTACH ? AS {schema}", (uri,))
    for each in tables:
        columns = (f"c{at} AS {quoted(c.name)}" for at, c in enumerate(each.table.columns))
        rows = f"SELECT {', '.join(columns)} FROM {schemas[each.database]}.t{each.table.number}"
        for name in (each.name, *each.aliases):
            connection.execute(f"CREATE TEMP VIEW {quoted(name)} AS {rows}")
    functions.define(connection, sums)
    connection.pragma("query_only", True)
    connection.limit(apsw.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
    return connection


class _Guard:
    """The authorizer. It also learns which columns are read."""

    def __init__(self, tables: Sequence[NamedTable]) -> None:
        self._tables = tables
        self._views = {name for each in tables for name in (each.name, *each.aliases)}
        self._read: set[tuple[str, str]] = set()

    def allow(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if action == apsw.SQLITE_READ:
            self._read.add((first or "", second or ""))
            is_allowed = first in self._views or not _VIRTUAL.match(first or "")
        elif action == apsw.SQLITE_FUNCTION:
            is_allowed = not _FORBIDDEN.match(second or "")
        else:
            is_allowed = action in (apsw.SQLITE_SELECT, apsw.SQLITE_RECURSIVE)
        if not is_allowed:
            raise _read_only()
        return apsw.SQLITE_OK

    def notes(self) -> Iterator[str]:
        for each in self._tables:
            yield from each.table.notes
            for column in each.table.columns:
                if any((name, column.name) in self._read for name in (each.name, *each.aliases)):
                    yield from column.notes


def _headings(connection: apsw.Connection, query: str) -> list[str]:
    headings: list[str] = []

    def prepared(cursor: apsw.Cursor, *_: object) -> bool:
        headings.extend(name for name, _ in cursor.get_description())
        return False  # so it does not run

    cursor = connection.cursor()
    cursor.exec_trace = prepared
    with contextlib.suppress(apsw.ExecTraceAbort):
        cursor.execute(query)
    return headings


def _table(headings: Sequence[str], found: Iterator[Any], sums: functions.Sums) -> Table:
    def cell(value: Any) -> Cell:
        if isinstance(value, float):
            if value in sums.long:
                return f"{sums.long[value]:f}"
            return functions.tidy(value) if math.isfinite(value) else str(value)
        return value.hex() if isinstance(value, bytes) else value

    rows, room = list[Any](), _MOST_CHARACTERS
    for row in itertools.islice(found, MOST_ROWS):
        if (room := room - len(str(row))) < 0 and not rows:
            raise HomespunError("input", "The result is too large.", "Ask for less.")
        rows.append(row)
        if room < 0:
            break
    total = len(rows) + sum(1 for _ in found)
    del rows[len(rows) - (room < 0) :]
    types = (_type([row[at] for row in rows]) for at in range(len(headings)))
    cells = tuple(tuple(map(cell, row)) for row in rows)
    return Table(tuple(map(Column, headings, types)), cells, total)


def _type(values: Sequence[Any]) -> Literal["text", "number", "date"]:
    if not (values := [each for each in values if each is not None]):
        return "text"
    if all(isinstance(each, int | float) for each in values):
        return "number"
    return "date" if all(_DATE.fullmatch(str(each)) for each in values) else "text"


def _read_only() -> HomespunError:
    return HomespunError("input", "Only a SELECT on the attached tables is allowed.", "")


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (MemoryError, apsw.NoMemError):
        message = f"The query needs over {MOST_MEMORY // 10**6} MB of memory."
        raise HomespunError("input", message, "Group or filter the rows first.") from None
    except (*sqlite.DAMAGE, apsw.CantOpenError, apsw.IOError) as error:
        message = f"A table's stored copy cannot be read: {error}."
        raise HomespunError("storage", message, "Try again.") from None
    except (apsw.Error, ArithmeticError, RecursionError, TypeError, ValueError, re.error) as error:
        raise HomespunError("input", f"{str(error).rstrip('.?')}.", "") from None
