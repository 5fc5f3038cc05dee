"""A document while it is read: its paragraphs, tables and notes, and what is left out of it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from backends.common.units import count_text
from desktop.documents.formats import too_long
from desktop.documents.formats.office import runs
from desktop.documents.formats.office.numbering import numeral
from desktop.documents.formats.omissions import Omissions, hidden_parts
from desktop.documents.formats.outline import Outline
from desktop.store.attachments import LONGEST_TEXT, Reading, Section

WIDEST = 1024  # columns that one cell may span or repeat
_PROGRAMS = {"Excel": "Excel", "Word": "Word", "PowerPoint": "PowerPoint", "Visio": "Visio"}
_PROGRAMS |= {"AcroExch": "PDF", "Acrobat": "PDF"}


class Paragraph(NamedTuple):
    text: str
    level: int = 0  # of a heading, from 1
    is_item: bool = False
    is_menu: bool = False
    rows: tuple[list[str], ...] = ()  # if it is a table


class Cell(NamedTuple):
    paragraphs: list[Paragraph]
    across: int = 1
    is_continued: bool = False  # merged with the one above


def paragraph(
    text: str, label: str = "", depth: int = 0, level: int = 0, is_menu: bool = False
) -> list[Paragraph]:
    """None if it shows nothing. The label is an item's number or bullet."""
    if not text.strip() and label in ("", "-"):
        return []
    if label:
        text = f"{'' if level else '  ' * depth}{label} {text.strip()}"
    return [Paragraph(text.rstrip().lstrip("\n"), level, bool(label) and not level, is_menu)]


def flat(paragraphs: Iterable[Paragraph]) -> str:
    """On one line. A table's bars would be taken for those of the table around it."""
    texts = ("; ".join(map(", ".join, each.rows)) or each.text for each in paragraphs)
    return re.sub(r"[ \t\n]+", " ", " ".join(texts)).strip()


def comment(author: str, text: str) -> str:
    return f"[Comment{f' by {author[:100]}' if author else ''}: {text}]" if text else ""


class Draft:
    def __init__(self, name: str) -> None:
        self.name = name
        self.left_out: list[str] = []
        self._omissions, self._embedded = Omissions(), Counter[str]()
        self._notes: dict[bool, list[str]] = {False: [], True: []}
        self._margins: dict[str, dict[str, None]] = {"Header": {}, "Footer": {}}
        self._hidden_slides: list[str] = []
        self._written = self._repeated = 0

    def line(self, pieces: list[runs.Run]) -> str:
        self.hide("".join(text for text, look in pieces if look.hidden or look.is_faint))
        text = runs.line(pieces)
        self._written += len(text)
        if self._written > 2 * LONGEST_TEXT:  # a note's or a field's text comes by twice
            raise too_long(self.name)
        return text

    def hide(self, text: str) -> None:
        self._omissions.has_hidden_text |= bool(text.strip())

    def picture(self, description: str = "") -> str:
        """Office describes a picture by its file's path, if nobody has done better."""
        self._omissions.pictures += 1
        text = " ".join(description.split())
        return f"[Picture: {text}]" if text and not re.search(r"\.[a-zA-Z]{3,4}$", text) else ""

    def omit(self, kind: str) -> None:
        self._embedded[kind] += 1

    def embedded(self, kind: str, name: str = "") -> None:
        """By its name, or else by its program's id, such as Excel.Sheet.12."""
        if name:
            self._omissions.embedded.append(name)
        elif kind.startswith("Equation."):
            self._omissions.equations += 1
        else:
            self.omit(f"{_PROGRAMS.get(kind.partition('.')[0], '')} file".strip())

    def clip(self, name: str) -> None:
        """Office names a video or a sound for its file."""
        if re.search(r"\.[a-zA-Z]\w{2,3}$", name):
            self._omissions.embedded.append(name)
        else:
            self.omit("media clip")

    def note(self, paragraphs: list[Paragraph], is_endnote: bool = False) -> str:
        """The mark that refers to it."""
        notes = self._notes[is_endnote]
        mark = f"[^{numeral(len(notes) + 1, 'lowerRoman' if is_endnote else 'decimal')}]"
        notes.append(f"{mark}: {flat(paragraphs)}")
        return mark

    def margin(self, kind: str, paragraphs: list[Paragraph]) -> None:
        """A page header or footer. Each is given once, unless it is only the page's number."""
        if not re.fullmatch(r"\W*(\d{1,3}\W*)?", text := flat(paragraphs)):
            self._margins[kind][f"[{kind}: {text}]"] = None

    def repeat(self, characters: int) -> None:
        """Counts text that a file has once and shows often, before that fills the memory."""
        self._repeated += characters
        if self._repeated > LONGEST_TEXT:
            raise too_long(self.name)

    def table(self, cells: list[list[Cell]]) -> list[Paragraph]:
        if all(len(row) == 1 and not row[0].is_continued for row in cells):  # only a frame
            return [each for row in cells for each in row[0].paragraphs]
        rows: list[list[str]] = []
        for row in cells:
            above, texts = rows[-1] if rows else [], list[str]()
            for cell in row:
                text, across = flat(cell.paragraphs), min(max(cell.across, 1), WIDEST)
                if cell.is_continued and len(texts) < len(above):
                    text = above[len(texts)] or text
                self.repeat(3 * across + len(text) * cell.is_continued)
                texts += [text] + [""] * (across - 1)
            rows.append(texts)
        shown = tuple(row for row in rows if any(row))
        lines = (" | ".join(each.replace("|", "\\|") for each in row) for row in shown)
        return [Paragraph("\n".join(map(str.rstrip, lines)), rows=shown)] if shown else []

    def chart(self, titles: Iterable[str], values: list[list[Cell]]) -> list[Paragraph]:
        self.left_out.append("How its charts look. Their titles and values are read.")
        title = ", ".join(filter(None, titles))
        return paragraph(f"[Chart: {title}]" if title else "[Chart]") + self.table(values)

    def document(self, body: list[Paragraph]) -> Reading:
        def extra(lines: Iterable[str], place: str) -> list[Section]:
            return [Section(text + "\n\n", place)] if (text := "\n".join(lines)) else []

        sections = extra(self._margins["Header"], "the page header")
        sections += _sections(body)
        sections += extra(self._notes[False], "the footnotes")
        sections += extra(self._notes[True], "the endnotes")
        return self.reading(sections + extra(self._margins["Footer"], "the page footer"))

    def slide(
        self,
        number: int,
        title: str,
        body: list[Paragraph],
        notes: list[Paragraph],
        is_hidden: bool,
    ) -> list[Section]:
        lines = [each.text for each in body]
        lines += ["Notes: " + "\n".join(each.text for each in notes)] if notes else []
        if not lines:
            return []
        self._hidden_slides += [str(number)] * is_hidden
        text = "\n".join([f"[Slide {number}{', hidden' * is_hidden}]", *lines])
        return [Section(text + "\n\n", f"slide {number}", title[:200])]

    def reading(self, sections: list[Section]) -> Reading:
        self._omissions.embedded += [count_text(n, kind) for kind, n in self._embedded.items()]
        notes = list(dict.fromkeys(self._omissions.notes() + self.left_out))
        cautions = hidden_parts("slides", self._hidden_slides)
        return Reading(sections, left_out=notes, cautions=cautions)


def _sections(body: list[Paragraph]) -> Iterator[Section]:
    outline = Outline()
    for is_menu, alike in groupby(body, lambda each: each.is_menu):
        pieces: list[str] = []
        was_item = False
        for each in alike:
            text = each.text
            if each.level and not is_menu:
                if pieces:
                    yield Section("".join(pieces[1:]) + "\n\n", outline.place, outline.path)
                level, text, pieces = min(each.level, 6), flat([each]), []
                outline.enter(level, re.split(r" ?\[(?:\^|Comment\b)", text, maxsplit=1)[0])
                text = f"{'#' * level} {text}"
            pieces += ["\n" if is_menu or (was_item and each.is_item) else "\n\n", text]
            was_item = each.is_item
        yield Section("".join(pieces[1:]) + "\n\n", outline.place, outline.path, is_menu)
