"""The cells of an XLS file, from Excel 2 to 2003."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

import olefile
import xlrd

from desktop.documents.formats import encrypted, symbols
from desktop.documents.formats.office.contrast import WHITE, is_tiny
from desktop.documents.formats.office.number_formats import typed
from desktop.documents.formats.sheets import xls_drawings, xls_records
from desktop.documents.formats.sheets.builtin_formats import BUILTIN_FORMATS
from desktop.documents.formats.sheets.cells import (
    Area,
    Budget,
    Cell,
    Error,
    Font,
    Formula,
    Run,
    Script,
    Sheet,
    Style,
    text_cell,
)

_SCRIPTS: dict[int, Script] = {1: "raised", 2: "lowered"}


def sheets(data: bytes, budget: Budget) -> Iterator[Sheet]:
    stream, controls = _streams(data)
    if xls_records.is_encrypted(stream):
        raise encrypted(budget.name)
    book = xlrd.open_workbook(
        file_contents=xls_records.for_xlrd(stream),
        logfile=io.StringIO(),  # or it prints its remarks
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
    )
    workbook, worksheets = _Workbook(book, budget), itertools.count()
    if book.biff_version < 50:  # before Excel 5, there was no list of sheets to walk
        yield from map(workbook.sheet, book.sheets())
        return
    for entry in xls_records.entries(stream):
        if entry.is_worksheet:
            number = next(worksheets)
            sheet = workbook.sheet(book.sheet_by_index(number))
            book.unload_sheet(number)
            records = xls_records.records(stream, entry.start)
            if book.biff_version < 80:
                xls_drawings.count_floating(sheet, records)
            else:
                xls_drawings.add_floating(sheet, records, workbook.runs, controls)
                xls_records.add_page_and_rules(sheet, stream, entry.start)
            for row, column, tokens in xls_records.uncalculated(stream, entry.start):
                sheet.rows.setdefault(row, {})[column] = workbook.formula(row, column, tokens)
        else:
            sheet = Sheet(entry.name(book))
            sheet.unread["chart" if entry.is_chart else "macro"] += 1
        yield sheet


def _streams(data: bytes) -> tuple[bytes, bytes]:
    """The workbook and its ActiveX controls. The oldest files have no container."""
    if not data.startswith(olefile.MAGIC):
        return data, b""
    with olefile.OleFileIO(io.BytesIO(data)) as container:
        new, old, controls = (
            container.openstream(name).read() if container.exists(name) else b""
            for name in ("Workbook", "Book", "Ctls")
        )
    return new or old, controls


def _fill(background: Any, colours: dict[int, str]) -> str:
    if not background.fill_pattern:
        return WHITE
    return colours.get(background.pattern_colour_index, "") if background.fill_pattern == 1 else ""


class _Workbook:
    def __init__(self, book: Any, budget: Budget) -> None:
        self._book, self._budget = book, budget
        # Other colours are only the nearest in a small palette, and may look alike by that.
        whites = {n: WHITE for n, channels in book.colour_map.items() if channels == (255,) * 3}
        self._fonts = {
            number: Font(
                bool(font.struck_out),
                _SCRIPTS.get(font.escapement, ""),
                symbols.family(font.name),
                whites.get(font.colour_index, ""),
                is_tiny(font.height / 20),
            )
            for number, font in enumerate(book.font_list)
        }
        spelled = {key: each.format_str for key, each in book.format_map.items() if each.format_str}
        codes = BUILTIN_FORMATS | spelled
        self._styles = {
            number: Style(
                codes.get(xf.format_key, "General"),
                self._fonts.get(xf.font_index, Font()),
                fill=_fill(xf.background, whites),
            )
            for number, xf in enumerate(book.xf_list)
        }

    def sheet(self, source: Any) -> Sheet:
        sheet = Sheet(source.name, is_hidden=bool(source.visibility))
        for row in range(source.nrows):
            kinds = enumerate(source.row_types(row))
            used = [n for n, kind in kinds if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK)]
            self._budget.spend(cells=len(used))
            if used:
                sheet.rows[row] = {column: self._cell(source, row, column) for column in used}
        areas = (Area(range(a, b), range(c, d)) for a, b, c, d in source.merged_cells)
        sheet.merged = [area for area in areas if all(area)]
        sheet.hidden_rows = [range(n, n + 1) for n, row in source.rowinfo_map.items() if row.hidden]
        sheet.hidden_columns = [
            range(n, n + 1)
            for n, each in source.colinfo_map.items()
            if each.hidden or not each.width
        ]
        return sheet

    def formula(self, row: int, column: int, tokens: bytes) -> Cell:
        kind = xlrd.formula.FMLA_TYPE_CELL
        try:
            text = xlrd.formula.decompile_formula(
                self._book, tokens, len(tokens), kind, row, column
            )
        except Exception:  # xlrd knows only the commoner functions
            text = None
        return Cell(Formula(f"={text or '?'}"))

    def _cell(self, source: Any, row: int, column: int) -> Cell:
        kind, value = source.cell_type(row, column), source.cell_value(row, column)
        style = self._styles.get(source.cell_xf_index(row, column), Style())
        if kind == xlrd.XL_CELL_BOOLEAN:
            return Cell(bool(value), style)
        if kind == xlrd.XL_CELL_ERROR:
            return Cell(Error(xlrd.error_text_from_code.get(value, "#N/A")), style)
        if not isinstance(value, str):
            return Cell(typed(value, style.number_format, bool(self._book.datemode)), style)
        if changes := source.rich_text_runlist_map.get((row, column)):
            return text_cell(self.runs(value, changes), style)
        return Cell(value, style)

    def runs(self, text: str, changes: list[tuple[int, int]]) -> Iterator[Run]:
        """Each change of font is at a count of UTF-16 units."""
        units = text.encode("utf-16-le", "replace")
        edges = [(0, -1), *sorted(changes), (len(units), -1)]
        for (start, font), (stop, _) in itertools.pairwise(edges):
            if piece := units[2 * start : 2 * stop]:
                yield Run(piece.decode("utf-16-le", "replace"), self._fonts.get(font))
