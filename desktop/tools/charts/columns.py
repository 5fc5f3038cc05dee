"""Makes a chart of a table. The columns are chosen here, so that a small model need not."""

import re
from typing import Literal

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Cell, Chart, Column, Table
from desktop.tools.charts.plot import MOST_ROWS, MOST_SERIES, number
from desktop.tools.tables import cell_text, cells_of

Kind = Literal["bar", "line", "scatter"]
KINDS: tuple[Kind, ...] = ("bar", "line", "scatter")
_ID = re.compile(r"(?i)(.*[ _])?id")
_PERIOD = re.compile(r"(?i)year|quarter|month|week|day|hour")


def chart_of(table: Table, kind: Kind, title: str = "") -> Chart:
    """A part of a table is never drawn as if it were all: that raises `HomespunError`."""
    columns, rows = table.columns, list(cells_of(table))
    if not rows:
        raise HomespunError("input", "There are no rows to draw.", "Use a query that finds some.")
    _check_size(table.total, len(rows), kind)
    keys, numeric = _roles(columns, rows, kind)
    if not any(number(row[n]) is not None for row in rows for n in numeric):
        remedy = "Select a column of labels, and then one of numbers, such as COUNT(*) or a SUM."
        raise HomespunError("input", "There are no numbers to draw.", remedy)

    data = _pivoted(table, rows, keys, numeric, kind) or _chosen(table, rows, keys, numeric)
    _check_size(data.total, MOST_ROWS[kind], kind)
    if len(data.columns) - 1 > MOST_SERIES:
        message = f"A chart takes {MOST_SERIES} columns of numbers, not {len(data.columns) - 1}."
        raise HomespunError("input", message, "Select fewer.")
    y_label = "" if numeric[1:] else columns[numeric[0]].name
    return Chart(kind, data, title, data.columns[0].name, y_label)


def _roles(
    columns: tuple[Column, ...], rows: list[list[Cell]], kind: Kind
) -> tuple[list[int], list[int]]:
    """The columns that say what a row is, and those that measure it."""
    numeric = [n for n, column in enumerate(columns) if column.type == "number"]
    keys = [n for n in range(len(columns)) if n not in numeric]
    if kind == "scatter" and numeric[1:]:
        x, *ys = measures if (measures := _but_ids(columns, numeric))[1:] else numeric
        is_grouped = len(keys) == len(ys) == 1 and _groups(rows, keys[0])
        return [x, *keys] if is_grouped else [x], ys
    periods = [n for n in numeric[:-1] if _PERIOD.fullmatch(columns[n].name)]
    keys, numeric = sorted(keys + periods), [n for n in numeric if n not in periods]
    if keys and (after := [n for n in numeric if n > keys[-1]]):  # as GROUP BY lays them out
        keys, numeric = [*range(after[0])], after
    elif not keys and numeric[1:] and (rows[1:] or not columns[0].name):
        keys, numeric = numeric[:1], numeric[1:]
    return keys, _but_ids(columns, numeric)


def _but_ids(columns: tuple[Column, ...], indexes: list[int]) -> list[int]:
    return [n for n in indexes if not _ID.fullmatch(columns[n].name)] or indexes


def _check_size(count: int, most: int, kind: Kind) -> None:
    if count > most:
        limit = min(most, MOST_ROWS[kind])
        message = f"There are {count:,} rows, and this {kind} chart can take {limit:,}."
        raise HomespunError("input", message, "Use a query with GROUP BY or LIMIT.")


def _groups(rows: list[list[Cell]], index: int) -> list[Cell]:
    """A column's values, if they repeat and are few enough to be series."""
    names = list(dict.fromkeys(row[index] for row in rows))
    return names if 1 < len(names) <= MOST_SERIES and len(names) < len(rows) else []


def _pivoted(
    table: Table, rows: list[list[Cell]], keys: list[int], numeric: list[int], kind: Kind
) -> Table | None:
    """Rows such as (month, region, total) become a series for each region."""
    if len(keys) != 2 or len(numeric) != 1:
        return None
    is_dated = table.columns[keys[0]].type == "text" != table.columns[keys[1]].type
    for x, by in (keys[::-1], keys) if is_dated and kind == "line" else (keys, keys[::-1]):
        if not (names := _groups(rows, by)):
            continue
        if kind == "scatter":
            wide = [(r[x], *(r[numeric[0]] if r[by] == n else None for n in names)) for r in rows]
        elif len(cells := {(row[x], row[by]): row[numeric[0]] for row in rows}) == len(rows):
            places = dict.fromkeys(row[x] for row in rows)
            wide = [(at, *(cells.get((at, name)) for name in names)) for at in places]
        else:
            return None
        series = (Column(cell_text(name) or "(none)", "number") for name in names)
        return Table((table.columns[x], *series), tuple(wide), len(wide))
    return None


def _chosen(table: Table, rows: list[list[Cell]], keys: list[int], numeric: list[int]) -> Table:
    series = [table.columns[n] for n in numeric]
    if not keys and not rows[1:]:  # one row of totals: each is a bar
        totals = tuple((table.columns[n].name, rows[0][n]) for n in numeric)
        return Table((Column(""), Column("Value", "number")), totals, len(totals))
    keys = _but_ids(table.columns, keys)
    labels: list[Cell]
    if len(keys) == 1:
        x, labels = table.columns[keys[0]], [row[keys[0]] for row in rows]
    elif keys:
        x = Column(", ".join(table.columns[n].name for n in keys))
        labels = [", ".join(cell_text(row[n]) for n in keys) for row in rows]
    else:
        x, labels = Column("Row", "number"), [*range(1, len(rows) + 1)]
    kept = tuple((at, *(row[n] for n in numeric)) for at, row in zip(labels, rows, strict=True))
    return Table((x, *series), kept, len(kept))
