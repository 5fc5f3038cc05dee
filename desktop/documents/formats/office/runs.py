"""Runs of text, and the marks that say how they look."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from desktop.documents.formats.office import contrast
from desktop.documents.formats.symbols import BOXES, in_unicode

_LONGEST_NUDGED = 4


class Look(NamedTuple):
    struck: bool = False
    hidden: bool = False
    shift: int = 0  # above zero for a superscript, and below for a subscript
    nudge: int = 0  # half-points by which the baseline is moved
    font: str = ""
    guide: str = ""  # ruby: how it is pronounced
    ink: str = ""
    ground: str = ""
    is_tiny: bool = False

    @property
    def is_faint(self) -> bool:
        """Unlike hidden text, it takes up room, and leaves a picture in its run visible."""
        return self.is_tiny or contrast.blends_in(self.ink, self.ground)

    @property
    def level(self) -> "Look":
        """For a mark of our own that stands in such a run."""
        return Look(self.struck, self.hidden)


Run = tuple[str, Look]
PLAIN = Look()

_SPELLED = str.maketrans(BOXES | {"\xad": "", "\r": "", "\v": "\n", "\u2028": "\n", "\0": ""})


def character(code: int) -> str:
    return chr(code) if 0 < code < 0xD800 or 0xE000 <= code < 0x110000 else ""


def bullet(sign: str, font: str) -> str:
    """A box in a bullet's place makes a check list, but for the shadowed ones of Office's menu."""
    shown = _shown(sign.strip(), font)
    is_ornament = sign.strip() in ("q", "\uf071")
    return shown if shown in BOXES.values() and not is_ornament else "-"


def line(runs: Iterable[Run]) -> str:
    """Programs split runs anywhere, so those that look alike share one pair of marks."""
    pieces = []
    present = ((text, look) for text, look in runs if text and not look.hidden)
    visible = _guided(
        (" ", PLAIN) if look.is_faint and text.strip() else (text, look) for text, look in present
    )
    for is_struck, alike in groupby(visible, lambda run: run[1].struck):
        text = "".join(
            _shifted("".join(_shown(text, look.font) for text, look in level), *height)
            for height, level in groupby(alike, lambda run: (run[1].shift, run[1].nudge))
        )
        pieces.append(_between("~~", text, "~~") if is_struck else text)
    return "".join(pieces)


def _guided(runs: Iterable[Run]) -> Iterator[Run]:
    """A word with a guide over each character stays whole, so that it can be found."""
    for has_guide, alike in groupby(runs, lambda run: bool(run[1].guide)):
        neighbours = list(alike)
        yield from neighbours
        if has_guide:
            yield f"({''.join(look.guide for _, look in neighbours)})", neighbours[-1][1]


def _shown(text: str, font: str) -> str:
    return in_unicode(text, font).translate(_SPELLED)


def _shifted(text: str, shift: int, nudge: int) -> str:
    # A slight nudge, or one of a whole phrase, only lines text up with what is beside it.
    if not shift and abs(nudge) >= 4 and len(text.strip()) <= _LONGEST_NUDGED:
        shift = nudge
    return _between("^(" if shift > 0 else "_(", text, ")") if shift else text


def _between(before: str, text: str, after: str) -> str:
    if not (core := text.strip()):
        return text
    start = len(text) - len(text.lstrip())
    return text[:start] + before + core + after + text[start + len(core) :]
