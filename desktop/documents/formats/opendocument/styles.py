"""What OpenDocument text takes from its styles."""

import re

from desktop.documents.formats.office import contrast, runs
from desktop.documents.formats.office.numbering import LEVELS, Level
from desktop.documents.formats.office.parts import Element, attribute, child, points, tag, whole

_LONGEST_CHAIN = 32
_WANTED = {
    *("text-line-through-style", "text-position", "display", "font-name", "font-family"),
    *("visibility", "display-footer", "default-outline-level", "list-style-name"),
    *("parent-style-name", "color", "use-window-font-color", "font-size"),
    *("text-outline", "text-shadow", "font-relief"),
}
_NUMERALS = {
    "": "none",
    "a": "lowerLetter",
    "A": "upperLetter",
    "i": "lowerRoman",
    "I": "upperRoman",
    "а": "russianLower",
    "А": "russianUpper",
    "一": "chineseCounting",
    "0": "decimalZero",
    "①": "decimalEnclosedCircle",
    "甲": "ideographTraditional",
    "가": "ganada",
}


class Styles:
    def __init__(self, *roots: Element) -> None:
        """A later part's automatic styles take the place of an earlier one's."""
        self.lists: dict[str, dict[int, Level]] = {}
        self.outline: dict[int, Level] = {}
        self.masters: list[str] = []  # the page styles that a paragraph or a table can ask for
        self.has_shapes_behind = False
        self._own: dict[tuple[str, str], dict[str, str]] = {}
        self._resolved: dict[tuple[str, str], dict[str, str]] = {}
        groups = (child(root, name) for root in roots for name in ("styles", "automatic-styles"))
        for style in (each for group in groups for each in group):
            name = attribute(style, "name")
            if tag(style) == "style":
                self._own[attribute(style, "family"), name] = _properties(style)
                if attribute(style, "family") == "graphic":
                    placing = child(style, "graphic-properties")
                    self.has_shapes_behind |= attribute(placing, "wrap") == "run-through"
                self.masters.append(attribute(style, "master-page-name"))
            elif tag(style) == "list-style":
                self.lists[name] = _levels(style)
            elif tag(style) == "outline-style":
                self.outline = self.lists[name] = _levels(style)

    def of(self, family: str, name: str) -> dict[str, str]:
        if (family, name) not in self._resolved:
            found, above = dict[str, str](), name
            for _ in range(_LONGEST_CHAIN):  # a style can be its own parent
                own = self._own.get((family, above), {})
                found = own | found | ({"is-title": "yes"} if above == "Title" else {})
                if not (above := own.get("parent-style-name", "")):
                    break
            self._resolved[family, name] = found
        return self._resolved[family, name]

    def look(self, family: str, name: str, outer: runs.Look) -> runs.Look:
        found, look = self.of(family, name), outer
        if line := found.get("text-line-through-style"):
            look = look._replace(struck=line != "none")
        if found.get("display") == "none":
            look = look._replace(hidden=True)
        if position := found.get("text-position"):
            height = {"sup": 33, "sub": -33}.get(position[:3], whole(position))
            sign = (height > 0) - (height < 0)
            is_small = not position.endswith(" 100%")
            look = look._replace(shift=sign * is_small, nudge=int(height / 4) * (not is_small))
        if font := found.get("font-name") or found.get("font-family"):
            # A second declaration of a font has a digit added to its name.
            look = look._replace(font=re.sub(r"(?<! )\d$", "", font.strip("'\"")))
        if size := points(found.get("font-size", "")):
            look = look._replace(is_tiny=contrast.is_tiny(size))
        if "color" in found:
            look = look._replace(ink=contrast.colour(found["color"]))
        edges = (found.get(name, "none") for name in ("text-outline", "text-shadow", "font-relief"))
        if found.get("use-window-font-color") == "true" or set(edges) - {"none", "false"}:
            look = look._replace(ink="")
        behind = self.ground(family, name, look).ground
        return look._replace(ground=contrast.over(found.get("text ground"), behind))

    def ground(self, family: str, name: str, outer: runs.Look) -> runs.Look:
        """Within a cell, a section or the like, whose style gives only what is behind the text."""
        return outer._replace(
            ground=contrast.over(self.of(family, name).get("ground"), outer.ground)
        )


def ground_in(properties: Element) -> str | None:
    """None if they say nothing of it."""
    fill, plain = attribute(properties, "fill"), attribute(properties, "background-color")
    picture = child(properties, "background-image")
    if len(picture) or attribute(picture, "href") or fill not in ("", "none", "solid"):
        return ""
    if fill == "solid":
        is_opaque = attribute(properties, "opacity", "100%") == "100%"
        return contrast.colour(attribute(properties, "fill-color")) * is_opaque
    if not fill and attribute(properties, "fill-color"):  # whether it is used is inherited
        return ""
    return contrast.colour(plain) or (contrast.CLEAR if fill or plain else None)


def _properties(style: Element) -> dict[str, str]:
    holders = style, child(style, "text-properties"), child(style, "drawing-page-properties")
    pairs = ((str(key).rpartition("}")[2], str(text)) for e in holders for key, text in e.items())
    found = {name: text for name, text in pairs if name in _WANTED}
    if "color" in found:
        found.setdefault("use-window-font-color", "false")
    for each in style:
        if (ground := ground_in(each)) is not None:
            found["text ground" if tag(each) == "text-properties" else "ground"] = ground
        if fill := attribute(each, "fill"):
            found["fill"] = fill
    return found


def _levels(style: Element) -> dict[int, Level]:
    found = {whole(attribute(each, "level"), 1) - 1: each for each in style}
    return {depth: _level(each, depth) for depth, each in found.items() if 0 <= depth < LEVELS}


def _level(element: Element, depth: int) -> Level:
    if tag(element).endswith(("bullet", "image")):
        text = child(element, "text-properties")
        font = attribute(text, "font-name") or attribute(text, "font-family").strip("'")
        return Level(runs.bullet(attribute(element, "bullet-char"), font), "none")
    style = _NUMERALS.get(attribute(element, "num-format")[:1], "decimal")
    if template := attribute(element, "num-list-format"):
        template = re.sub(r"(%\d+)%", r"\1", template)
    else:
        first = max(depth + 1 - whole(attribute(element, "display-levels"), 1), 0)
        numbers = ".".join(f"%{at + 1}" for at in range(first, depth + 1) if style != "none")
        template = attribute(element, "num-prefix") + numbers + attribute(element, "num-suffix")
    start = whole(attribute(element, "start-value"), 1)
    return Level(template, style, start, is_legal=attribute(element, "is-legal") == "true")
