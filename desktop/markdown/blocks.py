"""Markdown as a flat run of small blocks, so that showing or growing a text never costs its length.

A list item is a block, and long code, tables and paragraphs are cut into several.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from markdown_it.token import Token

from desktop.markdown import definitions, display_maths, parser
from desktop.markdown.direction import is_right_to_left

CODE_LINES, TABLE_ROWS, PARAGRAPH_CHARACTERS = 24, 4, 1200
_BULLETS = "•◦▪"
_BRACKETS = (("[", "]"), ("\\(", "\\)"), ("\\begin{", "\\end{"))
_BREAK = re.compile(r"\n(?=\w)|[.!?] (?=[^\W\d])|[。！？]")


@dataclass(frozen=True)
class Resume:
    """How to parse again from a block: put `prefix` before the text from `offset`."""

    offset: int = 0
    prefix: str = ""
    within: bool = False  # a list, or a block that was cut
    number: int = 0  # of the list item before
    widths: tuple[int, ...] = ()  # of the table's columns
    right_to_left: bool = False  # the list is, so far


@dataclass(frozen=True)
class Block:
    content: str  # source code if `language` is set, and else HTML
    language: str | None = None
    caption: str = ""  # all that follows the fence, of which the language is the first word
    depth: int = 0  # of lists
    quotes: int = 0
    marker: str = ""
    close: bool = False  # to the block before, in the same list
    joined: bool = False  # to the block before, from which it was cut
    goes_on: bool = False  # in the next block
    right_to_left: bool = False
    resume: Resume | None = field(default=None, compare=False)


def split_blocks(text: str) -> list[Block]:
    return _Splitter(parser.normalised(text), Resume()).blocks


class GrowingMarkdown:
    """The blocks of a text that grows at its end. Only the last few are parsed again."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._text = ""

    def _is_sure(self, last: Resume) -> bool:
        """That it goes on a table or code, since whole lines of it have been seen."""
        return bool(last.prefix) and self._text.count("\n", last.offset) >= 2

    def update(self, text: str) -> list[Block]:
        # The last block may yet turn out to continue the one before it, as a list's next item does.
        index = len(self.blocks) - 2
        if self.blocks and (last := self.blocks[-1].resume) and self._is_sure(last):
            index += 1
        while index > 0 and not self.blocks[index].resume:
            index -= 1
        resume = (self.blocks[index].resume if index > 0 else None) or Resume()
        self._text = parser.normalised(text)
        tail = _Splitter(self._text, resume).blocks
        self.blocks = self.blocks[: max(0, index)] + tail
        return self.blocks


class _Splitter:
    def __init__(self, text: str, resume: Resume) -> None:
        self._source, self._resume = resume.prefix + text[resume.offset :], resume
        self._shift = resume.offset - len(resume.prefix)
        self._lines = self._source.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._links: dict[str, Any] = {}
        self.blocks: list[Block] = []
        self._numbers: list[
            int | None
        ] = []  # for each open list, its last item's; None for bullets
        self._quotes, self._marker, self._close = 0, "", False
        self._next_resume: Resume | None = None
        self._within, self._list_flips = resume.within, resume.right_to_left
        tokens = iter(parser.block_tokens(self._source, self._links))
        for token in tokens:
            if token.level == 0 and token.map:
                self._next_resume = Resume(self._offset(token.map[0]))
            self._take(token, tokens)
        if (line := self._links.get(display_maths.UNDECIDED)) is not None:
            self._unsettle(self._offset(line))
        if self.blocks and resume.offset:
            self.blocks[0] = replace(self.blocks[0], resume=resume)

    def _offset(self, line: int) -> int:
        return self._starts[line] + self._shift

    def _unsettle(self, offset: int) -> None:
        """What follows an open formula may yet turn out to be inside it."""
        for index, block in enumerate(self.blocks):
            if block.resume and block.resume.offset > offset:
                self.blocks[index] = replace(block, resume=None)

    def _take(self, token: Token, rest: Iterator[Token]) -> None:
        match token.type:
            case "bullet_list_open" | "ordered_list_open":
                self._flush_marker()
                first = (
                    self._resume.number if self._within else int(token.attrs.get("start", 1)) - 1
                )
                self._numbers.append(first if token.tag == "ol" else None)
                self._close, self._within = self._within or len(self._numbers) > 1, False
            case "bullet_list_close" | "ordered_list_close":
                self._numbers.pop()
                self._list_flips = self._list_flips and bool(self._numbers)
                self._close = False
            case "list_item_open":
                number = self._numbers[-1]
                if token.level == 1 and token.map and self._close:
                    self._next_resume = Resume(
                        self._offset(token.map[0]), "", True, number or 0, (), self._list_flips
                    )
                self._numbers[-1] = None if number is None else number + 1
                bullet = _BULLETS[(len(self._numbers) - 1) % len(_BULLETS)]
                self._marker = bullet if number is None else f"{number + 1}."
            case "list_item_close":
                self._flush_marker()
                self._close = True
            case "blockquote_open" | "blockquote_close":
                self._quotes += token.nesting
            case "paragraph_open":
                self._paragraph(token, next(rest).content)
            case "heading_open":
                text = next(rest).content
                self._add(self._element(token.tag, text), text)
            case "fence" | "code_block":
                self._code(token)
            case "table_open":
                self._table(token, rest)
            case "formula_block":
                self._add(parser.formula_block(token, self._links), token.content)
            case "definition":
                self._add(definitions.as_html(token))
            case "hr":
                self._add("<hr />")

    def _add(self, content: str, text: str = "", **shape: Any) -> None:
        # A list keeps its side for an item that is only a name or a number, and for its code.
        flips = self._list_flips or is_right_to_left(text)
        self._list_flips = flips and bool(self._numbers)
        shape = {"right_to_left": flips, "resume": self._next_resume} | shape
        shape["joined"] = shape.get("joined") or self._within
        shape |= {"depth": len(self._numbers), "quotes": self._quotes, "marker": self._marker}
        self.blocks.append(Block(content, close=self._close, **shape))
        self._marker, self._close, self._next_resume, self._within = "", False, None, False

    def _flush_marker(self) -> None:
        if self._marker:  # an item with nothing in it, or with only another list
            self._add("<p></p>")

    def _element(self, tag: str, text: str) -> str:
        direction = ' dir="rtl"' if is_right_to_left(text) else ' align="right"' * self._list_flips
        return f"<{tag}{direction}>{parser.inline_html(text, self._links)}</{tag}>"

    def _cut_at(
        self, token: Token, offset: int, prefix: str = "", widths: tuple[int, ...] = ()
    ) -> None:
        self._next_resume = Resume(offset, prefix, True, 0, widths) if token.level == 0 else None

    def _paragraph(self, token: Token, text: str) -> None:
        if self._marker and text[:4] in parser.TASK_MARKS:
            self._marker, text = parser.TASK_MARKS[text[:4]], text[4:]
        line = (token.map or [0])[0]
        offset = self._offset(line) + len(self._lines[line]) - len(self._lines[line].lstrip())
        start = 0
        while True:
            end = _paragraph_cut(text, start)
            piece = text[start:end].strip()
            self._add(self._element("p", piece), piece, joined=start > 0, goes_on=end < len(text))
            if end == len(text):
                return
            start = end
            self._cut_at(token, offset + end)

    def _code(self, token: Token) -> None:
        lines = token.content.removesuffix("\n").split("\n")
        language, first = next(iter(token.info.split()), ""), (token.map or [0])[0]
        for at in range(0, len(lines), CODE_LINES):
            if at and token.type == "fence":
                self._cut_at(token, self._offset(first + 1 + at), self._lines[first] + "\n")
            end = at + CODE_LINES
            cuts: dict[str, Any] = {"joined": at > 0, "goes_on": end < len(lines)}
            code = "\n".join(lines[at:end])
            self._add(code, language=language, caption=token.info.strip(), **cuts)

    def _table(self, token: Token, rest: Iterator[Token]) -> None:
        rows: list[list[str]] = []
        sides = []
        for each in rest:
            if each.type == "table_close":
                break
            if each.type == "tr_open":
                rows.append([])
            elif each.type == "th_open":
                sides.append(str(each.attrs.get("style", "left")).rpartition(":")[2])
            elif each.type == "inline":
                rows[-1].append(each.content)
        header, body, first = rows[0], rows[1:], (token.map or [0])[0]
        widths = self._resume.widths if self._within else _column_widths(rows[: 1 + TABLE_ROWS])

        flips = is_right_to_left(" ".join(header))

        def cell(tag: str, text: str, side: str, width: int) -> str:
            # Qt drops a table's borders when a cell has a style, so these are the old attributes.
            side = "right" if flips and side != "center" else side
            shape = f'align="{side}" width="{width}%"' + ' class="flipped"' * flips
            shape += ' dir="rtl"' * is_right_to_left(text)
            return f"<{tag} {shape}>{parser.inline_html(text, self._links)}</{tag}>"

        def row(tag: str, texts: list[str]) -> str:
            cells = [cell(tag, *each) for each in zip(texts, sides, widths, strict=True)]
            # Qt lays out every table from the left.
            return f"<tr>{''.join(reversed(cells) if flips else cells)}</tr>"

        for at in range(0, max(1, len(body)), TABLE_ROWS):
            if at:
                prefix = "\n".join(self._lines[first : first + 2]) + "\n"
                self._cut_at(token, self._offset(first + 2 + at), prefix, widths)
            top = "" if at or self._within else row("th", header)
            cells = "".join(row("td", each) for each in body[at : at + TABLE_ROWS])
            shape = 'width="100%" cellspacing="0"' + ' align="right"' * flips
            table = f"<table {shape}>{top}{cells}</table>"
            self._add(table, " ".join(header), joined=at > 0, goes_on=at + TABLE_ROWS < len(body))


def _column_widths(rows: list[list[str]]) -> tuple[int, ...]:
    """Percentages, fixed by the first rows so that the table's blocks line up."""
    weights = [min(60, max(map(_longest_line, column))) + 8 for column in zip(*rows, strict=True)]
    return tuple(max(1, 100 * weight // sum(weights)) for weight in weights)


def _longest_line(cell: str) -> int:
    return max(map(len, parser.LINE_BREAK.split(cell)))


def _paragraph_cut(text: str, start: int) -> int:
    """The end of a line or sentence that is outside any emphasis, code, link or formula."""
    least, most = start + PARAGRAPH_CHARACTERS, start + 2 * PARAGRAPH_CHARACTERS
    for found in _BREAK.finditer(text, least, most):
        piece = text[start : found.end()]
        paired = not any(piece.count(mark) % 2 for mark in ("**", "*", "~~", "`", "$$", "$"))
        if paired and all(piece.count(left) == piece.count(right) for left, right in _BRACKETS):
            return found.end()
    if len(text) <= most:
        return len(text)
    spaces = [found.end() for found in re.finditer(r" (?=[^\W\d])", text[least:most])]
    return least + spaces[-1] if spaces else most
