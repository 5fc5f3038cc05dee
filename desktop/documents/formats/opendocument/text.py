"""OpenDocument's paragraphs, lists and tables."""

import re
from collections import defaultdict
from collections.abc import Iterator

from desktop.documents.formats.office.draft import (
    WIDEST,
    Cell,
    Draft,
    Paragraph,
    comment,
    flat,
    paragraph,
)
from desktop.documents.formats.office.numbering import LEVELS, Count
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    attribute,
    child,
    children,
    descendants,
    is_true,
    tag,
    whole,
)
from desktop.documents.formats.office.runs import PLAIN, Look, Run
from desktop.documents.formats.opendocument.grounds import DRAWING
from desktop.documents.formats.opendocument.objects import Objects, form_field
from desktop.documents.formats.opendocument.styles import Styles

_UNSEEN = {"tracked-changes", "forms", "notes", "number", "script", "object", "object-ole"}
_MENUS = {"table-of-content", "alphabetical-index", "illustration-index", "table-index"}
_CHARACTERS = {"tab": "\t", "line-break": "\n"}


class Text:
    def __init__(self, draft: Draft, styles: Styles, objects: Objects, root: Element) -> None:
        self._draft, self._styles, self._objects = draft, styles, objects
        self._counts = defaultdict[str, Count](Count)  # the latest list in each style
        self._lists: dict[str, Count] = {}  # by id
        self._headings = Count()
        self._comments: dict[str, str] = {}
        self._commented = {attribute(each, "name") for each in descendants(root, "annotation-end")}
        self._floating: list[Paragraph] = []

    def blocks(self, container: Element, look: Look = PLAIN) -> list[Paragraph]:
        return [found for each in container for found in self.block(each, look)]

    def block(self, element: Element, look: Look = PLAIN) -> list[Paragraph]:
        match name := tag(element):
            case "p" | "h":
                return self._paragraph(element, look)
            case "list":
                return self._list(element, look, "", None, 0)
            case "table":
                return self._table(element, look)
            case "annotation":
                author = child(element, "creator").text or ""
                return paragraph(comment(author, flat(self.blocks(element))))
            case _ if name in _MENUS:
                return [each._replace(is_menu=True) for each in self.blocks(element, look)]
            case _ if name in _UNSEEN:
                return []
        if attribute(element, "display") == "none" or is_true(element, "is-hidden"):
            look = look._replace(hidden=True)
        if name == "section":
            look = self._behind(element, look=look)
        if name == "frame" and (table := child(element, "table")) is not NOTHING:
            return self._table(
                table, look._replace(ground="")
            )  # and not the picture of it that follows
        shown = [] if look.hidden else self._objects.read(element)
        return shown + self.blocks(element, look)

    def _behind(self, *nested: Element, look: Look) -> Look:
        for each in nested:
            look = self._styles.ground(tag(each), attribute(each, "style-name"), look)
        return look

    def _paragraph(
        self, element: Element, look: Look, label: str | None = None, depth: int = 0
    ) -> list[Paragraph]:
        name = attribute(element, "style-name")
        style, look = self._styles.of("paragraph", name), self._styles.look("paragraph", name, look)
        if any(is_true(each, "is-hidden") for each in children(element, "hidden-paragraph")):
            look = look._replace(hidden=True)
        level = max(whole(style.get("default-outline-level", ""), "is-title" in style), 0)
        if tag(element) == "h":
            level = min(max(whole(attribute(element, "outline-level"), 1), 1), LEVELS)
            label = self._heading_number(element, level, style) if label is None else label
        outer, self._floating = self._floating, []
        text = self._draft.line(list(self._inline(element, look)))
        after, self._floating = self._floating, outer
        label = "" if look.hidden else label or ""
        return paragraph(text.strip(" "), label, depth, level) + after

    def _heading_number(self, heading: Element, level: int, style: dict[str, str]) -> str:
        is_numbered = style.get("list-style-name") != "" and level - 1 in self._styles.outline
        if not is_numbered or is_true(heading, "is-list-header"):
            return ""
        restarts = is_true(heading, "restart-numbering")
        start = whole(attribute(heading, "start-value"), 1) if restarts else None
        return self._headings.next(self._styles.outline, level - 1, start)

    def _inline(self, element: Element, look: Look) -> Iterator[Run]:
        yield _collapsed(element.text), look
        for each in element:
            match name := tag(each):
                case "span":
                    inner = self._styles.look("text", attribute(each, "style-name"), look)
                    yield from self._inline(each, inner)
                case "s":
                    yield " " * min(whole(attribute(each, "c"), 1), 100), look
                case "tab" | "line-break":
                    yield _CHARACTERS[name], look
                case "ruby":
                    base, guide = (
                        self._draft.line(list(self._inline(child(each, part), look)))
                        for part in ("ruby-base", "ruby-text")
                    )
                    yield base, Look(guide=guide)
                case "note" if not look.hidden:
                    is_endnote = attribute(each, "note-class") == "endnote"
                    body = self.blocks(child(each, "note-body"))
                    yield self._draft.note(body, is_endnote), look.level
                case "annotation":
                    text = "".join(f" {found.text}" for found in self.block(each))
                    if (key := attribute(each, "name")) in self._commented:
                        self._comments[key] = text  # it follows the words that it is about
                    else:
                        yield text, PLAIN
                case "annotation-end":
                    yield self._comments.pop(attribute(each, "name"), ""), PLAIN
                case "hidden-text" if is_true(each, "is-hidden"):
                    self._draft.hide(attribute(each, "string-value") or each.text or "")
                case "fieldmark" | "fieldmark-start":
                    yield form_field(each), look.level
                case _ if _is_shape(each):
                    yield self._anchored(each, look), look.level
                case "page-number" if each.text == "<number>":  # on a slide
                    pass
                case _ if name not in ("number", "script", "binary-data"):
                    # A link, which has a colour of its own, or a field.
                    yield from self._inline(each, look._replace(ink="") if name == "a" else look)
            yield _collapsed(each.tail), look

    def _anchored(self, shape: Element, look: Look) -> str:
        """An equation or a control is part of its sentence. A box of text follows it."""
        found = self.block(shape, Look(hidden=look.hidden))
        is_object = tag(shape) in ("frame", "control") and child(shape, "text-box") is NOTHING
        if is_object and len(found) == 1:
            return found[0].text
        self._floating += found
        return ""

    def _list(
        self, element: Element, look: Look, style: str, count: Count | None, depth: int
    ) -> list[Paragraph]:
        style = attribute(element, "style-name") or style
        if not style:
            first = attribute(child(element, "list-item", "p"), "style-name")
            style = self._styles.of("paragraph", first).get("list-style-name", "")
        count, found = count or self._count(element, style), []
        for item in element:
            own = attribute(item, "style-override") or style
            for at, each in enumerate(one for one in item if tag(one) != "soft-page-break"):
                if tag(each) == "list":
                    found += self._list(each, look, style, count, min(depth + 1, LEVELS - 1))
                elif tag(each) not in ("p", "h"):
                    found += self.block(each, look)
                elif tag(item) == "list-header" or (at and tag(item[0]) != "number"):
                    found += self._paragraph(each, look, "")
                else:
                    start = attribute(item, "start-value")
                    levels = self._styles.lists.get(own, {})
                    label = count.next(levels, depth, whole(start) if start else None)
                    found += self._paragraph(each, look, label, depth)
        return found

    def _count(self, element: Element, style: str) -> Count:
        count = self._lists.get(attribute(element, "continue-list"))
        if self._styles.lists.get(style) is self._styles.outline:
            count = self._headings
        elif is_true(element, "continue-numbering"):
            count = count or self._counts[style]
        self._counts[style] = count = count or Count()
        if key := attribute(element, "id"):
            self._lists[key] = count
        return count

    def _table(self, table: Element, look: Look) -> list[Paragraph]:
        rows: list[list[Cell]] = []
        merged_until: dict[int, int] = {}  # by column
        for row in _rows(table):
            cells: list[Cell] = []
            for cell in row:
                if tag(cell) == "table-cell":
                    down = whole(attribute(cell, "number-rows-spanned"), 1)
                    merged_until[len(cells)] = len(rows) + down
                    found = Cell(self.blocks(cell, self._behind(table, row, cell, look=look)))
                else:
                    found = Cell([], is_continued=merged_until.get(len(cells), 0) > len(rows))
                cells += [found] * self._repeats(cell, "columns", [found])
            rows += [cells] * self._repeats(row, "rows", cells)
        return self._draft.table(rows)

    def _repeats(self, element: Element, what: str, cells: list[Cell]) -> int:
        times = max(whole(attribute(element, f"number-{what}-repeated"), 1), 1)
        if times > 1:
            size = sum(len(each.text) for cell in cells for each in cell.paragraphs)
            times = times if size else min(times, WIDEST)
            self._draft.repeat(times * (size + len(cells)))
        return times


def _is_shape(element: Element) -> bool:
    return str(element.tag).startswith(DRAWING)


def _collapsed(text: str | None) -> str:
    return re.sub(r"[ \t\r\n]+", " ", text) if text else ""


def _rows(container: Element) -> Iterator[Element]:
    for each in container:
        if tag(each) == "table-row":
            yield each
        elif tag(each) in ("table-header-rows", "table-rows", "table-row-group"):
            yield from _rows(each)
