"""Runs of text laid out in lines, paragraphs and sections, spaced as in a browser."""

import re

from desktop.documents.formats.outline import Outline
from desktop.documents.formats.web.html_look import STRUCK, Look
from desktop.store.attachments import Section

_SPACES = re.compile(r"[ \t\n\f\r]+")
_UNPRINTED = re.compile(r"[\0-\x08\x0e-\x1f\xad]")  # the last is a soft hyphen
_MENUS_SHARE, _WIDEST_GAP = 0.6, 1000


class Flow:
    def __init__(self, is_cell: bool = False) -> None:
        self.is_cell = is_cell  # then it stays on one line
        self.sections: list[Section] = []
        self.linked = 0  # characters of this section that only lead elsewhere in the same site
        self._outline, self._pieces = Outline(), list[str]()
        self._open: tuple[str, ...] = ()
        self._gap, self._breaks, self._lead = "", 0, ""
        self._heading: int | None = None  # its level
        self._starts_line, self._has_rows = True, False
        self._is_held = False  # a paragraph goes on right after its bullet or its term

    def write(self, text: str, look: Look) -> None:
        text = _UNPRINTED.sub("", text)
        if not look.is_verbatim:
            text = _SPACES.sub(" ", text)
        self.linked += len(text) * look.is_link
        words = "" if text.isspace() else text.strip(" \n\t")
        before, _, after = text.partition(words) if words else (text, "", "")
        self._space(before, look)
        if words:
            self.put(words, look.marks)
            self._space(after, look)

    def _space(self, space: str, look: Look) -> None:
        if look.is_verbatim:
            self._gap = (self._gap + space)[-_WIDEST_GAP:]
        elif space:
            self.space()

    def space(self) -> None:
        if not (self._starts_line or self._breaks or self._gap):
            self._gap = " "

    def put(self, text: str, marks: tuple[str, ...] = ()) -> None:
        """Marks open and close tightly around words, and never span lines."""
        between = ("\n" * self._breaks if self._pieces else "") + self._lead + self._gap
        if self._open or marks:
            kept = 0
            while (
                "\n" not in between and marks[kept : kept + 1] == self._open[kept : kept + 1] != ()
            ):
                kept += 1
            between = _closed(self._open[kept:]) + between + "".join(marks[kept:])
        self._pieces.append(between + text)
        self._open, self._gap, self._breaks, self._lead = marks, "", 0, ""
        self._starts_line = self._is_held = False

    def part(self, breaks: int) -> None:
        if self.is_cell:
            self.space()
        elif not self._is_held:
            self._breaks, self._gap = max(self._breaks, breaks), ""

    def new_line(self) -> None:
        if self.is_cell:
            self.space()
        elif self._breaks:
            self.part(2)
        elif not self._is_held:
            self._gap, self._starts_line = self._gap.rstrip(" ")[-2:] + "\n", True

    def lead(self, text: str) -> None:
        """Such as a bullet. It is dropped if nothing follows it."""
        self.drop_lead()
        self.part(1)
        if self.is_cell:
            self._gap, text = "", self._gap + text.lstrip()
        self._lead, self._starts_line, self._is_held = text, True, True

    def drop_lead(self) -> None:
        if self._is_held:
            self._lead, self._is_held, self._starts_line = "", False, not self._pieces

    def row(self, cells: list[str]) -> None:
        """A table within a cell takes other marks, so that the outer one keeps its columns."""
        if not cells:
            return
        if self.is_cell and self._has_rows:
            self._gap = "; "
        self.part(1)
        self.put((", " if self.is_cell else " | ").join(cells).rstrip(" "))
        self.part(1)
        self._has_rows = True

    def begin_heading(self, level: int) -> None:
        self.end_section()
        self._heading = level
        self.lead("#" * level + " " if 0 < level < 7 else "")

    def end_heading(self) -> None:
        self.drop_lead()
        if (level := self._heading) is not None and (title := self.text):
            self._outline.enter(level, title[level + 1 :] if 0 < level < 7 else title)
        self._heading = None

    def leave(self, level: int) -> None:
        self.drop_lead()
        self.end_section()
        self._outline.leave(level)

    @property
    def text(self) -> str:
        return "".join(self._pieces) + _closed(self._open)

    def end_section(self) -> None:
        if text := self.text.strip("\n").rstrip():
            is_menu = self.linked > _MENUS_SHARE * len(text) and not text.startswith("#")
            place, path = self._outline.place, self._outline.path
            self.sections.append(Section(text + "\n\n", place, path, is_menu))
        self._pieces, self._open, self._heading, self.linked = [], (), None, 0
        self._gap, self._starts_line = "", True


def _closed(marks: tuple[str, ...]) -> str:
    return "".join(mark if mark == STRUCK else ")" for mark in reversed(marks))
