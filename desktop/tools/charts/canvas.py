"""Shapes and text as SVG, in the subset that QtSvg and browsers draw alike."""

import html
import re
import unicodedata
from itertools import accumulate
from typing import NamedTuple

SIZE = 12  # of text, in pixels
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_MOST_LETTERS = 400  # more never fit
# A series has a colour, and for those who cannot tell colours apart, one of each of these.
_DASHES = ("none", "7 4", "1 4", "10 4 1 4", "3 4", "14 5", "7 4 1 4 1 4", "1 8")
_HATCHES = ("", "/", "-", "\\", "/\\", "|", "-|", "-/")
_MARKERS = (
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z",
    "m-3.2-3.2h6.4v6.4h-6.4z",
    "m0-4.5l4.3 7.5h-8.6z",
    "m0-4.6l4.6 4.6l-4.6 4.6l-4.6-4.6z",
    "m0 4.5l-4.3-7.5h8.6z",
    "m-1.2-4.5h2.4v3.3h3.3v2.4h-3.3v3.3h-2.4v-3.3h-3.3v-2.4h3.3z",
    "m-4-4l8 8v-8l-8 8z",
    "m-5-1.6h10v3.2h-10z",
)
_HATCH_GAP = 7

Point = tuple[float, float]


class Palette(NamedTuple):
    background: str
    grid: str
    text: str
    muted: str
    series: tuple[str, ...]


LIGHT = Palette(
    "#ffffff", "#e5e0d8", "#23201c", "#6f685e",
    ("#c25e2b", "#2f66b8", "#2c7a4b", "#8f3a9e", "#a8780f", "#17828c", "#c23d6b", "#6f685e"),
)  # fmt: skip
DARK = Palette(
    "#242220", "#3d3934", "#ece8e1", "#a29a8e",
    ("#e98a52", "#86b1f7", "#6cc08b", "#d49be0", "#e0b04d", "#5cc6cf", "#f08bab", "#b8b1a6"),
)  # fmt: skip


def _advance(letter: str) -> float:
    """In ems, and on the wide side, since the viewer chooses the font."""
    if unicodedata.category(letter) in ("Mn", "Me", "Cf"):
        return 0
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%…—":
        return 1.02
    if letter in " .,:;'!|()-/Iijlftr":
        return 0.36
    return 0.84 if letter in "<>=+−#&~^" else 0.74 if letter.isupper() else 0.64


def width_of(text: str, size: float = SIZE) -> float:
    return size * sum(map(_advance, _one_line(text)))


def fitted(text: str, room: float, size: float = SIZE) -> str:
    """Cut in the middle, since long labels often differ only at one end."""
    if width_of(text := _one_line(text), size) <= room:
        return text
    ems = room / size - _advance("…")
    head = sum(end <= ems * 0.65 for end in accumulate(map(_advance, text)))
    tail = sum(end <= ems * 0.35 for end in accumulate(map(_advance, reversed(text))))
    return f"{text[:head].rstrip()}…{text[len(text) - tail :].lstrip()}"


def _one_line(text: str) -> str:
    if len(text) > 2 * _MOST_LETTERS:
        text = f"{text[:_MOST_LETTERS]}…{text[1 - _MOST_LETTERS :]}"
    return " ".join(_NOT_XML.sub(" ", text).split())


def escaped(text: str) -> str:
    return html.escape(_NOT_XML.sub(" ", text))


class Canvas:
    def __init__(self, palette: Palette) -> None:
        self.palette = palette
        self.shapes: list[str] = []

    def text(self, x: float, y: float, text: str, anchor: str = "start", size: int = SIZE) -> None:
        """`y` is the middle of the line. Text that is larger than usual is a title."""
        colour, weight = (self.palette.text, 700) if size > SIZE else (self.palette.muted, 400)
        self.shapes.append(
            f'<text x="{x:.1f}" y="{y + size * 0.35:.1f}" text-anchor="{anchor}" fill="{colour}" '
            f'font-size="{size}" font-weight="{weight}">{escaped(text)}</text>'
        )

    def rule(self, start: Point, end: Point, is_strong: bool = False) -> None:
        on_pixels = [(int(x) + 0.5, int(y) + 0.5) for x, y in (start, end)]
        self._stroke(_path(on_pixels), self.palette.muted if is_strong else self.palette.grid, 1)

    def line(self, series: int, points: list[Point], width: float = 2) -> None:
        style = f'stroke-dasharray="{_DASHES[series]}" stroke-linecap="round" '
        style += 'stroke-linejoin="round"'
        self._stroke(_path(points), self.palette.series[series], width, style)

    def markers(self, series: int, points: list[Point], opacity: float = 1) -> None:
        places = dict.fromkeys(f"M{x:.1f} {y:.1f}" for x, y in points)
        shapes = "".join(f'<path d="{place}{_MARKERS[series]}"/>' for place in places)
        colour = self.palette.series[series]
        self.shapes.append(f'<g fill="{colour}" fill-opacity="{opacity}">{shapes}</g>')

    def bar(self, series: int, corner: Point, opposite: Point) -> None:
        (x, right), (y, bottom) = map(sorted, zip(corner, opposite, strict=True))
        width, height = max(1, right - x), max(1, bottom - y)  # a zero is not a missing value
        self.shapes.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
            f'fill="{self.palette.series[series]}"/>'
        )
        # Plain lines, since QtSvg makes a bitmap of a pattern.
        lines = (line for mark in _HATCHES[series] for line in _hatch(mark, width, height))
        if path := "".join(_path([(x + dx, y + dy) for dx, dy in line]) for line in lines):
            self._stroke(path, self.palette.background, 1, 'stroke-opacity="0.7"')

    def _stroke(self, path: str, colour: str, width: float, style: str = "") -> None:
        self.shapes.append(
            f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}" {style}/>'
        )


def _path(points: list[Point]) -> str:
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)


def _hatch(mark: str, width: float, height: float) -> list[list[Point]]:
    if mark == "-":
        return [[(0, y), (width, y)] for y in range(3, int(height), _HATCH_GAP - 2)]
    if mark == "|":
        return [[(x, 0), (x, height)] for x in range(3, int(width), _HATCH_GAP - 2)]
    lines = []
    for reach in range(4, int(width + height), _HATCH_GAP):
        ends = max(0, reach - height), min(width, reach)
        lines.append([(x if mark == "/" else width - x, reach - x) for x in ends])
    return lines
