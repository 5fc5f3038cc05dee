"""Spreadsheets, each sheet as CSV."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from desktop.documents.formats import too_long
from desktop.store.attachments import LONGEST_TEXT, Reading, Section

_MOST_CELLS = 5_000_000


def xlsx(name: str, data: bytes) -> Reading:
    import openpyxl

    warnings.simplefilter("ignore")
    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only, keep_links=False)
        for only in (True, False)
    )
    reading, room, cells = Reading(), LONGEST_TEXT, 0
    for sheet in values.worksheets:
        table = io.StringIO()
        for row in _rows(sheet, formulas[sheet.title]):
            csv.writer(table, lineterminator="\n").writerow(row)
            if table.tell() > room or (cells := cells + len(row)) > _MOST_CELLS:
                raise too_long(name)
        room -= table.tell()
        if text := table.getvalue().rstrip("\n"):
            label = f"[Sheet: {sheet.title}{', hidden' * (sheet.sheet_state != 'visible')}]"
            header = text.lstrip("\n")[:300].partition("\n")[0]
            reading.sections.append(Section(f"{label}\n{text}\n\n", f"sheet {sheet.title}", header))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if any(re.match("xl/(charts|media|comments)", each) for each in archive.namelist()):
            reading.left_out.append("Its charts, pictures and comments.")
    return reading


def _rows(sheet: Any, formulas: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # many programs write them wrongly
    formulas.reset_dimensions()
    was_blank = True
    for cells, written in zip(sheet.iter_rows(), formulas.iter_rows(values_only=True), strict=True):
        # A file that no spreadsheet has opened has formulas, and not yet their results.
        row = [
            _shown(cell.value, cell.number_format or "")
            if cell.value is not None or cell.data_type in ("s", "str")
            else str(getattr(formula, "text", formula) or "")
            for cell, formula in zip(cells, written, strict=True)
        ]
        while row and not row[-1]:
            row.pop()
        if row or not was_blank:
            yield row
        was_blank = not row


def _shown(value: object, number_format: str) -> str:
    """With all its digits, and with whatever part of its format changes its meaning."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    if "%" in re.sub(r'"[^"]*"|\\.', "", number_format):
        return f"{value * 100:.15g}%"
    if re.fullmatch("00+", number_format) and value == int(value):
        return f"{int(value):0{len(number_format)}}"
    currency = re.search(r"[$€£¥₹]", re.sub(r"\[\$([^-\]]*)[^\]]*\]", r"\1", number_format))
    return (currency[0] if currency else "") + (
        f"{value:.15g}" if type(value) is float else str(value)
    )
