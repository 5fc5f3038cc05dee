"""The cells of an XLSX file, transitional or strict. What is not understood is passed over."""

import datetime
import re
from collections.abc import Iterator

from desktop.documents.formats.office import theme
from desktop.documents.formats.office.number_formats import typed
from desktop.documents.formats.office.parts import Element, tag
from desktop.documents.formats.sheets import xlsx_styles
from desktop.documents.formats.sheets.cells import (
    Budget,
    Cell,
    Error,
    Formula,
    Run,
    Sheet,
    Style,
    Value,
    area_at,
    column_letters,
    column_number,
    iso_moment,
    text_cell,
)
from desktop.documents.formats.sheets.margins import margin_texts
from desktop.documents.formats.sheets.package import (
    Package,
    attributes,
    discard,
    is_on,
    whole_number,
)
from desktop.documents.formats.sheets.xlsx_drawings import add_floating

_PLAIN = Style()
_TAGS = ("row", "col", "mergeCell", "cfRule", "headerFooter", "control")
_REFERENCE = re.compile(r""""[^"]*"|'[^']*'|(?<![\w.])(\$?)([A-Z]{1,3})(\$?)(\d{1,7})(?![\w(!])""")


def sheets(data: bytes, budget: Budget) -> Iterator[Sheet]:
    book = _Workbook(Package(budget.name, data))
    seen: set[str] = set()  # so that a part is read once, however many sheets name it
    for entry in map(attributes, book.root.iterfind("{*}sheets/{*}sheet")):
        name = xlsx_styles.unescaped(entry.get("name", ""))
        sheet = Sheet(name, entry.get("state", "").lower() in ("hidden", "veryhidden"))
        _, path = book.parts.get(entry.get("id", ""), ("", ""))
        if path in book.package and path not in seen:
            (worksheet := _Worksheet(book, sheet, budget)).read(path)
            parts = {
                n: each for n, each in book.package.relations(path).items() if each[1] not in seen
            }
            add_floating(sheet, book.package, parts, worksheet.controls, book.people)
            seen.update([path], (each for _, each in parts.values()))
        elif entry.get("id"):
            sheet.unread["missing part"] += 1
        yield sheet


class _Workbook:
    """What all its sheets share."""

    def __init__(self, package: Package) -> None:
        self.package = package
        main = package.related("", "officeDocument") or "xl/workbook.xml"
        self.root, self.parts = package.xml(main, is_needed=True), package.relations(main)
        paths = dict(self.parts.values())
        self.is_1904 = self._setting("workbookPr", "date1904")
        self.recalculates = self._setting("calcPr", "fullCalcOnLoad")
        self.has_pictures_in_cells = "richValueRel" in paths or "rdRichValueWebImage" in paths
        styles = package.xml(paths.get("styles", "xl/styles.xml"))
        self.colours = xlsx_styles.palette(
            styles, theme.scheme(package.xml(paths.get("theme", "")))
        )
        self.styles = xlsx_styles.cell_styles(styles, self.colours)
        self.telling_styles = xlsx_styles.telling_conditional_styles(styles)
        people = package.xml(paths.get("person", "")).iter("{*}person")
        self.people = {each.get("id"): each.get("displayName", "") for each in people}
        self.strings: list[str | list[Run]] = []
        if (path := paths.get("sharedStrings", "xl/sharedstrings.xml")) in package:
            for item in package.stream(path, "si"):
                runs = xlsx_styles.rich_text(item, self.colours)
                self.strings.append(runs[0].text if len(runs) == 1 and not runs[0].font else runs)
                discard(item)

    def _setting(self, name: str, key: str) -> bool:
        return any(is_on(each.get(key)) for each in self.root.iterfind(f"{{*}}{name}"))


class _Worksheet:
    def __init__(self, book: _Workbook, sheet: Sheet, budget: Budget) -> None:
        self._book, self._sheet, self._budget = book, sheet, budget
        self.controls: dict[str, str] = {}
        self._row = self._column = -1
        self._shared: dict[str, tuple[int, int, str]] = {}  # formulas, and where each was written
        self._zeros: list[tuple[int, int, Cell]] = []
        self._has_results = not book.recalculates

    def read(self, path: str) -> None:
        sheet = self._sheet
        for element in self._book.package.stream(path, *_TAGS):
            name, parent = tag(element), element.getparent()
            if name == "row" and tag(parent) == "sheetData":
                self._add_row(element)
            elif name == "col" and _is_hidden(element, "width"):
                first, last = (whole_number(element.get(key), 1) for key in ("min", "max"))
                sheet.hidden_columns.append(range(first - 1, last))
            elif name == "mergeCell" and (area := area_at(element.get("ref", ""))):
                sheet.merged.append(area)
            elif name == "cfRule":
                sheet.has_known_fills = False
                if element.get("dxfId") in self._book.telling_styles:
                    sheet.unread["conditional format"] += 1
            elif name == "headerFooter":
                sheet.margins += (
                    text for each in element for text in margin_texts(each.text or "")
                )
            elif name == "control":
                self.controls[element.get("shapeId", "")] = attributes(element).get("id", "")
            discard(element)
        # XlsxWriter, which pandas uses, stores 0 for every formula and asks for a recalculation.
        for row, column, cell in [] if self._has_results else self._zeros:
            sheet.rows[row][column] = cell

    def _add_row(self, element: Element) -> None:
        self._row, self._column = whole_number(element.get("r"), self._row + 2) - 1, -1
        if _is_hidden(element, "ht"):
            self._sheet.hidden_rows.append(range(self._row, self._row + 1))
        cells = {}
        for each in element.iterchildren("{*}c"):
            letters = each.get("r", "").rstrip("0123456789")
            self._column = column_number(letters[:3]) if letters else self._column + 1
            if len(each) and (cell := self._cell(each)):
                cells[self._column] = cell
        if cells:
            self._budget.spend(cells=len(cells))
            self._sheet.rows.setdefault(self._row, {}).update(cells)

    def _cell(self, element: Element) -> Cell | None:
        style, kind = self._book.styles.get(element.get("s", "0"), _PLAIN), element.get("t", "n")
        stored = formula = None
        for child in element:
            if (name := tag(child)) == "v":
                stored = child.text or ""
            elif name == "f":
                formula = child
            elif name == "is" and (kind == "inlineStr" or not stored):
                return text_cell(xlsx_styles.rich_text(child, self._book.colours), style)
        if formula is not None:
            if formula.text and (number := formula.get("si")):
                self._shared[number] = self._row, self._column, formula.text
            if stored is None or (not stored and kind != "str"):
                return Cell(self._formula(formula), style)
            if not self._has_results and stored == "0":
                self._zeros.append((self._row, self._column, Cell(self._formula(formula), style)))
            elif stored:
                self._has_results = True
        if not stored:
            return None
        if kind == "s":
            if (index := whole_number(stored.strip(), -1)) not in range(len(self._book.strings)):
                self._sheet.unread["missing value"] += 1
                return None
            text = self._book.strings[index]
            return Cell(text, style) if isinstance(text, str) else text_cell(text, style)
        if stored == "#VALUE!" and element.get("vm") and self._book.has_pictures_in_cells:
            self._sheet.unread["picture"] += 1
            return None
        return Cell(self._value(kind, stored, style), style)

    def _value(self, kind: str, stored: str, style: Style) -> Value:
        try:
            if kind in ("n", ""):
                number = int(stored) if len(stored) < 300 and stored.isdecimal() else float(stored)
                return typed(number, style.number_format, self._book.is_1904)
            if kind == "d":
                is_time = stored[2:3] == ":"
                return datetime.time.fromisoformat(stored) if is_time else iso_moment(stored)
        except ValueError:
            return stored
        if kind == "b":
            return is_on(stored.strip())
        return Error(stored) if kind == "e" else xlsx_styles.unescaped(stored)

    def _formula(self, element: Element) -> Formula:
        """One that was filled down or across is stored once, so its references must be moved."""
        own = self._row, self._column, element.text or ""
        row, column, text = own if element.text else self._shared.get(element.get("si"), own)

        def moved(found: re.Match[str]) -> str:
            fixed_column, letters, fixed_row, digits = found.groups()
            if not letters:
                return found[0]
            across, down = 0 if fixed_column else self._column - column, self._row - row
            letters = column_letters(column_number(letters) + across)
            return f"{fixed_column}{letters}{fixed_row}{int(digits) + (0 if fixed_row else down)}"

        if not element.text:
            self._budget.spend(characters=len(text))
            text = _REFERENCE.sub(moved, text)
        return Formula("=" + text.removeprefix("="))


def _is_hidden(element: Element, size: str) -> bool:
    is_set = is_on(element.get("customHeight" if size == "ht" else "customWidth"))
    return is_on(element.get("hidden")) or (is_set and element.get(size) in ("0", "0.0"))
