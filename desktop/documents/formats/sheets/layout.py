"""A sheet as the CSV of what a person sees in it, and an account of the rest."""

import bisect
import csv
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from backends.common.units import count_text
from desktop.documents.formats.omissions import named
from desktop.documents.formats.sheets.cell_text import cell_text, without_faint
from desktop.documents.formats.sheets.cells import Budget, Comment, Formula, Sheet, column_letters
from desktop.documents.formats.symbols import box
from desktop.store.attachments import Section

_LONGEST_HEADING = 300
_HEADER_WITHIN = 10  # rows
_MOST_LISTED = 12

_Grid = dict[int, dict[int, str]]


class _Spans:
    """Ranges of rows or columns, which may overlap and be a million long."""

    def __init__(self, spans: Iterable[range]) -> None:
        self._edges: list[int] = []
        for span in sorted(filter(None, spans), key=lambda span: span.start):
            if self._edges and span.start <= self._edges[-1]:
                self._edges[-1] = max(self._edges[-1], span.stop)
            else:
                self._edges += span.start, span.stop
        pairs = zip(self._edges[::2], self._edges[1::2], strict=True)
        self._totals = [0, *itertools.accumulate(stop - start for start, stop in pairs)]

    def __contains__(self, number: int) -> bool:
        return bisect.bisect(self._edges, number) % 2 == 1

    def outside_before(self, number: int) -> int:
        """How many smaller numbers are in no range."""
        spans, is_inside = divmod(bisect.bisect(self._edges, number), 2)
        return (self._edges[2 * spans] if is_inside else number) - self._totals[spans]


class Layout:
    def __init__(self, sheet: Sheet, budget: Budget) -> None:
        self._sheet, self._budget = sheet, budget
        self._hidden_rows = _Spans(sheet.hidden_rows)
        self._hidden_columns = _Spans(sheet.hidden_columns)
        self._rows_left_out: set[int] = set()
        self._columns_left_out: set[int] = set()
        self._unseen: Counter[str] = Counter()
        self._formulas = 0

    @property
    def left_out(self) -> Iterator[str]:
        """After `section` or `cells`."""
        where = f"in sheet {self._sheet.name}"
        hidden = [
            _listed("row", self._rows_left_out, lambda row: str(row + 1)),
            _listed("column", self._columns_left_out, column_letters),
        ]
        if any(hidden):
            what = " and ".join(filter(None, hidden))
            yield f"Hidden or filtered out {where}: {what}. Show them and save to include them."
        if counts := sorted((self._sheet.unread + self._unseen).items()):
            yield f"{', '.join(count_text(n, noun) for noun, n in counts)} {where}."
        yield from named(f"Embedded {where}", self._sheet.embedded)
        if self._formulas:
            yield (
                f"The result of {count_text(self._formulas, 'formula')} {where}, which the file"
                " lacks. Open it in a spreadsheet program and save it."
            )

    def cells(self) -> list[list[str]]:
        """For a table, so without the comments."""
        return list(self._lines(self._grid()))

    def position_of(self, column: int) -> int | None:
        """Among `cells`."""
        hidden = self._hidden_columns
        return None if column in hidden else hidden.outside_before(column)

    def comments(self) -> Iterator[Comment]:
        for each in self._sheet.comments:
            if each.row not in self._hidden_rows and each.column not in self._hidden_columns:
                yield each

    def _grid(self) -> _Grid:
        grid = self._texts()
        for control in sorted(self._sheet.check_boxes, key=lambda each: each[:2]):
            self._add_check_box(grid, *control)
        self._merge(grid)
        return grid

    def section(self) -> Section | None:
        sheet, grid = self._sheet, self._grid()
        heading = self._header(grid)
        self._add_comments(grid)
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows(self._lines(grid))
        boxes = [f"[Text box: {text.strip()}]\n" for text in sheet.text_boxes if text.strip()]
        if not (table.tell() or boxes):
            return None
        margins = dict.fromkeys(" ".join(text.split()) for text in sheet.margins)
        boxes += (f"[Page header or footer: {text}]\n" for text in margins if text)
        self._budget.spend(characters=sum(map(len, boxes)))
        text = table.getvalue() + "".join(boxes)
        name = sheet.name + ", hidden" * sheet.is_hidden
        return Section(f"[Sheet: {name}]\n{text}\n", f"sheet {name}", heading)

    def _texts(self) -> _Grid:
        grid: _Grid = {}
        for row, cells in self._sheet.rows.items():
            texts = grid[row] = {}
            for column, cell in cells.items():
                seen = without_faint(cell, self._sheet.has_known_fills)
                if text := cell_text(seen):
                    texts[column] = text
                    self._formulas += isinstance(cell.value, Formula)
                    self._budget.spend(characters=len(text))
                if seen is not cell or (not text and cell.value != ""):
                    self._unseen["hidden value"] += 1
        return grid

    def _add_check_box(self, grid: _Grid, row: int, column: int, ticked: bool, label: str) -> None:
        texts = grid.setdefault(row, {})
        # The cell under a box is often linked to it, and only says the same.
        under = texts.get(column, "").removeprefix(str(ticked).upper())
        texts[column] = " ".join(filter(None, [under, box(ticked), " ".join(label.split())]))
        self._budget.spend(characters=len(texts[column]))

    def _merge(self, grid: _Grid) -> None:
        """A merged value goes in each row that says something else too, in one column."""
        used = sorted(grid)
        repeats = []
        for rows, columns in self._sheet.merged:
            text = grid.get(rows.start, {}).get(columns.start, "")
            within = used[bisect.bisect_left(used, rows.start) : bisect.bisect(used, rows[-1])]
            for row in within:
                texts = grid[row]
                covered = columns if len(columns) < len(texts) else list(texts)
                self._budget.spend(characters=len(covered) + 1)
                for column in covered:
                    if column in columns and (row, column) != (rows.start, columns.start):
                        self._unseen["hidden value"] += texts.pop(column, text) != text
            if text:
                first = self._first_seen(self._hidden_columns, columns)
                del grid[rows.start][columns.start]
                grid.setdefault(self._first_seen(self._hidden_rows, rows), {})[first] = text
                repeats.append((within, first, text))
        for within, column, text in repeats:
            self._budget.spend(characters=len(text) * (len(within) - 1))
            for row in within:
                if grid[row]:
                    grid[row][column] = text

    @staticmethod
    def _first_seen(hidden: _Spans, span: range) -> int:
        """A merged value shows for as long as any part of its area does."""
        if span.start not in hidden:
            return span.start
        before = hidden.outside_before(span.start)
        at = bisect.bisect(span, before, key=lambda number: hidden.outside_before(number + 1))
        return span[at] if at < len(span) else span.start

    def _add_comments(self, grid: _Grid) -> None:
        """In their cells, as CSV has no addresses, and a passage holds only a few rows."""
        notes: dict[tuple[int, int], list[str]] = {}
        for row, column, author, text in self._sheet.comments:
            author = " ".join(author.split())
            # Excel starts a note with its author's name.
            if text := " ".join(text.removeprefix(f"{author}:").split()):
                note = f"[Comment{f' by {author}' * bool(author)}: {text}]"
                self._budget.spend(characters=len(note))
                notes.setdefault((row, column), []).append(note)
        for (row, column), each in notes.items():
            texts = grid.setdefault(row, {})
            texts[column] = " ".join([texts.get(column, ""), *each]).lstrip()

    def _header(self, grid: _Grid) -> str:
        """The first row that is about as full as those near it, and so is not a title."""
        seen = (row for row in sorted(grid) if grid[row] and row not in self._hidden_rows)
        top = [self._line(grid[row]) for row in itertools.islice(seen, _HEADER_WITHIN)]
        filled = [sum(map(bool, line)) for line in top]
        for line, count in zip(top, filled, strict=True):
            if count > max(filled) / 2 or count > 2:
                csv.writer(header := io.StringIO()).writerow(line)
                return " ".join(header.getvalue()[:_LONGEST_HEADING].split())
        return ""

    def _lines(self, grid: _Grid) -> Iterator[list[str]]:
        """One blank line stands for any number of empty rows."""
        tall = (rows for rows, _ in self._sheet.merged if len(rows) > 1)
        no_gap = _Spans([*self._sheet.hidden_rows, *tall])
        last = None
        for row in sorted(grid):
            if row in self._hidden_rows:
                self._rows_left_out.update([row] if grid[row] else [])
            elif line := self._line(grid[row]):
                if last is not None and no_gap.outside_before(row) > no_gap.outside_before(
                    last + 1
                ):
                    yield []
                yield line
                last = row

    def _line(self, texts: dict[int, str]) -> list[str]:
        if self._sheet.hidden_columns:
            hidden = self._hidden_columns
            self._columns_left_out.update(column for column in texts if column in hidden)
            texts = {hidden.outside_before(n): text for n, text in texts.items() if n not in hidden}
        width = max(texts, default=-1) + 1
        self._budget.spend(characters=width)
        return [texts.get(column, "") for column in range(width)]


def _listed(noun: str, numbers: set[int], label: Callable[[int], str]) -> str:
    """With each run as a range. A filter can leave thousands of runs."""
    starts = sorted(n for n in numbers if n - 1 not in numbers)
    ends = sorted(n for n in numbers if n + 1 not in numbers)
    if len(starts) > _MOST_LISTED:
        return f"{count_text(len(numbers), noun)} from {label(starts[0])} to {label(ends[-1])}"
    runs = (label(a) + f"–{label(b)}" * (a < b) for a, b in zip(starts, ends, strict=True))
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(runs)}" if numbers else ""
