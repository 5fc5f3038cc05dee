"""The `chart` tool. It draws a query's result, a few given numbers, or else the last table."""

import re
from collections.abc import Callable
from typing import Any

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Column, Table
from desktop.tools import tables
from desktop.tools.builtin.sql.names import is_table
from desktop.tools.charts.columns import KINDS, chart_of
from desktop.tools.charts.plot import described, number
from desktop.tools.provider import ToolContext, ToolOutput

_EXAMPLE = '{"kind": "bar", "labels": ["A", "B"], "values": [3, 5]}'


def draw(
    arguments: dict[str, Any], context: ToolContext, run_sql: Callable[[str], ToolOutput]
) -> ToolOutput:
    kind, query, values = (
        arguments.get("kind", "bar"),
        arguments.get("query"),
        arguments.get("values"),
    )
    if kind not in KINDS:
        raise HomespunError("input", "There is no such kind of chart.", "Use bar, line or scatter.")
    has_tables = any(is_table(each.part) for each in context.attachments)
    notes: list[str] = []
    # A small model fills in every argument. A real table is then worth more than its numbers.
    if isinstance(query, str) and query.strip() and (has_tables or not values):
        if not (table := (found := run_sql(query)).table):
            return found
        notes = tables.notes(found.text)
    elif values:
        table = _given(arguments.get("labels"), values)
    else:
        table = _last_table(context, has_tables)
    title = arguments.get("title")
    chart = chart_of(table, kind, title.strip() if isinstance(title, str) else "")
    return ToolOutput("\n".join([f"The user now sees it. {described(chart)}", *notes]), chart=chart)


def _given(labels: Any, values: Any) -> Table:
    remedy = f"Call it like {_EXAMPLE}."
    if not isinstance(values, list) or not all(v is None or _is_number(v) for v in values):
        raise HomespunError("input", "The values must be a list of plain numbers.", remedy)
    labels = labels or list(range(1, len(values) + 1))
    if not isinstance(labels, list) or len(labels) != len(values):
        raise HomespunError("input", f"{len(values)} values need as many labels.", remedy)
    # A code such as 007 is a name, and not a place on an axis.
    is_numeric = all(_is_number(x) and not re.match(r"0\d", str(x)) for x in labels)
    rows = tuple(
        (str(x), number(y) if isinstance(y, str) else y)
        for x, y in zip(labels, values, strict=True)
    )
    return Table(
        (Column("", "number" if is_numeric else "text"), Column("Value", "number")), rows, len(rows)
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float, str) and number(value) is not None


def _last_table(context: ToolContext, has_tables: bool) -> Table:
    calls = (
        (call, m.results.get(call.id)) for m in context.messages[::-1] for call in m.calls[::-1]
    )
    for call, result in calls:
        if table := result and (result.table or (result.chart and result.chart.data)):
            return table
        if result and call.name == "sql":  # it failed, and an older table answers another question
            break
    remedy = 'Give a query, such as "SELECT a, SUM(b) FROM t GROUP BY a".'
    raise HomespunError(
        "input",
        "There is no result to draw yet.",
        remedy if has_tables else f"Call it like {_EXAMPLE}.",
    )
