"""What is known of a loaded table, and what a query asks and gets."""

from typing import Literal

import msgspec

from backends.protocol.messages import Cell, Table

ColumnType = Literal["TEXT", "INTEGER", "REAL", "DATE"]


class TableColumn(msgspec.Struct):
    name: str
    type: ColumnType = "TEXT"
    unit: str = ""
    places: int = 0  # the most decimal places
    values: list[str] = []  # all of them, if they are few
    notes: list[str] = []  # for each result that uses it


class StoredTable(msgspec.Struct):
    number: int  # in its database
    sheet: str
    columns: list[TableColumn]
    rows: int
    first_rows: list[list[Cell]]
    notes: list[str]
    remarks: list[str]  # its title, footnotes and comments


class NamedTable(msgspec.Struct):
    name: str
    file: str
    table: StoredTable
    database: str  # a URI, with its key
    aliases: list[str] = []


class Answer(msgspec.Struct):
    table: Table
    notes: list[str]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
