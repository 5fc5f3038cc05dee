"""Text that is in the file but cannot be seen: tiny, or in the colour of what lies behind it.

A colour is six hex digits, or empty where it cannot be known. Text in doubt counts as visible.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

WHITE = "FFFFFF"
CLEAR = "clear"  # a fill that is switched off, unlike one that is not mentioned
_TINY = 2  # points
_ALIKE = 8  # of 255, in each channel
_MOST_SHAPES = 200  # as each text is compared with each shape


def colour(text: str | None) -> str:
    """From RRGGBB, #RRGGBB or Excel's AARRGGBB."""
    found = re.fullmatch(r"(?:#|[0-9A-F]{2})?([0-9A-F]{6})", text.upper()) if text else None
    return found[1] if found else ""


def over(fill: str | None, behind: str) -> str:
    """Programs differ on whether a fill that is switched off shows the colour around it."""
    if fill == CLEAR:
        return WHITE * (behind == WHITE)
    return behind if fill is None else fill


def blends_in(ink: str, ground: str) -> bool:
    if not (ink and ground):
        return False
    channels = zip(bytes.fromhex(ink), bytes.fromhex(ground), strict=True)
    return all(abs(a - b) <= _ALIKE for a, b in channels)


def is_tiny(points: float) -> bool:
    return 0 < points <= _TINY


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def touches(self, other: "Box") -> bool:
        is_level = self.y <= other.y + other.height and other.y <= self.y + self.height
        return is_level and self.x <= other.x + other.width and other.x <= self.x + self.width


class Backdrop:
    """A slide's colour, and the places of the pictures and filled shapes that cover it."""

    def __init__(self, ground: str, painted: Iterable[Box | None]) -> None:
        shapes = list(islice(painted, _MOST_SHAPES + 1))
        self._painted = [each for each in shapes if each]
        is_known = len(self._painted) == len(shapes) <= _MOST_SHAPES
        self._ground = ground if is_known else ""

    def under(self, box: Box | None) -> str:
        if not self._ground or any(not box or box.touches(each) for each in self._painted):
            return ""
        return self._ground
