"""The paragraphs and tables in one part of a Word document."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from desktop.documents.formats import symbols
from desktop.documents.formats.office import contrast, fields, omml, runs
from desktop.documents.formats.office.draft import Cell, Draft, Paragraph, flat, paragraph
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    attribute,
    child,
    children,
    chosen,
    is_on,
    tag,
    value,
    whole,
)
from desktop.documents.formats.office.runs import Look, Run
from desktop.documents.formats.word.styles import Lists, Styles, shading

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_REMOVED = ("del", "moveFrom")


class Document(Protocol):
    draft: Draft
    styles: Styles
    lists: Lists

    def referred_to(self, reference: Element) -> str:
        """A note's mark, or a comment."""

    def drawn(self, drawing: Element, story: "Story") -> tuple[str, list[Paragraph]]:
        """What stands in the line, and what follows the paragraph."""

    def imported(self, chunk: Element, story: "Story") -> list[Paragraph]:
        """A file in another format that Word shows as part of the text."""


@dataclass
class _Field:
    form: Element
    instruction: list[str] = field(default_factory=list)
    in_result: bool = False
    has_text: bool = False


class Story:
    """Word's name for one flow of text: the body, a note, a header or a text box."""

    def __init__(self, document: Document, path: str, ground: str = "") -> None:
        self.path, self._document, self._draft = path, document, document.draft
        self._fields: list[_Field] = []
        self._instructing: list[_Field] = []  # those of them whose result has not begun
        self._menu: _Field | None = None  # the table of contents that is open
        self._runs: list[Run] = []
        self._floating: list[Paragraph] = []
        self._style = ""
        self._ground = ground  # of the page, or of the cell or paragraph that is being read

    @property
    def is_cut_short(self) -> bool:
        return bool(self._instructing)

    def blocks(self, container: Element) -> list[Paragraph]:
        found = []
        for each in container:
            match tag(each):
                case "p":
                    found += self._paragraph(each)
                case "tbl":
                    found += self._flushed() + self._table(each)
                case "altChunk":
                    found += self._document.imported(each, self)
                case "AlternateContent":
                    found += self.blocks(chosen(each))
                case "oMath" | "oMathPara":
                    found += paragraph(omml.linear(each))
                case "sdt" | "sdtContent" | "customXml" | "ins" | "moveTo":
                    found += self.blocks(each)
        return found + self._flushed()

    def _flushed(
        self, label: str = "", depth: int = 0, level: int = 0, is_menu: bool = False
    ) -> list[Paragraph]:
        found = paragraph(self._draft.line(self._runs), label, depth, level, is_menu)
        found += self._floating
        self._runs, self._floating = [], []
        return found

    def _paragraph(self, element: Element) -> list[Paragraph]:
        properties, styles = child(element, "pPr"), self._document.styles
        self._style = value(properties, "pStyle")
        start, role, around = len(self._runs), styles.role(properties), self._ground
        self._ground = contrast.over(role.ground, around)
        self._inline(element)
        self._ground = around
        mark = child(properties, "rPr")
        is_drop_cap = attribute(child(properties, "framePr"), "dropCap") in ("drop", "margin")
        if is_drop_cap:  # lowered, but no subscript
            self._runs[start:] = [(text, look.level) for text, look in self._runs[start:]]
        if is_drop_cap or any(tag(each) in _REMOVED for each in mark):  # it runs on into the next
            return []
        if styles.look(mark, self._style).hidden and all(each.hidden for _, each in self._runs):
            return self._flushed()
        label, depth = self._document.lists.label(role, self._style)
        if not self._runs and child(properties, "sectPr") is not NOTHING:
            label = ""
        if role.level:  # a field that is never closed must not keep the rest from searches
            self._menu = None
        return self._flushed(label, depth, role.level, role.is_menu or self._menu is not None)

    def _table(self, table: Element) -> list[Paragraph]:
        rows, around, own = [], self._ground, child(table, "tblPr")
        # Which cells a table's style shades depends on their places, and is left in doubt.
        in_doubt = "is shaded" in self._document.styles.of(value(own, "tblStyle"))
        beneath = _ground(own, "" if in_doubt else around)
        for row in _within(table, "tr"):
            properties = child(row, "trPr")
            if child(properties, "del") is not NOTHING:
                continue
            late = whole(value(properties, "gridBefore"))
            cells = [Cell([], late)] if late > 0 else []
            for cell in _within(row, "tc"):
                layout = child(cell, "tcPr")
                merge = child(layout, "vMerge")
                is_continued = merge is not NOTHING and value(merge) != "restart"
                across = whole(value(layout, "gridSpan"), 1)
                self._ground = _ground(layout, _ground(child(row, "tblPrEx"), beneath))
                if child(layout, "cellDel") is NOTHING:
                    cells.append(Cell(self.blocks(cell), across, is_continued))
            rows.append(cells)
        self._ground = around
        return self._draft.table(rows)

    def _inline(self, container: Element) -> None:
        for each in container:
            name = tag(each)
            if name == "r":
                own = child(each, "rPr")
                self._run(each, self._document.styles.look(own, self._style, self._ground))
            elif name in ("oMath", "oMathPara"):
                self._add(omml.linear(each), runs.PLAIN)
            elif name == "AlternateContent":
                self._inline(chosen(each))
            elif name == "fldSimple" and not len(each):
                self._add(*fields.shown(attribute(each, "instr"), runs.PLAIN))
            elif name == "sdt" and (box := child(each, "sdtPr", "checkbox")) is not NOTHING:
                look = self._document.styles.look(
                    child(each, "sdtContent", "r", "rPr"), self._style
                )
                self._add(symbols.box(is_on(child(box, "checked"))), look.level)
            elif name not in _REMOVED and not name.endswith("Pr"):
                self._inline(each)  # links, simple fields, smart tags, controls and insertions

    def _run(self, run: Element, look: Look) -> None:
        for each in run:
            match name := tag(each):
                case "t" | "instrText" if self._instructing:
                    self._instructing[-1].instruction.append(each.text or "")
                case "t":
                    self._add(each.text or "", look)
                case "sym":
                    self._add(_symbol(each), look._replace(font=attribute(each, "font")))
                case "fldChar":
                    self._field(each, look)
                case "ruby":
                    base, guide = (self._apart(child(each, part)) for part in ("rubyBase", "rt"))
                    self._add(base, Look(hidden=look.hidden, guide=guide))
                case "AlternateContent":
                    self._run(chosen(each), look)
                case "commentReference":
                    self._add(self._document.referred_to(each), runs.PLAIN)
                case "footnoteReference" | "endnoteReference" if not look.hidden:
                    self._add(self._document.referred_to(each), look.level)
                case "drawing" | "pict" | "object" if look.hidden:
                    self._draft.hide("".join(map(str, each.itertext("{*}t"))))
                case "drawing" | "pict" | "object" if not self._instructing:
                    text, after = self._document.drawn(each, self)
                    self._add(text, look.level)
                    self._floating += after
                case _ if name in _CHARACTERS:
                    self._add(_CHARACTERS[name], look)

    def _apart(self, container: Element) -> str:
        story = Story(self._document, self.path)
        story._inline(container)
        return flat(story._flushed())

    def _add(self, text: str, look: Look) -> None:
        if text and not self._instructing:
            self._runs.append((text, look))
            if self._fields:
                self._fields[-1].has_text = True

    def _field(self, mark: Element, look: Look) -> None:
        step = attribute(mark, "fldCharType")
        if step == "begin":
            self._fields.append(_Field(child(mark, "ffData")))
            self._instructing.append(self._fields[-1])
        elif self._fields:
            current = self._fields[-1]
            if not current.in_result:
                current.in_result = True
                if fields.kind("".join(current.instruction)) in ("TOC", "INDEX"):
                    self._menu = current
                self._instructing.pop()
            if step == "end":
                if self._fields.pop() is self._menu:
                    self._menu = None
                if not current.has_text:
                    self._add(_answer(current.form), look.level)
                    self._add(*fields.shown("".join(current.instruction), look))


def _ground(properties: Element, behind: str) -> str:
    return contrast.over(shading(child(properties, "shd")), behind)


def _within(container: Element, name: str) -> Iterator[Element]:
    """Rows and cells can be wrapped in content controls."""
    for each in container:
        if tag(each) == name:
            yield each
        elif tag(each) in ("sdt", "sdtContent", "customXml", "ins"):
            yield from _within(each, name)


def _symbol(element: Element) -> str:
    try:
        return runs.character(int(attribute(element, "char"), 16))
    except ValueError:
        return ""


def _answer(form: Element) -> str:
    """Of a check box or a drop-down in an old-style form."""
    if (box := child(form, "checkBox")) is not NOTHING:
        state = child(box, "checked")
        return symbols.box(is_on(child(box, "default") if state is NOTHING else state))
    menu = child(form, "ddList")
    entries = dict(enumerate(map(value, children(menu, "listEntry"))))
    return entries.get(whole(value(menu, "result") or value(menu, "default")), "")
