"""A result table as people read it, and in the forms that spreadsheets take."""

import csv
import html
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal

from backends.common.units import count_text
from backends.protocol.messages import Cell, Column, Table
from desktop.markdown.escaping import literal_line

_DIGITS = 15  # that a spreadsheet keeps of a number
_NUMERAL = re.compile(r"-?[0-9]{1,99}(\.[0-9]{1,99})?")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]\s*\S|[\t\r]")
# A spreadsheet reads 007, 1E5, 3/4 and long codes as other numbers, but these as they are.
_NUMBER_LIKE = re.compile(r"[\s(]*[.,]?\d[\d\s.,:/eE+%)-]*")
_UNCHANGED = re.compile(r"0|[1-9]\d{0,10}|\d{4}-\d\d(-\d\d( \d\d:\d\d(:\d\d)?)?)?")
_FIRST_EXCEL_DAY = "1900-03-01"  # it miscounts the days before


def notes(text: str) -> list[str]:
    """The cautions that go with a table or a chart, which is shown in the text's place."""
    return [line for line in text.splitlines() if line.startswith("Note: ")]


def cell_at(row: Sequence[Cell], index: int) -> Cell:
    """An imported row may be short."""
    return row[index] if index < len(row) else None


def cells_of(table: Table) -> Iterator[list[Cell]]:
    return ([cell_at(row, n) for n in range(len(table.columns))] for row in table.rows)


def cell_text(cell: Cell) -> str:
    if isinstance(cell, float):  # so 0.1 + 0.2 is 0.3, and no whole digit is lost
        return f"{cell:.0f}" if 1e15 <= abs(cell) < 1e21 else f"{cell + 0:.{_DIGITS}g}"
    return "" if cell is None else str(cell)


def size_of(table: Table) -> str:
    kept = len(table.rows)
    rows = count_text(max(kept, table.total), "row")
    return f"First {kept:,} of {rows}" if table.total > kept else rows


def as_markdown(table: Table) -> str:
    lines = [
        [literal_line(column.name) for column in table.columns],
        ["--:" if column.type == "number" else "---" for column in table.columns],
        *([literal_line(cell_text(cell)) for cell in row] for row in cells_of(table)),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_html(table: Table) -> str:
    def line(tag: str, cells: Iterable[Cell]) -> str:
        texts = (html.escape(cell_text(cell)).replace("\n", "<br>") for cell in cells)
        pairs = zip(sides, texts, strict=True)
        return f"<tr>{''.join(f'<{tag} {side}>{text}</{tag}>' for side, text in pairs)}</tr>\n"

    sides = [f'align="{"right" if c.type == "number" else "left"}"' for c in table.columns]
    head = line("th", (column.name for column in table.columns))
    body = "".join(line("td", row) for row in cells_of(table))
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def for_clipboard(table: Table, with_names: bool = True) -> tuple[str, str]:
    """As text with tabs, and as HTML, in which a spreadsheet is told which cells are text."""
    rows = list(_typed(table))[not with_names :]
    texts = [[_inert(text) if is_text else text for text, is_text in row] for row in rows]
    plain = io.StringIO()
    csv.writer(plain, "excel-tab", lineterminator="\n").writerows(texts)
    cell = """<td style='mso-number-format:"\\@"' sdnum="1033;0;@">{}</td>"""
    lines = (
        "".join(
            cell.format(html.escape(_inert(text))) if is_text else f"<td>{text}</td>"
            for text, is_text in row
        )
        for row in rows
    )
    marked = "".join(f"<tr>{line}</tr>" for line in lines)
    is_alone = len(texts) == len(texts[0]) == 1
    return texts[0][0] if is_alone else plain.getvalue(), f"<table>{marked}</table>"


def as_csv(table: Table) -> bytes:
    """CSV has no types, so text that a spreadsheet would run or change gets an apostrophe."""

    def guarded(text: str) -> str:
        would_change = _NUMBER_LIKE.fullmatch(text) and not _UNCHANGED.fullmatch(text)
        # Where the separator is a semicolon, a spreadsheet starts a cell after one, in quotes too.
        return re.sub(r'(?<=;)(?=[ "]*[=+@-]\S)', "'", f"'{text}" if would_change else _inert(text))

    output = io.StringIO()
    rows = ([guarded(text) if is_text else text for text, is_text in row] for row in _typed(table))
    csv.writer(output).writerows(rows)
    return output.getvalue().encode("utf-8-sig")  # without the mark, Excel guesses a code page


def as_xlsx(table: Table) -> bytes:
    from xlsxwriter import Workbook

    output = io.BytesIO()
    with Workbook(output, {"in_memory": True}) as book:  # or it leaves drafts in a shared folder
        sheet = book.add_worksheet()
        styles = (
            {"num_format": "@"},
            {"num_format": "@", "bold": True},
            {"num_format": "yyyy-mm-dd"},
        )
        plain, heading, day = map(book.add_format, styles)
        for y, row in enumerate(_typed(table)):
            for x, (text, is_text) in enumerate(row):
                if y and table.columns[x].type == "date" and (when := _day(text)):
                    sheet.write_datetime(y, x, when, day)
                elif text.startswith("<r>") and text.endswith("</r>"):  # which it takes for XML
                    sheet.write_rich_string(y, x, text[0], plain, text[1:], plain)
                elif text and is_text:
                    sheet.write_string(y, x, text, plain if y else heading)
                elif text:
                    sheet.write_number(y, x, float(text))
        sheet.freeze_panes(1, 0)
        sheet.autofit(400)
    return output.getvalue()


def _typed(table: Table) -> Iterator[list[tuple[str, bool]]]:
    """The names and then the rows, each cell with whether a spreadsheet must hold it as text."""
    yield [(column.name, True) for column in table.columns]
    for row in cells_of(table):
        pairs = zip(row, table.columns, strict=True)
        yield [(cell_text(cell), not _is_number(cell, column)) for cell, column in pairs]


def _is_number(cell: Cell, column: Column) -> bool:
    if isinstance(cell, float):
        return math.isfinite(cell)
    if cell is None or (isinstance(cell, str) and column.type != "number"):
        return False
    return bool(_NUMERAL.fullmatch(str(cell))) and len(Decimal(cell).as_tuple().digits) <= _DIGITS


def _inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMERAL.fullmatch(text) else text


def _day(text: str) -> date | None:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return None
    return day if text == day.isoformat() and text >= _FIRST_EXCEL_DAY else None
