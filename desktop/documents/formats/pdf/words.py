"""A page's words, with their places, in the order in which they were drawn.

A call to PDFium for each character is slow, so a word is measured by its ends where it can be.
"""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from pypdfium2 import raw

from desktop.documents.formats.pdf import signs
from desktop.documents.formats.pdf.geometry import UPRIGHT, Box, around, moved, placed

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# PDFium puts its own mark for the hyphen that ends a line, and leaves out the line's end.
_LINE = re.compile("[^\r\n\x02\ufffe]+[\x02\ufffe]?")
_WORD = re.compile(r"\S+")
_PLAIN = str.maketrans(
    {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\x02": "-", "\ufffe": "-"}
)
_PLAIN |= {code: "\ufffd" for code in range(32) if code not in _PLAIN and not chr(code).isspace()}
_SAMPLES = 25


@dataclass(frozen=True, slots=True)
class Style:
    size: float
    angle: int = 0  # in degrees from upright
    colour: tuple[int, ...] = (0, 0, 0)
    is_invisible: bool = False
    symbol_font: str = ""


@dataclass(slots=True, eq=False)
class Word(Box):
    """Or as much of one as has one style. In a right-to-left line, it is one glyph."""

    text: str
    baseline: float
    style: Style
    is_spaced: bool = True  # from the word before
    source: Any = None  # PDFium's text object
    start: int = 0  # PDFium's index of its first character
    is_struck: bool = False
    hyphen: Any = None  # the text object of the hyphen with which it ends its line
    is_by_space: bool = False  # for a glyph: PDFium may have moved the space to its other side


Line = list[Word]


def set_in(box: Box, text: str) -> Word:
    """A word for what is not among the page's text, such as a field's value."""
    size = min(box.height, 12)
    return Word(*box.edges, text, box.y - size / 3, Style(size))


class PageText:
    """Turns the page so that most of its text is upright, which PDFium's lines depend on."""

    def __init__(self, page: Any) -> None:
        self._page = page.get_textpage()
        if (rotation := self._rotation(page.get_rotation())) != page.get_rotation():
            self._page.close()
            page.set_rotation(rotation)
            self._page = page.get_textpage()
        self.rotation, self.upright = rotation, UPRIGHT[rotation]
        self._raw = self._page.raw
        self._styles: dict[bytes, Style] = {}
        self._fonts: dict[bytes, str] = {}
        self._rect, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._colour = [ctypes.c_uint() for _ in "rgba"]
        self._text = self._characters()

    def lines(self) -> list[Line]:
        lines = []
        for line in _LINE.finditer(self._text):
            if RIGHT_TO_LEFT.search(line[0]):
                lines.append(self._glyphs(*line.span()))
            else:
                words = _WORD.finditer(self._text, *line.span())
                lines.append([part for word in words for part in self._parts(*word.span())])
            if line[0][-1] in "\x02\ufffe" and lines[-1]:
                lines[-1][-1].hyphen = self._source(line.end() - 1)
        return list(filter(None, lines))

    def letters(self, word: Word) -> Line:
        """The word, cut into its characters if each has a place of its own."""
        if not word.source or not self._text.startswith(word.text, word.start):
            return [word]
        if len(word.text) == 1 or RIGHT_TO_LEFT.search(word.text):
            return [word]
        indices = range(word.start, word.start + len(word.text))
        return [self._word(i, i + 1, word.is_spaced and i == word.start) for i in indices]

    def is_typed_before(self, word: Word, order: dict[bytes, int]) -> bool:
        """Whether the space before it is in the file. PDFium adds one of its own at a gap, and
        for a space that is drawn by itself."""
        if word.start < 2 or raw.FPDFText_IsGenerated(self._raw, word.start - 1) == 0:
            return True
        before = self._source(word.start - 2)
        return order.get(bytes(word.source), 0) - order.get(bytes(before), 0) > 1

    def _rotation(self, shown: int) -> int:
        count, turns = self._page.count_chars(), Counter({shown: 0})
        for index in range(0, count, count // _SAMPLES + 1):
            if not raw.FPDFText_IsGenerated(self._page, index):
                raw.FPDFText_GetMatrix(self._page, index, matrix := raw.FS_MATRIX())
                turns[round(math.atan2(matrix.b, matrix.a) / math.pi * 2) % 4 * 90] += 1
        return turns.most_common(1)[0][0]

    def _characters(self) -> str:
        """One for each of PDFium's indices."""
        count = self._page.count_chars()
        text: str = self._page.get_text_range(errors="replace")
        if len(text) == count:
            return text
        codes = (raw.FPDFText_GetUnicode(self._raw, index) for index in range(count))
        return "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)

    def _parts(self, start: int, end: int) -> Line:
        first, last = self._source(start), self._source(end - 1)
        if bytes(first) == bytes(last):
            return self._unglued(self._word(start, end, True), end)
        levels = [round(self._origin(index)[1], 1) for index in range(start, end)]
        style = self._style(start, first)
        # Brackets from a font of symbols may stand around letters from another.
        if len(set(levels)) == 1 and style == self._style(end - 1, last) and not style.symbol_font:
            return [self._word(start, end, True)]

        def look(index: int) -> tuple[float, Style]:
            return levels[index - start], self._style(index, self._source(index))

        runs = (list(run) for _, run in groupby(range(start, end), look))
        return [self._word(run[0], run[-1] + 1, run[0] == start) for run in runs]

    def _unglued(self, word: Word, end: int) -> Line:
        """Some programs step from one column to the next by the spacing of characters."""
        size, count = word.style.size, end - word.start
        if word.right - word.left < (0.65 * count + 1) * size or not word.text.isascii():
            return [word]
        boxes = [self._box(index) for index in range(word.start, end)]
        gaps = [n for n, (a, b) in enumerate(pairwise(boxes), word.start + 1) if a.gap(b) > size]
        return [self._word(a, b, True) for a, b in pairwise([word.start, *gaps, end])]

    def _glyphs(self, start: int, end: int) -> Line:
        """With their spaces. The letters of a ligature share an origin."""
        drawn = (i for i in range(start, end) if self._text[i] != " " or self._box(i).width > 0)
        groups: dict[tuple[float, float, bytes], list[int]] = {}
        for index in drawn:
            groups.setdefault((*self._origin(index), bytes(self._source(index))), []).append(index)
        return [self._glyph(indices, x) for (x, _, _), indices in groups.items()]

    def _glyph(self, indices: list[int], origin: float) -> Word:
        glyph = self._word(indices[0], indices[0] + 1, False)
        glyph.is_by_space = any(" " in self._text[max(0, i - 1) : i + 2] for i in indices)
        if len(indices) > 1:
            boxes = {index: self._box(index) for index in indices}
            whole = around(boxes.values())
            glyph.left, glyph.right = whole.left, whole.right
            glyph.text = _plain("".join(self._text[index] for index in indices))
            if RIGHT_TO_LEFT.search(glyph.text):
                # Letters that the file spells out each get a part of the box, from the right.
                ordered = "".join(self._text[i] for i in sorted(boxes, key=lambda i: -boxes[i].x))
                is_one_box = len({box.edges for box in boxes.values()}) == 1
                glyph.text = signs.ligature(glyph.text) if is_one_box else _plain(ordered)
        glyph.text = signs.without_forms(glyph.text).strip() or " "
        if not unicodedata.combining(glyph.text[0]):
            glyph.left = min(origin, glyph.left)
        return glyph

    def _word(self, start: int, end: int, is_spaced: bool) -> Word:
        source = self._source(start)
        style = self._style(start, source)
        first, last = self._box(start), self._box(end - 1)
        box = Box(first.left, min(first.bottom, last.bottom), last.right, max(first.top, last.top))
        if style.angle or last.left < first.left:
            box = around([first, last])
        text = _plain(self._text[start:end])
        if style.symbol_font:
            text = signs.in_unicode(text, style.symbol_font)
        return Word(*box.edges, text, self._origin(start)[1], style, is_spaced, source, start)

    def _source(self, index: int) -> Any:
        return raw.FPDFText_GetTextObject(self._raw, index)

    def _box(self, index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self._raw, index, rect := self._rect)
        if self.upright is UPRIGHT[0]:
            return Box(rect.left, rect.bottom, rect.right, rect.top)
        return placed(self.upright, rect.left, rect.bottom, rect.right, rect.top)

    def _origin(self, index: int) -> tuple[float, float]:
        raw.FPDFText_GetCharOrigin(self._raw, index, self._x, self._y)
        return moved(self.upright, self._x.value, self._y.value)

    def _style(self, index: int, source: Any) -> Style:
        if style := self._styles.get(key := bytes(source)):
            return style
        raw.FPDFText_GetMatrix(self._raw, index, matrix := self._matrix)
        size = abs(raw.FPDFText_GetFontSize(self._raw, index)) * math.hypot(matrix.c, matrix.d)
        along, up = moved(self.upright, matrix.a, matrix.b)
        angle = round(math.degrees(math.atan2(up, along)) / 5) * 5 % 360
        box = self._box(index)
        if size < (drawn := box.width if angle % 180 else box.height) / 5:
            size = drawn  # a Type 3 font has a scale of its own
        mode = raw.FPDFTextObj_GetTextRenderMode(source)
        is_stroked = mode in (raw.FPDF_TEXTRENDERMODE_STROKE, raw.FPDF_TEXTRENDERMODE_FILL_STROKE)
        get_colour = raw.FPDFText_GetStrokeColor if is_stroked else raw.FPDFText_GetFillColor
        is_known = get_colour(self._raw, index, *self._colour)
        *colour, alpha = (part.value for part in self._colour) if is_known else (0, 0, 0, 255)
        is_invisible = mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or alpha < 5
        style = Style(round(size, 2), angle, tuple(colour), is_invisible, self._font(source))
        self._styles[key] = style
        return style

    def _font(self, source: Any) -> str:
        font = raw.FPDFTextObj_GetFont(source)
        if (key := bytes(font)) not in self._fonts:
            raw.FPDFFont_GetBaseFontName(font, name := ctypes.create_string_buffer(128), 128)
            self._fonts[key] = signs.family(name.value.decode("latin-1"))
        return self._fonts[key]


def _plain(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return text.translate(_PLAIN).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_wide(letter: str) -> bool:
    """As Chinese and Japanese are, which have no spaces."""
    return "\u2e80" <= letter < "\uac00" or "\uff00" <= letter < "\ufff0"


def words_of(lines: list[Line]) -> Iterator[Word]:
    return (word for line in lines for word in line)
