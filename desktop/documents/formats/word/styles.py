"""What a Word paragraph or run takes from its styles and its list."""

import re
from collections import defaultdict
from typing import NamedTuple

from desktop.documents.formats.office import contrast, runs
from desktop.documents.formats.office.numbering import LEVELS, Count, Level
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    attribute,
    child,
    children,
    descendants,
    is_on,
    tag,
    value,
    whole,
)

Properties = dict[str, str]

_LONGEST_CHAIN = 32
_TOGGLES = ("strike", "dstrike", "vanish")
# These give letters an edge or another colour, or take their size from elsewhere.
_RESHAPING = (
    "outline",
    "shadow",
    "emboss",
    "imprint",
    "textOutline",
    "textFill",
    "glow",
    "rtl",
    "cs",
)
_SHIFTS = {"superscript": 1, "subscript": -1}


def shading(element: Element) -> str | None:
    """The colour of a w:shd, if there is one."""
    if element is NOTHING:
        return None
    pattern, fill = attribute(element, "val", "clear"), attribute(element, "fill", "auto")
    if pattern == "nil" or (pattern == "clear" and fill == "auto"):
        return "" if attribute(element, "themeFill") else contrast.CLEAR
    return contrast.colour(fill) if pattern == "clear" else ""


def _of_run(element: Element) -> Properties:
    found = {}
    for each in element:
        if (name := tag(each)) in _TOGGLES:
            found[name] = "on" if is_on(each) else ""
        elif name in ("vertAlign", "position", "rStyle", "color", "sz", "highlight"):
            found[name] = attribute(each, "val")
        elif name in _RESHAPING and (len(each) or is_on(each)):
            found["is reshaped"] = "on"
        elif name == "shd" and (ground := shading(each)) is not None:
            found["run ground"] = ground
        elif name == "rFonts" and (font := attribute(each, "ascii") or attribute(each, "hAnsi")):
            found["font"] = font
    return found


def _of_paragraph(element: Element) -> Properties:
    found = {name: value(element, "numPr", name) for name in ("numId", "ilvl")}
    found["outlineLvl"] = value(element, "outlineLvl")
    found = {name: text for name, text in found.items() if text}
    if (ground := shading(child(element, "shd"))) is not None:
        found["ground"] = ground
    return found


class Role(NamedTuple):
    level: int  # of a heading
    is_menu: bool
    list_id: str
    depth: int | None
    ground: str | None


class Styles:
    def __init__(self, root: Element) -> None:
        self._base = _of_run(child(root, "docDefaults", "rPrDefault", "rPr"))
        self._own: dict[str, Properties] = {}
        self._resolved: dict[str, Properties] = {}
        self._default = ""
        for style in children(root, "style"):
            if not (key := attribute(style, "styleId")):
                continue
            own = _by_name(value(style, "name") or key) | _of_paragraph(child(style, "pPr"))
            self._own[key] = own | _of_run(child(style, "rPr")) | {"up": value(style, "basedOn")}
            if any(shading(each) != contrast.CLEAR for each in descendants(style, "shd")):
                self._own[key]["is shaded"] = "on"
            is_default = attribute(style, "default") in ("1", "true", "on")
            if is_default and attribute(style, "type", "paragraph") == "paragraph":
                self._default = key

    def of(self, key: str) -> Properties:
        if key not in self._resolved:
            found, above = Properties(), key
            for _ in range(_LONGEST_CHAIN):  # a style can be based on itself
                found = self._own.get(above, _by_name(above)) | found
                if not (above := self._own.get(above, {}).get("up", "")):
                    break
            self._resolved[key] = found
        return self._resolved[key]

    def look(self, run_properties: Element, paragraph_style: str, ground: str = "") -> runs.Look:
        direct = _of_run(run_properties)
        outer = self.of(paragraph_style or self._default)
        inner = self.of(direct.get("rStyle", ""))
        found = self._base | outer | inner
        for name in _TOGGLES:  # a character style turns its paragraph's setting over
            if name in inner:
                found[name] = "on" if inner[name] != outer.get(name, "") else ""
        found |= direct
        is_plain = "is reshaped" not in found
        if (highlight := found.get("highlight", "none")) != "none":
            found["run ground"] = contrast.WHITE * (highlight == "white")
        return runs.Look(
            bool(found.get("strike") or found.get("dstrike")),
            bool(found.get("vanish")),
            _SHIFTS.get(found.get("vertAlign", ""), 0),
            whole(found["position"]) if "position" in found else 0,
            found.get("font", ""),
            ink=contrast.colour(found.get("color")) * is_plain,
            ground=contrast.over(found.get("run ground"), ground),
            is_tiny=is_plain
            and found.get("sz", "").isdecimal()
            and contrast.is_tiny(whole(found["sz"]) / 2),
        )

    def role(self, properties: Element) -> Role:
        found = self.of(value(properties, "pStyle") or self._default) | _of_paragraph(properties)
        outline = whole(found.get("outlineLvl", ""), 9)
        depth = min(max(whole(found["ilvl"]), 0), LEVELS - 1) if "ilvl" in found else None
        level = outline + 1 if 0 <= outline < 9 else 0
        return Role(level, "toc" in found, found.get("numId", ""), depth, found.get("ground"))


def _by_name(name: str) -> Properties:
    """Built-in styles are stored under their English names, in every language."""
    if found := re.fullmatch(r"heading ?([1-9])|title", name, re.I):
        return {"outlineLvl": str(int(found[1] or 1) - 1)}
    return {"toc": "on"} if re.fullmatch(r"toc ?[1-9]", name, re.I) else {}


class _List(NamedTuple):
    family: str  # lists of one definition share their count
    levels: dict[int, Level]
    restarts: dict[int, int]
    depths: dict[str, int]  # by the style that is tied to each


class Lists:
    def __init__(self, root: Element, styles: Styles) -> None:
        self._counts = defaultdict[str, Count](Count)
        self._lists: dict[str, _List] = {}
        abstract = {
            attribute(each, "abstractNumId"): each for each in children(root, "abstractNum")
        }
        defined = {key: _definition(key, each) for key, each in abstract.items()}
        links = {key: value(each, "numStyleLink") for key, each in abstract.items()}
        numbers = {attribute(each, "numId"): each for each in children(root, "num")}
        families = {key: value(each, "abstractNumId") for key, each in numbers.items()}
        for key, family in families.items():
            if link := links.get(family):
                family = families.get(styles.of(link).get("numId", ""), family)
            if family in defined:
                self._lists[key] = _overridden(defined[family], numbers[key])

    def label(self, role: Role, style: str) -> tuple[str, int]:
        """Counts the item, and gives its number and its depth."""
        if not (found := self._lists.get(role.list_id)):
            return "", 0
        depth = found.depths.get(style, 0) if role.depth is None else role.depth
        start = found.restarts.pop(depth, None)
        return self._counts[found.family].next(found.levels, depth, start), depth


def _definition(key: str, element: Element) -> _List:
    found = {whole(attribute(each, "ilvl")): each for each in children(element, "lvl")}
    found = {depth: each for depth, each in found.items() if 0 <= depth < LEVELS}
    depths = {style: at for at, each in found.items() if (style := value(each, "pStyle"))}
    return _List(key, {depth: _level(each) for depth, each in found.items()}, {}, depths)


def _overridden(definition: _List, number: Element) -> _List:
    levels, restarts = dict(definition.levels), {}
    for override in children(number, "lvlOverride"):
        depth = whole(attribute(override, "ilvl"))
        if (level := child(override, "lvl")) is not NOTHING:
            levels[depth] = _level(level)
        if start := value(override, "startOverride"):
            restarts[depth] = whole(start)
            levels[depth] = levels.get(depth, Level())._replace(start=whole(start))
    return definition._replace(levels=levels, restarts=restarts)


def _level(element: Element) -> Level:
    formats = [attribute(each, "val") for each in descendants(element, "numFmt")]
    style, template = formats[-1] if formats else "decimal", value(element, "lvlText")
    if style == "bullet":
        font = attribute(child(element, "rPr", "rFonts"), "ascii")
        style, template = "none", runs.bullet(template, font) if template.strip() else ""
    restart = whole(value(element, "lvlRestart"), LEVELS)
    is_legal = is_on(child(element, "isLgl"))
    return Level(template, style, whole(value(element, "start")), restart, is_legal)
