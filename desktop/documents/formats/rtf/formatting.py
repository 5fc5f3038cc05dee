"""The formatting that RTF's control words set, until their group ends."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from desktop.documents.formats.office import contrast
from desktop.documents.formats.office.runs import PLAIN, Look
from desktop.documents.formats.rtf.groups import Group, Word

_DEEPEST_TABLE = 16  # any within it are read as its rows
_EDGES = ("outl", "shad", "embo", "impr")  # white letters show with these
WORDS = {
    *("plain", "strike", "striked", "v", "super", "sub", "nosupersub", "up", "dn", "deleted"),
    *("f", "af", "loch", "hich", "dbch", "rtlch", "ltrch", "uc"),
    *("pard", "s", "outlinelevel", "intbl", "itap", "ilvl"),
    *("cf", "fs", "cb", "chcbpat", "chshdng", "highlight", "cbpat", "shading", *_EDGES),
}


class State(NamedTuple):
    look: Look = PLAIN
    is_deleted: bool = False
    font: int | None = None
    other_font: int | None = None  # for East Asian and right-to-left text
    uses_other: bool = False
    stand_ins: int = 1  # characters that follow a \u, for readers that do not know it
    level: int = 0
    is_menu: bool = False
    tables: int = 0  # how many the paragraph is in
    depth: int = 0  # in its list
    # What is behind the text, nearest first. With None, the next shows through.
    highlight: str | None = None
    text_shading: str | None = None
    shading: str | None = None


class Styles:
    """Only paragraphs' roles come from here: a file spells out the looks that a style gives."""

    def __init__(self, root: Group) -> None:
        self._roles: dict[int | None, tuple[int, bool]] = {}
        self._colours = dict(enumerate(_colours(root.find("colortbl"))))
        for style in root.find("stylesheet").groups():
            name = b"".join(each for each in style if isinstance(each, bytes)).strip(b"; ").lower()
            numbers, level = style.numbers(), 0
            if "outlinelevel" in numbers:
                level = _level(numbers["outlinelevel"] or 0)
            elif found := re.fullmatch(rb"heading ([1-9])|title", name):
                level = int(found[1] or 1)
            if "s" in numbers:
                is_menu = re.fullmatch(rb"(toc|contents) [1-9]", name) is not None
                self._roles[numbers["s"]] = level, is_menu

    def applied(self, word: Word, state: State) -> State:
        number, is_on, look = word.number or 0, word.number != 0, state.look
        match word.name:
            case "plain":
                state = state._replace(highlight=None, text_shading=None)
                return state._replace(look=PLAIN, is_deleted=False, font=None, uses_other=False)
            case "cf":
                look = look._replace(ink=self._colours.get(number) or "")
            case "fs":
                look = look._replace(is_tiny=contrast.is_tiny(number / 2))
            case "highlight":
                return state._replace(highlight=self._colours.get(number) if number else None)
            case "cb" | "chcbpat":
                return state._replace(text_shading=self._colours.get(number, ""))
            case "cbpat":
                return state._replace(shading=self._colours.get(number, ""))
            case "shading" if number:  # a pattern
                return state._replace(shading="")
            case name if (name == "chshdng" and number) or (name in _EDGES and is_on):
                return state._replace(highlight="")
            case "strike" | "striked":
                look = look._replace(struck=is_on)
            case "v":
                look = look._replace(hidden=is_on)
            case "super" | "sub" | "nosupersub":
                look = look._replace(shift={"super": 1, "sub": -1}.get(word.name, 0) * is_on)
            case "up" | "dn":
                height = 6 if word.number is None else number
                look = look._replace(nudge=height if word.name == "up" else -height)
            case "deleted":
                return state._replace(is_deleted=is_on)
            case "f":
                return state._replace(
                    font=number, other_font=None if state.uses_other else state.other_font
                )
            case "af" if state.uses_other:
                return state._replace(other_font=number)
            case "loch" | "hich" | "dbch" | "rtlch":
                return state._replace(uses_other=word.name in ("dbch", "rtlch"))
            case "ltrch":
                return state._replace(uses_other=False, other_font=None)
            case "uc":
                return state._replace(stand_ins=max(number, 0))
            case "pard":
                return state._replace(level=0, is_menu=False, tables=0, depth=0, shading=None)
            case "s":
                level, is_menu = self._roles.get(number, (0, False))
                return state._replace(level=level, is_menu=is_menu)
            case "outlinelevel":
                return state._replace(level=_level(number))
            case "intbl":
                return state._replace(tables=max(state.tables, 1))
            case "itap":
                return state._replace(tables=min(max(number, 0), _DEEPEST_TABLE))
            case "ilvl":
                return state._replace(depth=min(max(number, 0), 9))
        return state._replace(look=look)


def _colours(table: Group) -> Iterator[str | None]:
    """None for the automatic one."""
    channels: dict[str, int] = {}
    for item in table:
        if isinstance(item, Word):
            channels[item.name] = (item.number or 0) % 256
        elif isinstance(item, bytes):
            for _ in range(item.count(b";")):
                spelled = bytes(channels.get(name, 0) for name in ("red", "green", "blue")).hex()
                yield spelled.upper() if channels else None
                channels = {}


def _level(outline: int) -> int:
    return outline + 1 if 0 <= outline < 9 else 0
