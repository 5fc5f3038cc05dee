"""What an element's tag and style do to its text: hide it, strike it, raise it or space it."""

import re
from typing import NamedTuple

from tinycss2.color3 import parse_color
from turbohtml import Element

from desktop.documents.formats import symbols
from desktop.documents.formats.web.css_cascade import Style

STRUCK, RAISED, LOWERED = "~~", "^(", "_("
WHITE = (1.0, 1.0, 1.0, 1.0)
_Colour = tuple[float, ...]
_MARKS = {"s": STRUCK, "strike": STRUCK, "del": STRUCK, "sup": RAISED, "sub": LOWERED}
_VERBATIM = {"pre", "textarea", "xmp", "listing", "plaintext"}
_PLAIN_UNLESS_STYLED = {*_MARKS, *_VERBATIM, "font", "body", "table", "tr", "td", "th", "a"}
_ROOTS = ("html", "body")
_LENGTH = re.compile(r"(-?\d*\.?\d+)([a-z%]*)")
_PIXELS = {"pt": 4 / 3, "em": 16, "rem": 16, "ex": 8, "%": 0.16, "in": 96, "cm": 38, "mm": 3.8}
_PIXELS |= {"vw": 12.8, "vh": 8}
_FAR_PX, _LEGIBLE_PX, _MOST_MARKS = 900, 1.5, 8


class Look(NamedTuple):
    """What an element passes on to those inside it."""

    marks: tuple[str, ...] = ()
    is_verbatim: bool = False
    is_link: bool = False  # to elsewhere in the same site
    is_invisible: bool = False
    is_tiny: bool = False
    ink: _Colour | None = None
    ground: _Colour | None = None  # None if it cannot be known
    symbol_font: str = ""

    @property
    def hides_text(self) -> bool:
        blends_in = self.ground and self.ink and (self.ink == self.ground or not self.ink[3])
        return self.is_invisible or self.is_tiny or bool(blends_in)


def is_removed(element: Element, style: Style) -> bool:
    """Whether it is out of sight with all that is in it."""
    is_closed = element.tag == "dialog" and element.attr("open") is None
    if is_closed or element.attr("hidden", "until-found") != "until-found":
        return True
    # A page may hide itself until its scripts have run, and a tab is one click away.
    if not style or element.tag in _ROOTS or element.attr("role") == "tabpanel":
        return False
    fades_in = "animation" in style or "transition" in style
    is_clipped = style.get("overflow") in ("hidden", "clip") and not any(
        _pixels(style.get(side)) for side in ("padding-top", "padding-bottom")
    )
    sizes = (_pixels(style.get(side)) for side in ("height", "max-height", "width", "max-width"))
    is_moved = style.get("position") in ("absolute", "fixed", "relative")
    offsets = ("text-indent", "left", "top") if is_moved else ("text-indent",)
    return (
        style.get("display") == "none"
        or (not fades_in and (_pixels(style.get("opacity")) == 0 or _is_collapsed(style)))
        or (is_clipped and not fades_in and any(size is not None and size <= 1 for size in sizes))
        or any((_pixels(style.get(side)) or 0) < -_FAR_PX for side in offsets)
    )


def _is_collapsed(style: Style) -> bool:
    return bool(
        re.fullmatch(r"rect\(([01](px)?[ ,]*){4}\)", style.get("clip", ""))
        or style.get("clip-path") in ("inset(50%)", "inset(100%)")
        or style.get("transform") == "scale(0)"
    )


def look_of(element: Element, style: Style, outer: Look) -> Look:
    tag = element.tag
    if not style and tag not in _PLAIN_UNLESS_STYLED:
        return outer
    marks, is_verbatim, is_link, is_invisible, is_tiny, ink, ground, font = outer
    for mark in _marks(tag, style):
        if len(marks) < _MOST_MARKS and not (mark == STRUCK and mark in marks):
            marks += (mark,)
    if spacing := style.get("white-space"):
        is_verbatim = spacing.startswith(("pre", "break-spaces"))
    if tag == "a" and (address := element.attr("href")):
        is_link, ink = ":" not in address, None
    if (visibility := style.get("visibility", "inherit")) != "inherit" and tag not in _ROOTS:
        is_invisible = visibility in ("hidden", "collapse")
    if size := style.get("font-size") or _size_in(style.get("font", "")):
        is_tiny = _is_tiny(size, is_tiny)
    if colour := style.get("color") or element.attr("color") or element.attr("text"):
        ink = ink if colour == "inherit" else _colour(colour)
    if (
        style.get("background-image", "none") != "none"
        or element.attr("background")
        or style.get("text-shadow", "none") != "none"
    ):
        ground = None
    elif ground and (colour := style.get("background") or element.attr("bgcolor")):
        behind = _colour("transparent" if colour == "none" else colour)
        ground = behind if not behind or behind[3] == 1 else None if behind[3] else ground
    if family := style.get("font-family") or element.attr("face"):
        font = symbols.family(family.partition(",")[0])
    is_verbatim |= tag in _VERBATIM
    return Look(marks, is_verbatim, is_link, is_invisible, is_tiny, ink, ground, font)


def _marks(tag: str, style: Style) -> list[str]:
    mark, decoration = _MARKS.get(tag), style.get("text-decoration")
    is_struck = mark == STRUCK if decoration is None else "line-through" in decoration
    shift = mark if mark in (RAISED, LOWERED) else _shift(tag, style)
    return [STRUCK] * is_struck + ([shift] if shift else [])


def _shift(tag: str, style: Style) -> str | None:
    if tag not in ("span", "a", "font", "small", "i", "b", "em", "strong"):
        return None
    alignment = style.get("font-variant-position") or style.get("vertical-align", "")
    if alignment in ("super", "sub"):
        return RAISED if alignment == "super" else LOWERED
    # Text that is only nudged into line keeps its size.
    size = _LENGTH.fullmatch(style.get("font-size", ""))
    if not size or size[2] not in ("%", "em") or (_pixels(size[0]) or 0) > 13.5:
        return None
    top = _pixels(style.get("top")) if style.get("position") == "relative" else None
    rise = 4 if alignment in ("top", "text-top") else _pixels(alignment) or -(top or 0)
    return RAISED if rise >= 3 else LOWERED if rise <= -3 else None


def _size_in(font: str) -> str:
    sizes = (word for word in font.partition("/")[0].split() if _LENGTH.fullmatch(word))
    return next((size for size in sizes if size == "0" or not size.isdigit()), "")


def _is_tiny(size: str, is_outer_tiny: bool) -> bool:
    is_relative = size.endswith(("em", "ex", "%", "er", "inherit")) and not size.endswith("rem")
    pixels = _pixels(size)
    return (is_relative and is_outer_tiny) or (pixels is not None and pixels < _LEGIBLE_PX)


def _pixels(length: str | None) -> float | None:
    found = _LENGTH.fullmatch(length) if length and len(length) < 30 else None
    return float(found[1]) * _PIXELS.get(found[2], 1) if found else None


def _colour(text: str) -> _Colour | None:
    colour = parse_color(text[:100])
    return tuple(colour) if isinstance(colour, tuple) else None
