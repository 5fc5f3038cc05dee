"""Word, Excel and PowerPoint files."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from desktop.documents.formats import markup, too_long
from desktop.store.attachments import LONGEST_TEXT, Reading, Section

_UNREAD_IN_WORD = {
    r"word/(header|footer)\d*\.xml": (rb"<w:t[ >]", "Its page headers and footers."),
    r"word/document\d*\.xml": (rb"<m:oMath|<c:chart|<dgm:", "Its equations, charts and diagrams."),
}
_MOST_CELLS = 5_000_000


def docx(name: str, data: bytes) -> Reading:
    import mammoth

    converted = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map="p.Title => h1:fresh\ncomment-reference => sup",
        include_embedded_style_map=False,
        external_file_access=False,
        convert_image=mammoth.images.img_element(lambda _: {}),
    )
    reading = markup.read(converted.value.replace("↑</a>", "</a>"))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for members, (sign, note) in _UNREAD_IN_WORD.items():
            names = (each for each in archive.namelist() if re.fullmatch(members, each))
            if any(re.search(sign, archive.read(each)) for each in names):
                reading.left_out.append(note)
    if "<ol>" in converted.value:
        reading.left_out.append("Word's own numbering: each list here counts from 1.")
    return reading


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


def pptx(name: str, data: bytes) -> Reading:
    from pptx import Presentation

    reading, unread = Reading(), 0
    for number, slide in enumerate(Presentation(io.BytesIO(data)).slides, 1):
        found = list(_texts(slide.shapes))
        unread += found.count(None)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        found += [f"Notes: {notes.text}"] if notes is not None and notes.text.strip() else []
        if text := "\n".join(each for each in found if each).replace("\v", "\n"):
            title = slide.shapes.title.text if slide.shapes.title is not None else ""
            section = Section(f"[Slide {number}]\n{text}\n\n", f"slide {number}", title[:200])
            reading.sections.append(section)
    reading.left_out += markup.images_note(unread)
    return reading


def _texts(shapes: Any) -> Iterator[str | None]:
    """None for an image, a chart or a diagram."""
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _texts(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text.strip()
        elif getattr(shape, "has_table", False):
            for row in shape.table.rows:
                yield " | ".join(" ".join(cell.text.split()) for cell in row.cells)
        elif not hasattr(shape, "begin_x"):  # a connecting line
            yield None
