"""Tables and results, word for word as the model gets them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from backends.common.units import count_text
from backends.protocol.messages import Cell
from desktop.store.tables.records import Answer, NamedTable, TableColumn, quoted

_SAMPLE_ROWS, _RESULT_ROWS = 3, 50
_MOST_COLUMNS = 60
_LONGEST_SAMPLE, _LONGEST_CELL, _LONGEST_REMARKS = 60, 2000, 600
# Those that SQLite never takes for a name, and that a file or a column may well have.
_KEYWORDS = re.compile(
    "add|all|and|as|case|check|commit|default|delete|drop|from|group|in|index|insert|into|is|join"
    "|limit|not|null|on|or|order|primary|references|returning|select|set|table|to|transaction"
    "|union|unique|update|values|when|where",
    re.I,
)


def _name(name: str) -> str:
    return name if name.isidentifier() and not _KEYWORDS.fullmatch(name) else quoted(name)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _cell(value: Cell, length: int) -> str:
    if isinstance(value, float) and 1e-9 < abs(value) < 1e21:
        return f"{Decimal(repr(value)).normalize():f}"
    return "NULL" if value is None else _cut(str(value).replace("\n", " "), length)


def _line(row: Iterable[Cell], length: int) -> str:
    csv.writer(text := io.StringIO(), lineterminator="").writerow(_cell(c, length) for c in row)
    return text.getvalue()


def _column(column: TableColumn, values: bool = False) -> str:
    text = f"{_name(column.name)} {column.type}" + f" in {column.unit}" * bool(column.unit)
    if values and column.values and max(map(len, column.values)) <= _LONGEST_SAMPLE // 2:
        text += f" ({', '.join(map(repr, column.values))})"
    return text


def signature(table: NamedTable, most: int = _MOST_COLUMNS, values: bool = False) -> str:
    columns = [_column(each, values) for each in table.table.columns[:most]]
    more = len(table.table.columns) - len(columns)
    return f"{_name(table.name)}({', '.join(columns)}{f', and {more} more' * bool(more)})"


def _described(named: NamedTable, is_brief: bool) -> str:
    table = named.table
    is_whole = table.rows == len(table.first_rows)
    lines = [
        f"SQL table {signature(named, values=not (is_whole or is_brief))}",
        count_text(table.rows, "row") + f", from the sheet {table.sheet}" * bool(table.sheet),
    ]
    if table.rows and not is_brief:
        lines[-1] += ":" if is_whole else ", beginning:"
        rows = table.first_rows if is_whole else table.first_rows[:_SAMPLE_ROWS]
        lines += (_line(row[:_MOST_COLUMNS], _LONGEST_SAMPLE) for row in rows)
    if table.remarks and not is_brief:
        lines.append(f"Other text: {_cut(' / '.join(table.remarks), _LONGEST_REMARKS)}")
    if not is_brief:
        notes = [*table.notes, *(note for each in table.columns for note in each.notes)]
        lines += (f"Note: {note}" for note in notes[:5])  # a result has those that concern it
    return "\n".join(lines)


def description(tables: Sequence[NamedTable], longest: int) -> str:
    """In place of a file's text, in at most about `longest` characters."""
    text = "\n\n".join(_described(each, False) for each in tables)
    if len(text) > longest:
        text = _cut("\n".join(_described(each, True) for each in tables), longest)
    return f"{text}\nQuery it with the sql tool."


def result(answer: Answer, longest: int) -> str:
    """Notes are never what is cut."""
    table = answer.table
    notes = [f"Note: {note}" for note in dict.fromkeys(answer.notes)]
    lines = [_line((each.name for each in table.columns), _LONGEST_CELL)]
    room = longest - sum(len(each) + 1 for each in (*notes, *lines)) - 80
    for row in table.rows[:_RESULT_ROWS]:
        line = _line(row, _LONGEST_CELL if table.total < 5 else 5 * _LONGEST_SAMPLE)
        if (room := room - len(line) - 1) < 0 and lines[1:]:
            break
        lines.append(_cut(line, max(_LONGEST_SAMPLE, len(line) + room)))
    if not table.total:
        lines.append("(no rows)")
    elif table.total >= len(lines):
        lines.append(f"(the first {len(lines) - 1} of {table.total:,} rows)")
    return "\n".join([*lines, *notes])
