"""The text in an ODS cell, and what floats over it."""

from collections.abc import Iterator

from desktop.documents.formats.office.parts import Element, points, tag
from desktop.documents.formats.sheets.cell_text import runs_text
from desktop.documents.formats.sheets.cells import Budget, CheckBox, Comment, Font, Run, Sheet
from desktop.documents.formats.sheets.ods_axis import Axis
from desktop.documents.formats.sheets.ods_styles import Styles
from desktop.documents.formats.sheets.package import attributes, whole_number

_OBJECTS = {"chart": "chart", "formula": "equation"}
_BOX_INSET = 6  # points from the left of a control to the middle of its box
_BLOCKS = ("{*}p", "{*}h", "{*}list", "{*}list-item", "{*}text-box")


class Contents:
    def __init__(self, styles: Styles, manifest: Element, budget: Budget) -> None:
        self._styles, self._budget = styles, budget
        self._kinds = {
            entry.get("full-path", "").rstrip("/"): entry.get("media-type", "").rpartition(".")[2]
            for entry in map(attributes, manifest.iter("{*}file-entry"))
        }
        self._boxes: dict[str, tuple[bool, str]] = {}
        self._unplaced: list[tuple[CheckBox, float, float]] = []  # with offsets from their cells

    def add_form(self, forms: Element) -> None:
        """A control's state is kept apart from its shape, which comes later."""
        for own in map(attributes, forms.iter("{*}checkbox", "{*}radio")):
            state = own.get("current-state") or own.get("current-selected")
            self._boxes[own.get("id", "")] = state in ("checked", "true"), own.get("label", "")

    def runs(self, element: Element, font: Font) -> list[Run]:
        runs: list[Run] = []
        for at, block in enumerate(element.iterchildren(*_BLOCKS)):
            runs += [Run("\n", font)] * bool(at)
            is_line = tag(block) in ("p", "h")
            runs += self._inline(block, font) if is_line else self.runs(block, font)
        return runs

    def _inline(self, element: Element, font: Font) -> Iterator[Run]:
        yield Run(element.text or "", font)
        for child in element:
            kind = tag(child)
            if kind == "s":
                count = whole_number(attributes(child).get("c"), 1)
                self._budget.spend(characters=count - 1)
                yield Run(" " * count, font)
            elif kind in ("tab", "line-break"):
                yield Run("\t" if kind == "tab" else "\n", font)
            elif kind == "span":
                name = attributes(child).get("style-name", "")
                yield from self._inline(child, self._styles.span(name, font))
            elif kind and kind not in ("ruby-text", "annotation"):
                yield from self._inline(child, font)
            yield Run(child.tail or "", font)

    def add_floating(self, sheet: Sheet, parent: Element, place: tuple[int, int]) -> None:
        for shape in parent:
            kind = tag(shape)
            if kind in ("p", "h"):
                continue
            if kind in ("g", "a"):
                self.add_floating(sheet, shape, place)
            elif kind == "annotation":
                author = shape.findtext("{*}creator", "")
                sheet.comments.append(Comment(*place, author, self._text(shape)))
            elif kind == "control":
                self._add_control(sheet, attributes(shape), place)
            elif noun := self._unread(shape):
                sheet.unread[noun] += 1
            elif text := self._text(shape):
                sheet.text_boxes.append(text)

    def _add_control(self, sheet: Sheet, own: dict[str, str], place: tuple[int, int]) -> None:
        if state := self._boxes.get(own.get("control", "")):
            x, y, height = (points(own.get(key, "")) for key in ("x", "y", "height"))
            self._unplaced.append((CheckBox(*place, *state), x + _BOX_INSET, y + height / 2))
        else:
            sheet.unread["form control"] += 1

    def place_check_boxes(self, sheet: Sheet, rows: Axis, columns: Axis) -> None:
        for box, x, y in self._unplaced:
            row, column = rows.at(box.row, y), columns.at(box.column, x)
            sheet.check_boxes.append(box._replace(row=row, column=column))
        self._unplaced.clear()

    def _unread(self, frame: Element) -> str:
        for each in frame.iterchildren("{*}object", "{*}object-ole", "{*}plugin", "{*}image"):
            if tag(each) == "image":
                return "picture"
            path = attributes(each).get("href", "").removeprefix("./").rstrip("/")
            return _OBJECTS.get(self._kinds.get(path, ""), "embedded file")
        return ""

    def _text(self, element: Element) -> str:
        return runs_text(self.runs(element, Font()))
