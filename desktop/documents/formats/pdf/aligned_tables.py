"""Tables that show only by how their text lines up.

A table is drawn row by row, and prose column by column. So only lines that were drawn one after
another can form a table, and columns of prose keep their order.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from desktop.documents.formats.pdf import columns as finding
from desktop.documents.formats.pdf import tables
from desktop.documents.formats.pdf.bands import TALLEST_ROW, Band, bands_of, runs_of
from desktop.documents.formats.pdf.geometry import Box, around
from desktop.documents.formats.pdf.tables import Row, Table
from desktop.documents.formats.pdf.words import Line, Word

_MOST_COLUMNS = 100
_MARGIN_LINES = 5  # of a page's header or footer
_MARKER = re.compile(
    r"\(?(\d{1,3}(\.\d+)*[.)]|\d{1,2}(\.\d)*|[a-zA-Z][.)]|[ivx]+[.)]|[^\w\s]|o)|\[\w+\]"
)
_COMMENT = ("#", "//", "/*", "--", ";")


class AlignedTables:
    """For one document, as a table that goes on over the page keeps its columns."""

    def __init__(self) -> None:
        self._carried: list[Box] = []
        self._lines_since = 0

    @property
    def open_columns(self) -> int:
        """How many the last table has, if it may go on."""
        return len(self._carried) * (self._lines_since <= _MARGIN_LINES)

    def rows(self, lines: list[Line], breaks: frozenset[Word]) -> Table:
        rows: Table = []
        for run in runs_of(bands_of(lines, breaks)):
            rows += self._read(run)
        return rows

    def _read(self, run: list[Band], may_cut: bool = True) -> Table:
        if not any(band.is_split for band in run):
            return self._plain(run)
        columns = finding.columns_of([list(band.phrases) for band in run if band.is_split])
        if may_cut and len(parts := list(_cut(run, columns))) > 1:
            return [row for part in parts for row in self._read(part, may_cut=False)]
        boxes: list[list[Box]] = [list(band.phrases) for band in run]
        columns = finding.with_headings_joined(finding.columns_of(boxes), boxes)
        if len(columns) > _MOST_COLUMNS:
            return self._plain(run)
        goes_on = self._lines_since <= 2 * _MARGIN_LINES and _fits(columns, self._carried, run)
        columns = self._carried if goes_on else columns
        table = [row for band in run for row in tables.unstacked(_row(band, columns), 3)]
        texts = [[line for row in table for line in row[n]] for n in range(len(columns))]
        worded = [lines for lines in texts if lines and not _are_markers(lines)]
        if len(worded) > 1 and all(map(tables.is_prose, worded)):
            if _flows(texts) and all(len(band.lines) == 1 for band in run):
                return [[[line]] for lines in tables.in_reading_order([texts])[0] for line in lines]
            return self._plain(run)
        if not goes_on and not _is_table(table, texts, run, columns):
            return self._plain(run)
        self._carried, self._lines_since = columns, 0
        return tables.in_reading_order(_unwrapped(table))

    def _plain(self, run: list[Band]) -> Table:
        rows = [[[line]] for band in run for line in band.lines]
        self._lines_since += len(rows)
        return rows


def _cut(run: list[Band], columns: list[Box]) -> Iterator[list[Band]]:
    """At a line that runs across the columns, or that stands at the margin under the last row."""
    part: list[Band] = []
    last = max(n for n, band in enumerate(run) if band.is_split)
    for n, band in enumerate(run):
        found = finding.under(columns, band.phrases[0])
        is_caption = not found.start and _is_set_off(run, n)
        is_outside = len(found) != 1 or is_caption or (n > last and not found.start)
        if not band.is_split and (is_outside or not part):
            yield from filter(None, (part, [band]))
            part = []
        else:
            part.append(band)
    yield from filter(None, [part])


def _is_set_off(run: list[Band], n: int) -> bool:
    """Whether there is more room under the band than between the rows that follow."""
    steps = [above.bottom - band.bottom for above, band in pairwise(run[n : n + 3])]
    return (
        len(steps) == 2
        and steps[0] > 1.3 * steps[1]
        and not any(tables.is_number([phrase.words]) for phrase in run[n + 1].phrases)
    )


def _row(band: Band, columns: list[Box]) -> Row:
    row: Row = [[] for _ in columns]
    for phrase in band.phrases:
        row[min(finding.under(columns, phrase).start, len(row) - 1)].append(phrase.words)
    return row


def _fits(columns: list[Box], carried: list[Box], run: list[Band]) -> bool:
    homes = [finding.under(carried, column) for column in columns]
    is_narrower = 1 < len({home.start for home in homes}) == len(columns) <= len(carried)
    # Two phrases alone may be a page's header, with its number.
    last = [phrase.words for band in run for phrase in band.phrases[1:]]
    has_amount = any(tables.is_number([w]) and not tables.spelled(w).isdigit() for w in last)
    is_enough = len(columns) > 2 or (len(carried) > 2 and (has_amount or len(run) > 1))
    return is_narrower and is_enough and all(len(home) == 1 for home in homes)


def _are_markers(lines: list[Line]) -> bool:
    """Of a list's items, of numbered lines or equations, or of comments in code."""
    texts = map(tables.spelled, lines)
    return sum(bool(_MARKER.fullmatch(t)) or t.startswith(_COMMENT) for t in texts) > 0.7 * len(
        lines
    )


def _flows(texts: list[list[Line]]) -> bool:
    """Whether sentences run on down each column."""
    lines = [line for lines in texts for line in lines[1:]]
    runs_on = sum(line[0].text[0].islower() for line in lines) > 0.4 * len(lines)
    is_unheaded = all(len(lines) > 4 and tables.length(lines[0]) >= 4 for lines in texts)
    return runs_on or is_unheaded


def _is_table(table: Table, texts: list[list[Line]], run: list[Band], columns: list[Box]) -> bool:
    records = sum(sum(map(bool, row)) > 1 for row in table)
    if records < 2 or len(columns) < 2:
        return False
    is_by_column = len(run) < 4 and any(len(band.lines) > 2 * TALLEST_ROW for band in run)
    if is_by_column and sum(any(map(tables.is_number, row[1:])) for row in table) < len(table) / 2:
        return False  # an index, or a list in columns
    if len(columns) == 2:
        has_figures = any(tables.is_number(row[1]) for row in table)
        if _are_markers(texts[0]) or (not has_figures and (records < 3 or _are_markers(texts[1]))):
            return False
    phrases = [phrase for band in run for phrase in band.phrases]
    if any(phrase.words[-1].text.endswith("=") for phrase in run[0].phrases):
        return False  # a matrix, or an equation by cases
    astride = sum(len(finding.under(columns, phrase)) > 1 for phrase in phrases)
    shared = [list(map(around, lines)) for lines in texts if len(lines) >= min(3, len(table))]
    is_wide = all(b.left - a.right > 2 * phrases[0].height for a, b in pairwise(columns))
    aligned = sum(finding.is_aligned(boxes) or (is_wide and len(boxes) < 3) for boxes in shared)
    return astride <= len(phrases) / 8 and aligned >= max(
        1 if is_wide or len(columns) > 2 else 2, 0.6 * len(shared)
    )


def _unwrapped(table: Table) -> Table:
    """A line that carries on the cells above it joins their row."""
    steps = [_step(above, row) for above, row in pairwise(table)]
    usual = median(
        [step for step, row in zip(steps, table[1:], strict=True) if row[0] and any(row[1:])] or [0]
    )
    rows = table[:1]
    for step, row in zip(steps, table[1:], strict=True):
        cells = [(cell, above) for cell, above in zip(row, rows[-1], strict=True) if cell]
        is_rest = all(above and not tables.is_number(cell) for cell, above in cells)
        is_lower = not row[0] and all(cell[0][0].text[0].islower() for cell, _ in cells)
        if is_rest and len(cells) < sum(map(bool, rows[-1])) and (step < 0.88 * usual or is_lower):
            for cell, above in cells:
                above += cell
        else:
            rows.append(row)
    return rows


def _step(above: Row, row: Row) -> float:
    lowest = min(line[0].baseline for cell in above for line in cell)
    return lowest - max(line[0].baseline for cell in row for line in cell)
