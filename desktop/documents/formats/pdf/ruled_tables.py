"""Tables whose cells are drawn."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from desktop.documents.formats.pdf import tables
from desktop.documents.formats.pdf.drawing import Drawing
from desktop.documents.formats.pdf.lines import WordIndex
from desktop.documents.formats.pdf.tables import Cell, Claims, Row, Table
from desktop.documents.formats.pdf.words import Line

Rule = tuple[float, float, float]  # where it stands, and where it starts and ends
_SLACK = 3.5  # points between rules that are one, or that meet
_MOST_RULES = 400  # each way
_MOST_CELLS = 10_000
_LONGEST_REPEATED = 8  # lines


def claim(claims: Claims, drawing: Drawing, index: WordIndex) -> None:
    across = _merged([(box.y, box.left, box.right) for box in drawing.across])
    down = _merged([(box.x, box.bottom, box.top) for box in drawing.down])
    if max(len(across), len(down)) > _MOST_RULES:
        return
    for grid in sorted(_grids(across, down), key=lambda grid: grid.xs[-1] - grid.xs[0]):
        near = index.between(grid.ys[0], grid.ys[-1])
        inside = [w for w in near if grid.xs[0] < w.x < grid.xs[-1] and w not in claims.taken]
        if table := grid.table([word for word in inside if not word.style.angle % 90], claims):
            claims.take(tables.in_reading_order(table))


def _merged(rules: list[Rule]) -> list[Rule]:
    levels: list[list[Rule]] = []
    for rule in sorted(rules):
        if not levels or rule[0] - levels[-1][0][0] > _SLACK:
            levels.append([])
        levels[-1].append(rule)
    merged: list[Rule] = []
    for level in levels:
        at = level[0][0]
        for _, start, end in sorted(level, key=lambda rule: rule[1]):
            if merged and merged[-1][0] == at and start <= merged[-1][2] + _SLACK:
                merged[-1] = (at, merged[-1][1], max(end, merged[-1][2]))
            else:
                merged.append((at, start, end))
    return [rule for rule in merged if rule[2] - rule[1] > 2 * _SLACK]


def _reaches(rule: Rule, place: float) -> bool:
    return rule[1] - _SLACK <= place <= rule[2] + _SLACK


def _grids(across: list[Rule], down: list[Rule]) -> Iterator["_Grid"]:
    groups: list[tuple[set[Rule], list[Rule]]] = []
    for rule in down:
        if met := {each for each in across if _reaches(each, rule[0]) and _reaches(rule, each[0])}:
            joined = [group for group in groups if group[0] & met]
            groups = [group for group in groups if not group[0] & met]
            walls = [rule, *(wall for group in joined for wall in group[1])]
            groups.append((met.union(*(group[0] for group in joined)), walls))
    for floors, walls in groups:
        grid = _Grid(list(floors), walls)
        if len(grid.xs) > 2 and 1 < len(grid.ys) <= _MOST_CELLS / len(grid.xs):
            yield grid


def _edges(rules: list[Rule], crossing: list[Rule]) -> list[float]:
    """A table may be open at its sides."""
    edges = sorted({rule[0] for rule in rules})
    start, end = min(rule[1] for rule in crossing), max(rule[2] for rule in crossing)
    return [start] * (start < edges[0] - 8) + edges + [end] * (end > edges[-1] + 8)


def _drawn(rules: list[Rule], edges: list[float]) -> set[tuple[float, int]]:
    """Where each rule stands, with each of the cells that it runs along."""
    middles = [(low + high) / 2 for low, high in pairwise(edges)]
    return {(at, n) for at, a, b in rules for n in range(bisect(middles, a), bisect(middles, b))}


class _Grid:
    """Its bands are counted from the bottom, as y is."""

    def __init__(self, floors: list[Rule], walls: list[Rule]) -> None:
        self.xs, self.ys = _edges(walls, floors), _edges(floors, walls)
        self._floors, self._walls = _drawn(floors, self.xs), _drawn(walls, self.ys)

    def table(self, words: Line, claims: Claims) -> Table:
        bands: list[Line] = [[] for _ in self.ys[1:]]
        for word in words:
            bands[_slot(self.ys, word.y)].append(word)
        if (
            len(words) < 2
            or sum(self._cut_words(band, n) for n, band in enumerate(bands)) > len(words) / 8
        ):
            return []  # a chart or a diagram
        rows = [list(map(claims.cell, self._row(n, claims.cell(b)))) for n, b in enumerate(bands)]
        filled = [row for row in rows if sum(map(bool, row)) > 1]
        cells = [cell for row in filled for cell in row if cell]
        is_framed_prose = len(filled) < 3 and all(len(c) > 3 and tables.is_prose(c) for c in cells)
        is_sparse = len(cells) < 0.15 * len(filled) * len(rows[0])
        is_lone_pair = sum(map(any, rows)) == 1 and len(cells) < 3 and len(rows[0]) < 4
        if is_framed_prose or is_sparse or is_lone_pair or tables.holds_columns(cells):
            return []
        for column in range(len(rows[0])):
            self._repeat_merged(rows, column)
        # A doubled rule makes a column too narrow to hold anything.
        kept = [
            n for n, (a, b) in enumerate(pairwise(self.xs)) if b - a > 9 or any(r[n] for r in rows)
        ]
        table: Table = []
        for band, row in reversed(list(enumerate(rows))):
            is_open = not any((x, band) in self._walls for x in self.xs[1:-1])
            if is_open and sum(map(bool, row)) == 1:
                table += [[[line]] for cell in row for line in cell]
            elif any(row):
                table += tables.unstacked([row[n] for n in kept], 2 if len(rows) < 4 else 3)
        # Rules that frame only its head do not say where its columns are.
        unruled = sum(len(row) == 1 and tables.holds_columns(row, 2) for row in table)
        return table if unruled <= len(table) / 3 else []

    def _cut_words(self, words: Line, band: int) -> int:
        """How many of the words a rule runs through."""
        spans = (self.xs[bisect(self.xs, w.left + 2) : bisect(self.xs, w.right - 2)] for w in words)
        return sum(any((x, band) in self._walls for x in span) for span in spans)

    def _row(self, band: int, lines: Cell) -> list[Line]:
        """Cells with no rule between them are one, unless their text keeps to their columns."""
        row: list[Line] = [[] for _ in self.xs[1:]]
        starts = [0, *(n for n in range(1, len(row)) if (self.xs[n], band) in self._walls)]
        spans: dict[int, list[Line]] = {}
        for phrase in (phrase for line in lines for phrase in tables.phrases_of(line)):
            for span, words in groupby(phrase, lambda w: bisect(starts, _slot(self.xs, w.x)) - 1):
                spans.setdefault(starts[span], []).append(list(words))
        for start, phrases in spans.items():
            is_one = max(Counter(round(each[0].baseline) for each in phrases).values()) == 1
            for phrase in phrases:
                column = max(start, _slot(self.xs, min(phrase[0].x, phrase[0].left + 3)))
                row[start if is_one else column] += phrase
        return row

    def _repeat_merged(self, rows: list[Row], column: int) -> None:
        starts = [n for n in range(1, len(rows)) if (self.ys[n], column) in self._floors]
        for start, end in pairwise([0, *starts, len(rows)]):
            span = rows[start:end][::-1]
            level = sum(_is_level(row, column) for row in span)
            ruled = sum((self.ys[start + 1], n) in self._floors for n in range(len(rows[0])))
            # A rule under one column, as above a sum, does not merge the cells of the others.
            is_apart = level > 1 and (2 * ruled < len(rows[0]) or level == len(span) > 2)
            if len(span) > 1 and not is_apart:
                merged = [line for row in span for line in row[column]]
                others = [row for row in span if any(row[:column] + row[column + 1 :])]
                if others and len(merged) <= _LONGEST_REPEATED:
                    for row in span:
                        row[column] = []
                    for row in others:
                        row[column] = merged


def _is_level(row: Row, column: int) -> bool:
    """Whether the cell starts on the same line as another."""
    levels = [cell[0][0].baseline for cell in row if cell]
    return bool(row[column]) and sum(abs(y - row[column][0][0].baseline) < 1 for y in levels) > 1


def _slot(edges: list[float], place: float) -> int:
    return min(max(0, bisect(edges, place) - 1), len(edges) - 2)
