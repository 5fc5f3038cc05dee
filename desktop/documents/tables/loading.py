"""From a file to its database, in two passes: one to learn the columns, and one to fill them."""

import contextlib
import gc
import itertools
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from backends.common.private_files import reading_private
from backends.common.units import count_text
from desktop.documents import formats
from desktop.documents.tables import grids, numbers, outline, unused
from desktop.documents.tables.cells import normalised
from desktop.documents.tables.columns import Convert, Profile, habits_of
from desktop.documents.tables.grids import Grid
from desktop.documents.tables.numbers import SEPARATOR
from desktop.store import sqlite
from desktop.store.tables.files import TableWriter
from desktop.store.tables.records import StoredTable, TableColumn, quoted

MOST_COLUMNS = 1000
SHOWN_ROWS = 10
_CHUNK_CELLS = 20_000
_MOST_TOTALS = 2000
_LABEL_COLUMNS = 3
_MOST_FOOTNOTES = 10
_OTHER_KINDS = re.compile(rb"\W*?(<|%PDF-)")  # many programs call a web page .xls

_Chunk = tuple[list[int], list[list[str]]]  # rows' numbers, and their cells by column


def load(name: str, source: Path, key: bytes, encoding: str, database: str) -> None:
    def opener() -> contextlib.AbstractContextManager[IO[bytes]]:
        return reading_private(source, key)

    gc.disable()  # millions of rows would set it off, and the process is short-lived
    with formats.explaining(name):
        with opener() as file:
            start = file.read(4096)
            is_delimited = formats.is_delimited(name, start)
            office = None if is_delimited else formats.office_file(name, start + file.read())
        if office and office[0] in formats.WORKBOOKS:
            found = grids.sheets(name, *office)
        elif office or (_OTHER_KINDS.match(start) and not is_delimited):
            raise formats.refusal(name, "is not a table", "Save it as CSV or XLSX.")
        else:
            found = iter([grids.delimited(name, opener, encoding)])
        with sqlite.explaining(source), contextlib.closing(TableWriter(database)) as writer:
            tables = [table for grid in found if (table := _Loader(name, grid, writer).run())]
            if not tables:
                raise formats.refusal(name, "has no table", "Attach another file.")
            writer.finish(tables)


class _Loader:
    def __init__(self, name: str, grid: Grid, writer: TableWriter) -> None:
        self._name, self._grid, self._writer = name, grid, writer
        self._header = outline.find_header(list(itertools.islice(grid.rows(), outline.SAMPLE_ROWS)))
        self._profiles = [Profile() for _ in self._header.names]
        self._width = sum(map(bool, self._header.names))
        self._notes, self._footnotes = list(grid.notes), list[str]()
        self._aside: dict[int, list[str]] = {}  # rows that may be totals, by number
        self._skipped: set[int] = set()
        self._last = 0

    def run(self) -> StoredTable | None:
        self._learn()
        if not (columns := list(self._columns())):
            return None
        self._writer.begin(described := [column for column, _, _ in columns])
        for rows, cells in self._chunks():
            cells += [[""] * len(rows)] * (len(self._profiles) - len(cells))
            self._writer.add(rows, [convert(cells[at]) for _, at, convert in columns])
        self._settle_totals(columns)
        for column, at, _ in columns:
            if column.type == "DATE" and (bad := self._profiles[at].bad_dates):
                column.notes.append(
                    f"{quoted(column.name)} is NULL for {count_text(bad.total(), 'date')} that "
                    f"cannot exist, such as {min(bad)!r}."
                )
        count, _ = self._writer.totals([], range(self._last + 1))
        remarks = [*self._header.titles, *self._footnotes, *self._grid.remarks]
        first = self._writer.first_rows(SHOWN_ROWS)
        return StoredTable(
            self._writer.number, self._grid.sheet, described, count, first, self._notes, remarks
        )

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Counted from 1. Files that were joined have the header again."""
        start, names = self._header.start, self._header.names
        rows = enumerate(itertools.islice(self._grid.rows(), start, None), start + 1)
        for each in rows:
            # A first cell with a letter or a digit settles most rows, and is quick to check.
            if (
                (row := each[1])
                and row != names
                and (row[0].isalnum() or "".join(row).strip(" \t\0\x1a"))
            ):
                yield each

    def _chunks(self) -> Iterator[_Chunk]:
        rows = self._rows()
        while chunk := list(itertools.islice(rows, 1 + _CHUNK_CELLS // (self._width or 50))):
            if kept := [each for each in chunk if each[0] not in self._skipped]:
                yield self._by_column(kept)

    def _by_column(self, chunk: Sequence[tuple[int, list[str]]]) -> _Chunk:
        numbered, rows = zip(*chunk, strict=True)
        if max(map(len, rows)) > 20 * MOST_COLUMNS:
            raise self._too_wide()
        return list(numbered), list(map(normalised, itertools.zip_longest(*rows, fillvalue="")))

    def _learn(self) -> None:
        rows, tail = self._rows(), deque[tuple[int, list[str]]]()
        size = _MOST_FOOTNOTES + 2 + _CHUNK_CELLS // (self._width or 50)
        while chunk := list(itertools.islice(rows, size)):
            chunk[:0] = tail
            tail = deque(chunk[-_MOST_FOOTNOTES - 1 :])
            self._profile(chunk[: -len(tail)])
        self._take_footnotes(tail)
        self._last = tail[-1][0] if tail else 0
        if len(tail) > 2 and not tail[-1][1][0].strip():  # a total may have no label
            cells = [cell.strip() for cell in tail[-1][1]]
            if {outline.kind_of(cell) for cell in cells} == {"missing", "number"}:
                self._aside[tail[-1][0]] = cells
        self._profile([each for each in tail if each[0] not in self._aside])
        self._skipped.update(self._aside)

    def _take_footnotes(self, tail: deque[tuple[int, list[str]]]) -> None:
        rows = list(tail)
        for at in range(1, len(rows)):
            is_set_off = rows[at][0] > rows[at - 1][0] + 1
            if all(outline.is_footnote(row, self._width, is_set_off) for _, row in rows[at:]):
                for number, row in rows[at:]:
                    self._footnotes.append("".join(row).strip())
                    self._skipped.add(number)
                    tail.pop()
                first = self._footnotes[0][:40]
                self._notes.append(f"The text below the table, from {first!r} on, is left out.")
                return

    def _profile(self, chunk: Sequence[tuple[int, list[str]]]) -> None:
        if not chunk:
            return
        rows, columns = self._by_column(chunk)
        labels = {
            label
            for cells in [each for each in columns if any(each)][:_LABEL_COLUMNS]
            for label in outline.total_labels(cells)
        }
        if labels and len(self._aside) < _MOST_TOTALS:
            for number, row in zip(rows, zip(*columns, strict=True), strict=True):
                if not labels.isdisjoint(row) and outline.may_be_total(row):
                    self._aside[number] = list(row)
            if not (chunk := [each for each in chunk if each[0] not in self._aside]):
                return
            _, columns = self._by_column(chunk)
        self._profiles += [Profile() for _ in columns[len(self._profiles) :]]
        for profile, cells in zip(self._profiles, columns, strict=False):
            profile.add(cells)

    def _columns(self) -> Iterator[tuple[TableColumn, int, Convert]]:
        """Each with the index of the cells that it comes from."""
        names = [" ".join(name.replace(SEPARATOR, "").split()) for name in self._header.names]
        names += [""] * (len(self._profiles) - len(names))
        kept = [at for at, each in enumerate(self._profiles) if names[at] or not each.is_empty]
        if len(kept) > MOST_COLUMNS:
            raise self._too_wide()
        if kept and not self._header.names:
            self._notes.append("The first row looks like values, so the columns are numbered.")
        elif kept and kept[-1] >= len(self._header.names):
            self._notes.append(
                "Some rows have more cells than the header, so their values may be out of place."
            )
        for at in kept:
            self._profiles[at].marks.update("." * (at in self._grid.typed_columns))
            self._profiles[at].settle(names[at])
        habits = habits_of(self._profiles, self._grid.has_semicolons)
        taken: set[str] = set()
        for number, at in enumerate(kept, 1):
            name = unused(names[at][:200] or f"column_{number}", taken)
            for column, convert in self._profiles[at].columns(name, habits):
                column.name = name if column.name == name else unused(column.name, taken)
                yield column, at, convert

    def _settle_totals(self, columns: Sequence[tuple[TableColumn, int, Convert]]) -> None:
        """A row is a total if it is the sum of those before it, or after it, or surely says so."""
        numeric = [n for n, (each, _, _) in enumerate(columns) if each.type in ("INTEGER", "REAL")]
        if not self._aside:
            return
        edges = [0, *sorted(self._aside), self._last + 1]
        blocks = [self._writer.totals(numeric, range(*pair)) for pair in itertools.pairwise(edges)]
        overall = (
            sum(count for count, _ in blocks),
            [math.fsum(each) for each in zip(*(sums for _, sums in blocks), strict=True)],
        )
        totals, doubtful = [], []
        for index, number in enumerate(edges[1:-1]):
            row = self._aside[number] + [""] * len(self._profiles)
            row = row[: len(self._profiles)]
            cells = [_converted(column, convert, row[at]) for column, at, convert in columns]
            own = [float(cells[n] or 0) for n in numeric]
            is_labelled = bool(outline.total_labels(row))
            is_sum = any(
                count > (not is_labelled) and _adds_up(own, sums)
                for count, sums in (blocks[index], overall)
            )
            if is_sum or outline.is_surely_total([row[at] for _, at, _ in columns]):
                totals.append(number)
            else:
                doubtful += [number] * outline.says_only_total(row)
                self._writer.add([number], [[cell] for cell in cells])
        if totals:
            self._notes.append(f"{count_text(len(totals), 'row')} of totals, left out.")
        if doubtful or len(self._aside) >= _MOST_TOTALS:
            self._notes.append(
                "A row that is labelled as a total is ambiguous, as it is not the sum of the "
                "others. It is counted like any other."
            )

    def _too_wide(self) -> Exception:
        problem = f"has over {MOST_COLUMNS:,} columns"
        return formats.refusal(self._name, problem, "Attach a part of it.")


def _converted(column: TableColumn, convert: Convert, cell: str) -> str:
    """For a cell that had no say in its column's type."""
    if convert is list and column.type != "TEXT":
        return numbers.plain([cell], ".")[0]
    return convert([cell])[0]


def _adds_up(row: Sequence[float], sums: Sequence[float]) -> bool:
    """In any column, since others may hold averages."""
    return any(a and math.isclose(a, b, rel_tol=1e-12) for a, b in zip(row, sums, strict=True))
