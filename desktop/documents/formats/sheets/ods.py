"""The cells of an ODS file."""

import bisect
import datetime
import itertools
import re
from collections.abc import Iterator

from desktop.documents.formats.office.parts import Element, points, tag
from desktop.documents.formats.sheets.cells import (
    Area,
    Budget,
    Cell,
    Error,
    Formula,
    Sheet,
    Style,
    Value,
    iso_moment,
    text_cell,
)
from desktop.documents.formats.sheets.ods_axis import Axis
from desktop.documents.formats.sheets.ods_styles import Styles
from desktop.documents.formats.sheets.ods_text import Contents
from desktop.documents.formats.sheets.package import (
    Package,
    attributes,
    discard,
    is_on,
    whole_number,
)

_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_TAGS = ("automatic-styles", "forms", "shapes", "table-column", "table-row", "table")


def sheets(data: bytes, budget: Budget) -> Iterator[Sheet]:
    package, styles = Package(budget.name, data), Styles()
    shared = package.xml("styles.xml")
    for listing in shared.iterfind("{*}styles"):
        styles.add(listing)
    margins = {
        attributes(each).get("name"): _margins(each) for each in shared.iter("{*}master-page")
    }
    contents = Contents(styles, package.xml("META-INF/manifest.xml"), budget)
    table = _Table(styles, contents, budget)
    for element in package.stream("content.xml", *_TAGS):
        if (
            next(element.iterancestors("{*}frame", "{*}table-cell", "{*}dde-link"), None)
            is not None
        ):
            continue  # a table in a drawing, or the cache of a link
        match tag(element):
            case "automatic-styles":
                styles.add(element)
            case "forms":
                contents.add_form(element)
            case "shapes":
                contents.add_floating(table.sheet, element, (0, 0))
            case "table-column":
                table.add_column(element)
            case "table-row":
                table.add_row(element)
            case "table":
                own = attributes(element)
                table.sheet.name = own.get("name", "")
                style = styles.inherited("table", own.get("style-name", ""))
                table.sheet.is_hidden = style.get("display") == "false"
                table.sheet.margins = margins.get(style.get("master-page-name"), [])
                table.sheet.has_known_fills = element.find("{*}conditional-formats") is None
                for rule in element.iterfind("{*}conditional-formats/*/{*}condition"):
                    applied = styles.cell(attributes(rule).get("apply-style-name", ""))
                    table.sheet.unread["conditional format"] += applied.font.is_struck
                contents.place_check_boxes(table.sheet, table.rows, table.columns)
                yield table.sheet
                table = _Table(styles, contents, budget)
        discard(element)


def _margins(page: Element) -> list[str]:
    """Without fields, and without the line that numbers the pages."""
    return [
        "".join(line.xpath("(. | .//*[local-name() = 'span'])/text()"))
        for part in page.iterchildren("{*}header", "{*}footer")
        if attributes(part).get("display") != "false"
        for line in part.iter("{*}p")
        if line.find(".//{*}page-number") is None
    ]


class _Table:
    def __init__(self, styles: Styles, contents: Contents, budget: Budget) -> None:
        self.sheet = Sheet("")
        self._styles, self._contents, self._budget = styles, contents, budget
        self.rows, self.columns = Axis(), Axis()
        self._column_styles = ["Default"]  # of each group, and of all past the last

    def add_column(self, element: Element) -> None:
        own = attributes(element)
        self._extend(self.columns, self.sheet.hidden_columns, own, "column", "width")
        self._column_styles.insert(-1, own.get("default-cell-style-name", "Default"))

    def add_row(self, element: Element) -> None:
        own = attributes(element)
        rows = self._extend(self.rows, self.sheet.hidden_rows, own, "row", "height")
        cells = dict(self._cells(element, own.get("default-cell-style-name"), rows))
        for row in rows if cells else ():
            self.sheet.rows[row] = cells

    def _extend(
        self, axis: Axis, hidden: list[range], own: dict[str, str], line: str, size: str
    ) -> range:
        count = whole_number(own.get(f"number-{line}s-repeated")) or 1
        if own.get("visibility", "visible") != "visible":
            hidden.append(axis.extend(count, 0))
            return hidden[-1]
        style = self._styles.inherited(f"table-{line}", own.get("style-name", ""))
        return axis.extend(count, max(points(style.get(f"{line}-{size}", "")), 0))

    def _cells(
        self, row: Element, row_style: str | None, rows: range
    ) -> Iterator[tuple[int, Cell]]:
        stop = 0
        for element in row.iterchildren("{*}table-cell", "{*}covered-table-cell"):
            own, start = attributes(element), stop
            stop += whole_number(own.get("number-columns-repeated")) or 1
            height = whole_number(own.get("number-rows-spanned")) or 1
            width = whole_number(own.get("number-columns-spanned")) or 1
            if height * width > 1:
                area = Area(range(rows.start, rows.start + height), range(start, start + width))
                self.sheet.merged.append(area)
            self._contents.add_floating(self.sheet, element, (rows.start, start))
            if not (len(element) or "value-type" in own or "formula" in own):
                continue
            # Repeated cells with no style of their own take each column's.
            at = start
            while at < stop:
                group = bisect.bisect(self.columns.starts, at)
                end = min([stop, *self.columns.starts[group : group + 1]])
                name = own.get("style-name") or row_style or self._column_styles[group - 1]
                cell = self._cell(element, own, self._styles.cell(name))
                if cell.value == "":
                    break
                self._budget.spend(cells=(end - at) * len(rows))
                yield from zip(range(at, end), itertools.repeat(cell))
                at = end

    def _cell(self, element: Element, own: dict[str, str], style: Style) -> Cell:
        try:
            value = _value(own)
        except (KeyError, ValueError, OverflowError):
            value = None  # so its text stands
        if value is not None:
            if "currency" in own and '"' not in style.number_format:
                style = style._replace(number_format=f'0" {own["currency"]}"')
            elif own["value-type"] == "percentage" and "%" not in style.number_format:
                style = style._replace(number_format="0%")
            return Cell(value, style)
        cell = text_cell(self._contents.runs(element, style.font), style)
        if own.get("value-type") == "error":
            return Cell(Error(str(cell.value)), style)
        if own.get("string-value") and not cell.runs:  # its text has the format applied already
            return Cell(own["string-value"], style)
        if "formula" in own and "value-type" not in own and element.find("{*}p") is None:
            text = re.sub(r"(?<=[\[:])\.|[\[\]]", "", own["formula"].partition("=")[2])
            return Cell(Formula(f"={text}"), style)
        return cell


def _value(own: dict[str, str]) -> Value | None:
    match own.get("value-type"):
        case "float" | "percentage" | "currency":
            return float(own["value"])
        case "boolean":
            return is_on(own["boolean-value"])
        case "date":
            return iso_moment(own["date-value"])
        case "time" if found := _DURATION.fullmatch(own["time-value"]):
            days, hours, minutes, seconds = (float(each or 0) for each in found.groups()[1:])
            span = datetime.timedelta(days, round(seconds, 3), minutes=minutes, hours=hours)
            if found[1] or span.days:
                return -span if found[1] else span
            return (datetime.datetime.min + span).time()
    return None
