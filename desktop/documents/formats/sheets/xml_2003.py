"""The cells of Excel 2003's XML, which many programs export under the name .xls."""

import datetime
import io
from collections.abc import Iterator

from desktop.documents.formats import symbols
from desktop.documents.formats.office import contrast
from desktop.documents.formats.office.number_formats import typed
from desktop.documents.formats.office.parts import Element, child, children, tag
from desktop.documents.formats.sheets.cells import (
    Area,
    Budget,
    Cell,
    Comment,
    Error,
    Font,
    Formula,
    Run,
    Script,
    Sheet,
    Style,
    Value,
    iso_moment,
    text_cell,
)
from desktop.documents.formats.sheets.package import (
    attributes,
    discard,
    is_on,
    streamed,
    whole_number,
)

_TAGS = ("Style", "Column", "Row", "Visible", "ConditionalFormatting", "Worksheet")
_SCRIPTS: dict[str, Script] = {"Superscript": "raised", "Subscript": "lowered"}
_SCRIPTS |= {"Sup": "raised", "Sub": "lowered"}  # as tags in rich text
# "Currency" is absent, since it stands for that of whoever opens the file.
_NAMED_FORMATS = {
    "Percent": "0%",
    "Euro Currency": '"€"0',
    "Yes/No": '"Yes";"Yes";"No"',
    "True/False": '"True";"True";"False"',
    "On/Off": '"On";"On";"Off"',
    **dict.fromkeys(("General Number", "Fixed", "Standard", "Scientific", "Currency"), "General"),
    **{f"{length} Date": "yyyy-mm-dd" for length in ("General", "Long", "Medium", "Short")},
    **{f"{length} Time": "h:mm:ss" for length in ("Long", "Medium", "Short")},
}
_DAY_ZERO = datetime.datetime(1899, 12, 31)  # a time of day is stored on it


def sheets(data: bytes, budget: Budget) -> Iterator[Sheet]:
    styles = {"Default": Style()}
    table = _Table(styles, budget)
    # Exports often begin with a blank line, which XML forbids.
    source = io.BytesIO(data.removeprefix(b"\xef\xbb\xbf").lstrip())
    for element in streamed(budget.name, source, *_TAGS):
        own = attributes(element)
        match tag(element):
            case "Style":
                parent = styles.get(own.get("Parent", ""), styles["Default"])
                styles[own.get("ID", "")] = _style(element, parent)
            case "Column" if tag(element.getparent()) == "Table":
                table.add_column(own)
            case "Row" if tag(element.getparent()) == "Table":
                table.add_row(element, own)
            case "Visible":
                table.sheet.is_hidden = "Hidden" in (element.text or "")
            case "ConditionalFormatting":
                table.sheet.has_known_fills = False
            case "Worksheet":
                table.sheet.name = own.get("Name", "")
                yield table.sheet
                table = _Table(styles, budget)
        discard(element)


def _style(element: Element, parent: Style) -> Style:
    code, font, _, fill = parent
    if spelled := attributes(child(element, "NumberFormat")).get("Format"):
        code = _NAMED_FORMATS.get(spelled, spelled)
    if own := attributes(child(element, "Font")):
        font = Font(
            is_on(own.get("StrikeThrough")),
            _SCRIPTS.get(own.get("VerticalAlign", ""), ""),
            symbols.family(own.get("FontName")),
            contrast.colour(own.get("Color")),
            contrast.is_tiny(whole_number(own.get("Size"))),
        )
    if own := attributes(child(element, "Interior")):
        fill = contrast.colour(own.get("Color")) if own.get("Pattern") == "Solid" else ""
    return Style(code, font, fill=fill)


class _Table:
    def __init__(self, styles: dict[str, Style], budget: Budget) -> None:
        self.sheet, self._styles, self._budget = Sheet(""), styles, budget
        self._rows = self._columns = range(0)
        self._column_styles: dict[int, str] = {}

    def add_column(self, own: dict[str, str]) -> None:
        self._columns = _next(self._columns, own, "Span")
        self.sheet.hidden_columns += [self._columns] * is_on(own.get("Hidden"))
        if name := own.get("StyleID"):
            self._budget.spend(cells=len(self._columns))
            self._column_styles |= dict.fromkeys(self._columns, name)

    def add_row(self, element: Element, own: dict[str, str]) -> None:
        self._rows, columns = _next(self._rows, own, "Span"), range(0)
        self.sheet.hidden_rows += [self._rows] * is_on(own.get("Hidden"))
        row, around = self._rows.start, own.get("StyleID")
        for each in children(element, "Cell"):
            own = attributes(each)
            columns = _next(columns, own, "MergeAcross")
            rows = range(row, row + 1 + whole_number(own.get("MergeDown")))
            if len(rows) * len(columns) > 1:
                self.sheet.merged.append(Area(rows, columns))
            name = own.get("StyleID") or around or self._column_styles.get(columns.start, "")
            style = self._styles.get(name, self._styles["Default"])
            if cell := _cell(child(each, "Data"), own.get("Formula"), style):
                self._budget.spend(cells=1)
                self.sheet.rows.setdefault(row, {})[columns.start] = cell
            for note in children(each, "Comment"):
                author, text = attributes(note).get("Author", ""), "".join(note.itertext())
                self.sheet.comments.append(Comment(row, columns.start, author, text.strip()))


def _next(last: range, own: dict[str, str], more: str) -> range:
    start = max(whole_number(own.get("Index")), last.stop + 1) - 1
    return range(start, start + 1 + whole_number(own.get(more)))


def _cell(data: Element, formula: str | None, style: Style) -> Cell | None:
    kind, text = attributes(data).get("Type"), "".join(data.itertext())
    if not text:
        return Cell(Formula(formula), style) if formula and kind != "String" else None
    try:
        value = _value(kind, text.strip(), style.number_format)
    except ValueError:
        value = None
    return text_cell(_runs(data, style.font), style) if value is None else Cell(value, style)


def _value(kind: str | None, text: str, code: str) -> Value | None:
    match kind:
        case "Number":
            return typed(float(text), code)
        case "DateTime" if text < "1901":  # a time, or a sum of times
            since = datetime.datetime.fromisoformat(text[:23]) - _DAY_ZERO
            return typed(since / datetime.timedelta(1), "h:mm:ss" if code == "General" else code)
        case "DateTime":
            return iso_moment(text)
        case "Boolean":
            return is_on(text)
        case "Error":
            return Error(text)
    return None


def _runs(element: Element, font: Font) -> Iterator[Run]:
    """Rich text is in HTML's tags."""
    yield Run(element.text or "", font)
    for each in element:
        ink = contrast.colour(attributes(each).get("Color")) or font.ink
        is_struck, script = font.is_struck or tag(each) == "S", _SCRIPTS.get(tag(each), font.script)
        yield from _runs(each, font._replace(is_struck=is_struck, script=script, ink=ink))
        yield Run(each.tail or "", font)
