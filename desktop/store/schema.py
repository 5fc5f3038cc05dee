"""Brings a connection's schema up to date, and lists what it holds."""

import apsw

from desktop.store import sqlite
from desktop.store.migrations import DERIVED_TABLES, MIGRATIONS
from desktop.store.words import folded, searchable_parts


def version_of(connection: apsw.Connection) -> int:
    return int(connection.pragma("user_version"))


def versions_behind(connection: apsw.Connection) -> int:
    """Negative for a file from a newer release."""
    return len(MIGRATIONS) - version_of(connection)


def add_functions(connection: apsw.Connection) -> None:
    connection.pragma("foreign_keys", True)
    sqlite.define(connection, "folded", folded)
    sqlite.define(connection, "searchable", searchable_parts)


def migrate(connection: apsw.Connection) -> None:
    with connection:
        for step in MIGRATIONS[version_of(connection) :]:
            for statement in step:
                connection.execute(statement)
        connection.pragma("user_version", len(MIGRATIONS))


def tables(connection: apsw.Connection) -> list[str]:
    """Those that hold the person's data, each after the ones that it refers to."""
    sql = "SELECT name, rootpage FROM sqlite_master WHERE type = 'table' ORDER BY rowid"
    pages: dict[str, int] = dict(connection.execute(sql))
    # A virtual table has no page, and keeps its data in tables that are named after it.
    internal = ("sqlite_", *(f"{name}_" for name, page in pages.items() if not page))
    return [name for name in pages if name not in DERIVED_TABLES and not name.startswith(internal)]


def columns(connection: apsw.Connection, table: str) -> list[str]:
    return [
        name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", [table])
    ]
