"""A stored chart as numbers that are safe to draw, and in words. An import may hold anything."""

import re
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from backends.common.units import count_text
from backends.protocol.messages import Cell, Chart
from desktop.tools.tables import cell_at, cell_text

MOST_ROWS = {"bar": 100, "line": 5000, "scatter": 5000}
MOST_SERIES = 8
EPOCH = datetime(1970, 1, 1)
_LARGEST = 1e100
_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T].+)?)?")
_LONGEST_NAME = 60


class Series(NamedTuple):
    name: str
    values: list[float | None]


class Plot(NamedTuple):
    scale: Literal["category", "number", "date"]
    labels: list[str]
    xs: list[float]  # a category's index, a number, or seconds since `EPOCH`
    series: list[Series]
    note: str  # what is not drawn


def number(cell: Cell) -> float | None:
    try:
        value = float("nan" if cell is None else cell)
    except (ValueError, OverflowError):
        return None
    return value if abs(value) <= _LARGEST else None


def _seconds(cell: Cell) -> float | None:
    if not (isinstance(cell, str) and (found := _DATE.fullmatch(cell))):
        return None
    try:
        moment = datetime.fromisoformat(cell if found[1] else f"{cell}-01")
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    return (moment - EPOCH).total_seconds() if 1 < moment.year < 9999 else None


def plot_of(chart: Chart) -> Plot:
    columns, rows = chart.data.columns, chart.data.rows[: MOST_ROWS[chart.kind]]
    notes = []
    if (total := max(chart.data.total, len(chart.data.rows))) > len(rows):
        notes.append(f"Only the first {len(rows):,} of {total:,} rows are drawn.")
    if len(columns) > 1 + MOST_SERIES:
        notes.append(f"Only the first {MOST_SERIES} series are drawn.")

    firsts = [cell_at(row, 0) for row in rows]
    is_numeric = bool(columns) and columns[0].type == "number"
    places = [(number if is_numeric else _seconds)(cell) for cell in firsts]
    known = [n for n, place in enumerate(places) if place is not None]
    scale: Literal["category", "number", "date"] = "number" if is_numeric else "date"
    if not known or (not is_numeric and len(known) < sum(cell is not None for cell in firsts)):
        scale = "category"
    if scale == "category" or chart.kind == "bar":
        order, xs = [*range(len(rows))], [*map(float, range(len(rows)))]
    else:
        order = sorted(known, key=lambda n: places[n] or 0)
        xs = [places[n] or 0 for n in order]

    series = [
        Series(column.name, [number(cell_at(rows[n], at)) for n in order])
        for at, column in enumerate(columns[1 : 1 + MOST_SERIES], 1)
    ]
    drawn = sum(any(each.values[n] is not None for each in series) for n in range(len(order)))
    if empty := len(rows) - drawn:
        notes.append(f"{count_text(empty, 'row')} with a missing value not drawn.")
    labels = [cell_text(firsts[n]) or "(none)" for n in order]
    return Plot(scale, labels, xs, series, " ".join(notes))


def described(chart: Chart) -> str:
    """For a screen reader, and for the model, which cannot see it either."""
    plot = plot_of(chart)
    title = f" “{_short(chart.title)}”" if chart.title else ""
    subject = f" of {_short(chart.y_label)}" if chart.y_label else ""
    by = f" by {_short(chart.x_label)}" if chart.x_label else ""
    rows = count_text(len(plot.xs), "row")
    sentences = [f"{chart.kind.capitalize()} chart{title}{subject}{by}, with {rows}."]
    for name, values in plot.series:
        pairs = zip(values, plot.labels, strict=True)
        if known := [(value, label) for value, label in pairs if value is not None]:
            low, high = (f"{cell_text(v)} ({_short(at)})" for v, at in (min(known), max(known)))
            lead = f"{_short(name)}: lowest" if plot.series[1:] else "Lowest"
            sentences.append(f"{lead} {low}, highest {high}.")
    return " ".join([*sentences, plot.note]).strip()


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_NAME else line[: _LONGEST_NAME - 1] + "…"
