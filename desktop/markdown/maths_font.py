"""The typesetter's font, which has no empty box to draw for a character that it lacks."""

import unicodedata
from functools import cache
from xml.etree.ElementTree import Element

from ziafont.fonttypes import BBox
from ziafont.glyph import SimpleGlyph
from ziamath import zmath
from ziamath.mathfont import MathFont

_ASCENT, _DESCENT = 0.88, 0.12  # of an ideograph's square
_SCALE = 0.9  # at the full size, ideographs dwarf the maths font's letters


class _SquareGlyph(SimpleGlyph):  # type: ignore[misc]
    """Chinese, Japanese and Korean fill a square in any font, so the viewer's can draw them."""

    def __init__(self, character: str, font: MathFont) -> None:
        self._character = character
        self._side: int = round(font.info.layout.unitsperem * _SCALE)
        box = BBox(0, self._side, -_DESCENT * self._side, _ASCENT * self._side)
        super().__init__(0, [], box, font)

    def advance(self, nextchr: SimpleGlyph | None = None) -> int:
        return self._side

    def place(self, x: float, y: float, point_size: float) -> Element:
        font = {"font-family": "sans-serif", "font-size": f"{point_size * _SCALE:.2f}"}
        text = Element("text", font, x=f"{x:.2f}", y=f"{y:.2f}")
        text.text = self._character
        return text


class _Font(MathFont):  # type: ignore[misc]
    def glyph(self, char: str) -> SimpleGlyph:
        # The typesetter sets one letter after another, from the left.
        if self.glyphindex(char) and unicodedata.bidirectional(char) not in ("R", "AL"):
            return super().glyph(char)
        if unicodedata.east_asian_width(char) in ("W", "F") and unicodedata.category(char) != "So":
            return _SquareGlyph(char, self)
        raise LookupError(f"the maths font cannot draw {char!r}")


@cache
def install() -> None:
    zmath.loadedfonts["default"] = _Font(zmath.fontname)
