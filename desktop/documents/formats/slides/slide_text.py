"""The paragraphs of one PowerPoint shape, with their bullets and numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from desktop.documents.formats.office import contrast, omml, runs, theme
from desktop.documents.formats.office.draft import Draft, Paragraph, paragraph
from desktop.documents.formats.office.numbering import numeral
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    attribute,
    child,
    children,
    chosen,
    tag,
    whole,
)

_BULLETS = ("buNone", "buChar", "buBlip", "buAutoNum")
_STYLES = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "circleN": "decimalEnclosedCircle",
}
_EDGES = ("{*}ln", "{*}effectLst", "{*}highlight", "{*}hlinkClick")  # white shows with these
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


class Paint(NamedTuple):
    colours: dict[str, str]  # the theme's
    ground: str = ""


def read(draft: Draft, body: Element, inherited: list[Element], paint: Paint) -> list[Paragraph]:
    """The inherited list styles come nearest first."""
    found: list[Paragraph] = []
    styles = [child(body, "lstStyle"), *inherited]
    counts: dict[int, tuple[tuple[str, int], int]] = {}  # by depth: a scheme, and its items so far
    for element in children(body, "p"):
        own = child(element, "pPr")
        depth = min(max(whole(attribute(own, "lvl")), 0), 8)
        levels = [child(each, f"lvl{depth + 1}pPr") for each in styles]
        defaults = [child(each, "defRPr") for each in levels]
        text = draft.line(list(_runs(element, defaults, paint)))
        if not text.strip():
            continue
        settings = [each for level in (own, *levels) for each in level]
        mark = next((each for each in settings if tag(each) in _BULLETS), NOTHING)
        previous, count = counts.get(depth, (None, 0))
        counts = {above: each for above, each in counts.items() if above < depth}
        if tag(mark) == "buAutoNum":
            scheme = attribute(mark, "type"), whole(attribute(mark, "startAt"), 1)
            count = count if scheme == previous else 0
            counts[depth], label = (scheme, count + 1), _number(scheme[0], scheme[1] + count)
        elif tag(mark) in ("buChar", "buBlip"):
            font = next((each for each in settings if tag(each) == "buFont"), NOTHING)
            label = runs.bullet(attribute(mark, "char"), attribute(font, "typeface"))
        else:
            label = ""
        found += paragraph(text.strip(), label, depth)
    return found


def _number(scheme: str, number: int) -> str:
    around = next((form for end, form in _PUNCTUATION.items() if scheme.endswith(end)), "{}.")
    return around.format(numeral(number, _STYLES.get(scheme[:7], "decimal")))


def _runs(element: Element, defaults: list[Element], paint: Paint) -> Iterator[runs.Run]:
    for each in element:
        match tag(each):
            case "r" | "fld":
                yield from _run(child(each, "t").text or "", [child(each, "rPr"), *defaults], paint)
            case "br":
                yield "\n", runs.PLAIN
            case "m" | "oMath" | "oMathPara":
                yield omml.linear(each), runs.PLAIN
            case "AlternateContent":
                yield from _runs(chosen(each), defaults, paint)


def _run(text: str, sources: list[Element], paint: Paint) -> Iterator[runs.Run]:
    def setting(name: str) -> str:
        return next(filter(None, (attribute(each, name) for each in sources)), "")

    font, signs = (attribute(child(sources[0], name), "typeface") for name in ("latin", "sym"))
    is_struck = setting("strike") in ("sngStrike", "dblStrike")
    height = whole(setting("baseline"))
    look = runs.Look(is_struck, shift=(height > 0) - (height < 0), font=font)
    look = look._replace(is_tiny=contrast.is_tiny(whole(setting("sz")) / 100))
    if not any(len(each) or tag(each) == "hlinkClick" for each in sources[0].iterchildren(*_EDGES)):
        ink = theme.colour(child(sources[0], "solidFill"), paint.colours)
        look = look._replace(ink=ink, ground=paint.ground)
    # The symbol font is only for the private use area.
    for at, piece in enumerate(re.split("([\uf000-\uf0ff]+)", text)):
        yield piece, look._replace(font=signs or font) if at % 2 else look
