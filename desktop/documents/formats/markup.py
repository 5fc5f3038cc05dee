"""HTML as the text that a reader would see, with its headings, lists and tables."""

import re
from html.parser import HTMLParser

from backends.common.units import count_text
from desktop.documents.formats.outline import Outline
from desktop.store.attachments import Reading, Section

_HIDDEN = {"script", "style", "template", "svg", "rp"}
_LEVELS = {f"h{level}": level for level in range(1, 7)} | {"dt": 7}
_PARAGRAPHS = {"p", "pre", "table", "blockquote", "hr", "dl", "figure", "title", *_LEVELS}
_LINES = {"div", "dd", "li", "tr", "ul", "ol", "section", "article", "header", "footer", "nav"}
_LINES |= {"aside", "main", "caption", "figcaption", "summary", "option", "address", "form"}
_AROUND = {"sup": ("^(", ")"), "sub": ("_(", ")"), "s": ("~~", "~~"), "del": ("~~", "~~")}
_MENUS_SHARE = 0.6


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.sections: list[Section] = []
        self.images = 0
        self._outline, self._pieces = Outline(), list[str]()
        self._breaks = self._hidden = self._verbatim = self._cells = self._span = 0
        self._in_cell = self._is_fresh = self._in_link = False
        self._linked = 0  # characters of this section that only lead elsewhere in the same site
        self._heading: tuple[int, int] | None = None  # its level, and its first piece
        self._lists: list[int | None] = []  # the number of each one's next item

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {key: value or "" for key, value in attrs}
        self._hidden += tag in _HIDDEN
        self._verbatim += tag == "pre"
        if tag in ("tr", "table"):
            self._in_cell, self._cells = False, 0
        self._part_at(tag)
        if tag in (*_LEVELS, "title") and not (self._in_cell or self._hidden):
            self.end_section()
            level = _LEVELS.get(tag, 0)
            self._mark("#" * level + " " if 0 < level < 7 else "")
            self._heading = level, len(self._pieces)
        elif tag in ("td", "th"):
            self._end_cells(self._span if self._cells else 0)
            self._in_cell, self._cells = True, self._cells + 1
            self._span = min(_number(given.get("colspan"), 1), 100)
        elif tag in ("ul", "ol"):
            self._lists.append(_number(given.get("start"), 1) if tag == "ol" else None)
        elif tag == "li":
            number = self._lists[-1] if self._lists else None
            indent = "  " * min(len(self._lists) - 1, 20)
            self._mark(indent + ("- " if number is None else f"{number}. "))
            if number is not None:
                self._lists[-1] = number + 1
        elif tag == "a":
            self._in_link = bool(given.get("href")) and ":" not in given["href"]
        elif tag == "br":
            self._mark(" " if self._in_cell else "\n")
        elif tag == "img":
            self.images += 1
            self.handle_data(f"[Picture: {given['alt']}]" if given.get("alt") else "")
        elif tag in _AROUND:
            self.handle_data(_AROUND[tag][0])

    def handle_endtag(self, tag: str) -> None:
        self._hidden = max(0, self._hidden - (tag in _HIDDEN))
        self._verbatim = max(0, self._verbatim - (tag == "pre"))
        if tag in ("td", "th", "tr", "table"):
            self._in_cell = False
        self._is_fresh, self._in_link = False, self._in_link and tag != "a"
        self._part_at(tag)
        if tag in (*_LEVELS, "title") and self._heading:
            self._outline.enter(self._heading[0], "".join(self._pieces[self._heading[1] :]))
            self._heading = None
            if tag == "dt":  # a term stays with its meaning
                self._breaks = 0
                self._mark("\n")
        elif tag == "dl":
            self.end_section()
            self._outline.leave(_LEVELS["dt"])
        elif tag in ("ul", "ol"):
            del self._lists[-1:]
        elif tag in _AROUND:
            self.handle_data(_AROUND[tag][1])

    def handle_data(self, data: str) -> None:
        if not self._verbatim:
            data = re.sub(r"[ \t\n\f]+", " ", data)
            if self._breaks or self._is_fresh or not self._pieces or self._pieces[-1][-1:] == " ":
                data = data.lstrip(" ")
        if data and not self._hidden:
            self._mark(data)
            self._linked += len(data) * self._in_link
            self._is_fresh = False

    def _end_cells(self, count: int) -> None:
        if count and self._pieces and not self._is_fresh:
            self._pieces[-1] = self._pieces[-1].rstrip(" ")
        self._mark(" | " * count)

    def _part_at(self, tag: str) -> None:
        breaks = 2 if tag in _PARAGRAPHS else int(tag in _LINES)
        if breaks and self._in_cell:
            self.handle_data(" ")
        elif not self._is_fresh or tag in ("li", "tr"):
            self._breaks = max(self._breaks, breaks)

    def _mark(self, text: str) -> None:
        """Text after which a paragraph goes on in the same line, such as a bullet."""
        if self._breaks and self._pieces:
            self._pieces[-1] = self._pieces[-1].rstrip(" ")
            self._pieces.append("\n" * self._breaks)
        self._pieces.append(text)
        self._breaks, self._is_fresh = 0, True

    def end_section(self) -> None:
        if text := "".join(self._pieces).strip("\n").rstrip():
            is_menu = self._linked > _MENUS_SHARE * len(text) and not text.startswith("#")
            place, path = self._outline.place, self._outline.path
            self.sections.append(Section(text + "\n\n", place, path, is_menu))
        self._pieces, self._heading, self._linked = [], None, 0


def _number(text: str | None, otherwise: int) -> int:
    return int(text) if text and re.fullmatch("[0-9]{1,9}", text) else otherwise


def read(html: str) -> Reading:
    page = _Page()
    page.feed(html)
    page.close()
    page.end_section()
    return Reading(page.sections, left_out=images_note(page.images))


def images_note(count: int) -> list[str]:
    return [f"{count_text(count, 'picture')} or drawing{'s' * (count > 1)} inside it."] * bool(
        count
    )
