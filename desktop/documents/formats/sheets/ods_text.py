"""The text in an ODS cell, and what floats over it."""

from collections.abc import Iterator

from desktop.documents.formats.sheets.cell_text import box, runs_text
from desktop.documents.formats.sheets.cells import Budget, CheckBox, Comment, Font, Run, Sheet
from desktop.documents.formats.sheets.ods_styles import Styles
from desktop.documents.formats.sheets.package import Element, attributes, tag_of, whole_number

_OBJECTS = {"chart": "chart", "formula": "equation"}
_BLOCKS = ("{*}p", "{*}h", "{*}list", "{*}list-item", "{*}text-box")


class Contents:
    def __init__(self, styles: Styles, manifest: Element, budget: Budget) -> None:
        self._styles, self._budget = styles, budget
        self._kinds = {
            entry.get("full-path", "").rstrip("/"): entry.get("media-type", "").rpartition(".")[2]
            for entry in map(attributes, manifest.iter("{*}file-entry"))
        }
        self._boxes: dict[str, tuple[bool, str]] = {}

    def add_form(self, forms: Element) -> None:
        """A control's state is kept apart from its shape, which comes later."""
        for own in map(attributes, forms.iter("{*}checkbox", "{*}radio")):
            state = own.get("current-state") or own.get("current-selected")
            self._boxes[own.get("id", "")] = state in ("checked", "true"), own.get("label", "")

    def runs(self, element: Element, font: Font) -> list[Run]:
        runs: list[Run] = []
        for at, block in enumerate(element.iterchildren(*_BLOCKS)):
            runs += [Run("\n", font)] * bool(at)
            is_line = tag_of(block) in ("p", "h")
            runs += self._inline(block, font) if is_line else self.runs(block, font)
        return runs

    def _inline(self, element: Element, font: Font) -> Iterator[Run]:
        yield Run(element.text or "", font)
        for child in element:
            tag = tag_of(child)
            if tag == "s":
                count = whole_number(attributes(child).get("c"), 1)
                self._budget.spend(characters=count - 1)
                yield Run(" " * count, font)
            elif tag in ("tab", "line-break"):
                yield Run("\t" if tag == "tab" else "\n", font)
            elif tag == "span":
                name = attributes(child).get("style-name", "")
                yield from self._inline(child, self._styles.span(name, font))
            elif tag and tag not in ("ruby-text", "annotation"):
                yield from self._inline(child, font)
            yield Run(child.tail or "", font)

    def add_floating(self, sheet: Sheet, parent: Element, place: tuple[int, int] | None) -> None:
        """With no place, they are anchored to the page."""
        for shape in parent:
            tag = tag_of(shape)
            if tag in ("p", "h"):
                continue
            if tag in ("g", "a"):
                self.add_floating(sheet, shape, place)
            elif tag == "annotation" and place:
                author = shape.findtext("{*}creator", "")
                sheet.comments.append(Comment(*place, author, self._text(shape)))
            elif tag == "control":
                self._add_control(sheet, attributes(shape).get("control", ""), place)
            elif noun := self._unread(shape):
                sheet.unread[noun] += 1
            elif text := self._text(shape):
                sheet.text_boxes.append(text)

    def _add_control(self, sheet: Sheet, name: str, place: tuple[int, int] | None) -> None:
        if name not in self._boxes:
            sheet.unread["form control"] += 1
        elif place:
            sheet.check_boxes.append(CheckBox(*place, *self._boxes[name]))
        else:
            is_ticked, label = self._boxes[name]
            sheet.text_boxes.append(f"{box(is_ticked)} {label}")

    def _unread(self, frame: Element) -> str:
        for each in frame.iterchildren("{*}object", "{*}object-ole", "{*}plugin", "{*}image"):
            if tag_of(each) == "image":
                return "picture"
            path = attributes(each).get("href", "").removeprefix("./").rstrip("/")
            return _OBJECTS.get(self._kinds.get(path, ""), "embedded file")
        return ""

    def _text(self, element: Element) -> str:
        return runs_text(self.runs(element, Font()))
