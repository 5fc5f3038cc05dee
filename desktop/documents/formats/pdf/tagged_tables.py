"""Tables that the file declares in its structure tree, where the page bears that out."""

import ctypes
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pypdfium2 import raw

from desktop.documents.formats.pdf import tables
from desktop.documents.formats.pdf.annotations import string
from desktop.documents.formats.pdf.geometry import around
from desktop.documents.formats.pdf.tables import Cell, Claims, Row, Table
from desktop.documents.formats.pdf.words import Line, words_of

_DEEPEST = 40
_MOST_ELEMENTS = 200_000  # looked at for a page
_WIDEST = 200  # columns


def claim(claims: Claims, page: Any, lines: list[Line], open_columns: int) -> None:
    """A table with fewer columns than the page before left open may have lost an empty one."""
    if not (tree := raw.FPDF_StructTree_GetForPage(page)):
        return
    try:
        count = raw.FPDF_StructTree_CountChildren(tree)
        roots = filter(None, (raw.FPDF_StructTree_GetChildAtIndex(tree, n) for n in range(count)))
        walk = _Walk(claims, lines)
        for root in roots:
            for element in walk.find(root, "Table"):
                if (table := walk.table(element)) and len(table[0]) >= open_columns:
                    claims.take(table)
    finally:
        raw.FPDF_StructTree_Close(tree)


class _Walk:
    """PDFium gives only the elements that have content on the page, and a null for any other."""

    def __init__(self, claims: Claims, lines: list[Line]) -> None:
        self._claims, self._lines, self._left = claims, lines, _MOST_ELEMENTS
        self._marked: dict[int, Line] = defaultdict(list)

    def find(self, element: Any, kind: str, depth: int = 0) -> Iterator[Any]:
        if string(raw.FPDF_StructElement_GetType, element) == kind:
            yield element
        elif depth < _DEEPEST:
            for child in filter(None, self._children(element)):
                yield from self.find(child, kind, depth + 1)

    def table(self, element: Any) -> Table:
        if not self._marked:
            for word in words_of(self._lines):
                mark = raw.FPDFPageObj_GetMarkedContentID(word.source) if word.source else -1
                self._marked[mark].append(word)
        table: Table = []
        single: Table = []  # with only the cells of one column
        hanging: dict[int, tuple[Cell, int]] = {}  # merged cells, with the last row of each
        for number, each in enumerate(self.find(element, "TR")):
            row: Row = []
            single.append([])
            for child in [*self._children(each), False]:
                while (above := hanging.get(len(row))) and above[1] >= number:
                    row.append(above[0])
                if child is False or len(row) > _WIDEST:
                    break
                cell = self._claims.cell(list(set(self._words(child)))) if child else []
                width, height = (_span(child, name) for name in (b"ColSpan", b"RowSpan"))
                single[-1] += [[]] * (len(row) - len(single[-1])) + [cell if width == 1 else []]
                for part in [cell, *([] for _ in range(width - 1))]:
                    hanging[len(row)] = (part, number + height - 1)
                    row.append(part)
            table.append(row)
        table = [row for row in table if any(row)]
        return table if self._is_sound(table, single) else []

    def _is_sound(self, table: Table, single: Table) -> bool:
        """Many programs leave out empty cells or spans, and pages are laid out with tables too."""
        if len({len(row) for row in table}) != 1 or not 1 < len(table[0]) <= _WIDEST:
            return False
        cells = [cell for row in table for cell in row if cell]
        words = {word for cell in cells for word in words_of(cell)}
        if len(table) < 3 and all(len(cell) > 3 and tables.is_prose(cell) for cell in cells):
            return False
        area = around(words)
        if any(area.holds(word) for word in self._marked[-1] if not word.style.angle):
            return False  # such as a field's value, which has no cell in the tree
        columns = [
            [around(words_of(row[n])) for row in single if row[n : n + 1] and row[n]]
            for n in range(len(table[0]))
        ]
        boxes = [around(column) for column in columns if column]
        is_apart = all(first.gap(second) > -2 for first, second in pairwise(boxes))
        bodies = (column[1:] if len(column) > 2 else column for column in columns)
        is_apart &= all(a.gap(b) < 0 for body in bodies for a, b in pairwise(body))
        is_compact = all(len(cell) < 25 for cell in cells) and not tables.holds_columns(cells)
        return is_apart and is_compact and words.isdisjoint(self._claims.taken)

    def _children(self, element: Any) -> list[Any]:
        count = max(0, min(raw.FPDF_StructElement_CountChildren(element), self._left))
        self._left -= count
        return [raw.FPDF_StructElement_GetChildAtIndex(element, n) for n in range(count)]

    def _words(self, element: Any, depth: int = 0) -> Line:
        words: Line = []
        for index, child in enumerate(self._children(element)):
            if child and depth < _DEEPEST:
                words += self._words(child, depth + 1)
            elif (mark := raw.FPDF_StructElement_GetChildMarkedContentID(element, index)) >= 0:
                words += self._marked.get(mark, ())
        return words


def _span(cell: Any, name: bytes) -> int:
    for index in range(raw.FPDF_StructElement_GetAttributeCount(cell) if cell else 0):
        attributes = raw.FPDF_StructElement_GetAttributeAtIndex(cell, index)
        value = raw.FPDF_StructElement_Attr_GetValue(attributes, name)
        if value and raw.FPDF_StructElement_Attr_GetNumberValue(value, span := ctypes.c_float()):
            return int(min(max(1, span.value), _WIDEST))
    return 1
