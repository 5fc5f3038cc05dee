"""RTF's tables, which are only rows that happen to follow one another."""

from typing import NamedTuple

from desktop.documents.formats.office.draft import Cell, Draft, Paragraph
from desktop.documents.formats.rtf.groups import Word

_SHADING = ("clcbpat", "clcbpatraw", "clshdng", "clshdngraw", "trcbpat", "trshdng")
WORDS = {"trowd", "trleft", "clvmrg", "cellx", *_SHADING}
_SLACK = 120  # twips: edges that are this close are one line of the grid


class Layout:
    """A row's definition, which holds until the next."""

    def __init__(self) -> None:
        self.edges, self.continued = [0], set[int]()
        self.is_shaded = False

    def apply(self, word: Word) -> None:
        match word.name:
            case "trowd":
                self.edges, self.continued, self.is_shaded = [0], set(), False
            case name if name in _SHADING:
                self.is_shaded |= bool(word.number)
            case "trleft":
                self.edges[0] = word.number or 0
            case "clvmrg":
                self.continued.add(len(self.edges) - 1)
            case "cellx":
                self.edges.append(word.number or 0)


class _Row(NamedTuple):
    edges: list[int]
    cells: list[Cell]


class Table:
    def __init__(self) -> None:
        self.paragraphs: list[Paragraph] = []  # of the cell that is being read
        self._cells: list[list[Paragraph]] = []
        self._rows: list[_Row] = []

    @property
    def is_in_row(self) -> bool:
        return bool(self._cells)

    def end_cell(self) -> None:
        self._cells.append(self.paragraphs)
        self.paragraphs = []

    def end_row(self, layout: Layout) -> None:
        cells = [Cell(each, 1, at in layout.continued) for at, each in enumerate(self._cells)]
        self._rows.append(_Row(layout.edges[: len(cells) + 1], cells))
        self._cells = []

    def finish(self, draft: Draft) -> list[Paragraph]:
        """A cell's column is known only by where its edges are."""
        if self._cells:
            self.end_row(Layout())
        columns: dict[int, int] = {}
        column, line = -1, None
        for edge in sorted({edge for row in self._rows for edge in row.edges}):
            if line is None or edge - line > _SLACK:
                column, line = column + 1, edge
            columns[edge] = column
        rows = []
        for edges, cells in self._rows:
            at = columns[edges[0]]
            row = [Cell([], at)] if at else []
            for index, cell in enumerate(cells, 1):
                across = max(columns[edges[index]] - at, 1) if index < len(edges) else 1
                row.append(cell._replace(across=across))
                at += across
            rows.append(row)
        return draft.table(rows) + self.paragraphs
