"""Rows and cells, and what the three ways of finding a table have in common."""

import re
from itertools import groupby, pairwise
from statistics import median

from desktop.documents.formats.pdf import bidi
from desktop.documents.formats.pdf.geometry import around
from desktop.documents.formats.pdf.words import Line, Word, is_wide, words_of

Cell = list[Line]
Row = list[Cell]  # a line of prose is a row of one cell
Table = list[Row]

_NUMBER = re.compile(r"[-−–+(]?[$€£¥]?\d[\d.,'’]*[%)€-]?(?:CR|DR)?")
_CURRENCIES = frozenset("$€£¥₹₩")
_GUTTER = 0.75  # of the type's size, at least. A typewriter's space is 0.6.


def spelled(line: Line) -> str:
    return "".join([word.text for word in line])


def is_number(cell: Cell) -> bool:
    return len(cell) == 1 and bool(_NUMBER.fullmatch(spelled(cell[0])))


def phrases_of(line: Line, breaks: frozenset[Word] = frozenset()) -> list[Line]:
    """The line, cut at its wide gaps, and before each of `breaks`."""
    gaps = [
        max(b.left - a.right, a.left - b.right) / max(1, a.style.size, b.style.size)
        for a, b in pairwise(line)
    ]
    least = _GUTTER
    if not gaps or (max(gaps) < least and breaks.isdisjoint(line)) or line[0].style.angle:
        return [line]
    spaces = [gap for gap, word in zip(gaps, line[1:], strict=True) if word.is_spaced]
    if len(spaces) > 2 and 2 * sum(word.text.islower() for word in line) > len(line):
        least = max(least, min(1.4 * min(spaces), 2))  # it may be justified
    cut = [[line[0]]]
    for gap, word in zip(gaps, line[1:], strict=True):
        is_amount = len(cut[-1]) == 1 and cut[-1][0].text in _CURRENCIES and not word.text.isalpha()
        if (gap >= least or word in breaks) and not is_amount:
            cut.append([])
        cut[-1].append(word)
    return cut


def is_prose(lines: list[Line]) -> bool:
    """Lines of several words, most of which fill their column."""
    if not lines:
        return False
    widths = [around(line).width for line in lines]
    full = 0.65 * max(widths)
    return median(map(length, lines)) >= 4 and median(widths) > full


def length(line: Line) -> float:
    """In words, also for a script with no spaces."""
    wide = sum(map(is_wide, spelled(line)))
    return max(sum(word.is_spaced for word in line), wide / 3)


def by_baseline(row: Row) -> Table:
    lines = [(line, column) for column, cell in enumerate(row) for line in cell]
    table: Table = []
    level = float("inf")
    for line, column in sorted(lines, key=lambda pair: -pair[0][0].baseline):
        if level - line[0].baseline > 0.5 * line[0].style.size:
            table.append([[] for _ in row])
            level = line[0].baseline
        table[-1][column].append(line)
    return table


def unstacked(row: Row, least: int) -> Table:
    """Lines of figures, or lists side by side, are several rows with no rules between them."""
    if max(map(len, row)) < 2 or any(line[0].style.angle for cell in row for line in cell):
        return [row]
    figures = sorted(sum(is_number([line]) for line in cell) for cell in row)
    lists = [len(cell) for cell in row if len(cell) > 2 and not _runs_on(cell)]
    has_figures = figures[-1] >= least or sum(count > 1 for count in figures) > 1
    has_lists = len(set(lists)) < len(lists) or sum(count > 5 for count in lists) > 1
    is_stack = sum(len(cell) > 1 for cell in row) > 1 and (has_figures or has_lists)
    return by_baseline(row) if is_stack else [row]


def _runs_on(cell: Cell) -> bool:
    return is_prose(cell) or sum(line[0].text[0].islower() for line in cell) > len(cell) / 4


def holds_columns(cells: list[Cell], least: int = 3) -> bool:
    """Whether they only frame tables of their own."""
    lines = [line for cell in cells for line in cell]
    return (
        sum(len(line) for line in lines if len(phrases_of(line)) >= least)
        > sum(map(len, lines)) / 4
    )


def in_reading_order(table: Table) -> Table:
    words = [word for row in table for cell in row for word in words_of(cell)]
    return [row[::-1] for row in table] if bidi.is_right_to_left(words) else table


def _depth(line: Line) -> int:
    """How far down its cell it is, also where the cell's text is turned."""
    first = line[0]
    return round({90: first.x, 270: -first.x}.get(first.style.angle, -first.baseline) / 4)


class Claims:
    """A page's lines, from which tables take their words."""

    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self._places = {w: (n, m) for n, line in enumerate(lines) for m, w in enumerate(line)}
        self._tables: dict[Word, Table] = {}  # by their first words
        self.taken: set[Word] = set()

    def cell(self, words: Line) -> Cell:
        ordered = sorted(words, key=self._places.__getitem__)
        lines = [list(line) for _, line in groupby(ordered, lambda word: self._places[word][0])]
        return sorted(lines, key=_depth)

    def take(self, table: Table) -> None:
        words = {word for row in table for cell in row for word in words_of(cell)}
        self._tables[min(words, key=self._places.__getitem__)] = table
        self.taken |= words

    def parts(self) -> list[tuple[list[Line], Table]]:
        """Each table, after the lines that lead up to it."""
        parts: list[tuple[list[Line], Table]] = []
        lines: list[Line] = []
        for line in self._lines:
            if rest := [word for word in line if word not in self.taken]:
                lines.append(rest)
            for word in filter(self._tables.__contains__, line):
                parts.append((lines, self._tables[word]))
                lines = []
        return [*parts, (lines, [])]
