"""An XLSX file's cell styles and rich text."""

import re

from desktop.documents.formats import symbols
from desktop.documents.formats.office import contrast
from desktop.documents.formats.office.parts import NOTHING, Element, child, points, tag
from desktop.documents.formats.sheets.builtin_formats import BUILTIN_FORMATS
from desktop.documents.formats.sheets.cells import Font, Run, Script, Style
from desktop.documents.formats.sheets.package import is_on, whole_number

Colours = dict[tuple[str, str], str]  # by the attribute that names each, and its value

_THEME_ORDER = ("lt1", "dk1", "lt2", "dk2", *(f"accent{n}" for n in range(1, 7)))
_SCRIPTS: dict[str, Script] = {"superscript": "raised", "subscript": "lowered"}
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")


def cell_styles(root: Element, colours: Colours) -> dict[str, Style]:
    """By the text of a cell's `s`."""
    codes = BUILTIN_FORMATS | {
        whole_number(each.get("numFmtId"), -1): each.get("formatCode", "")
        for each in root.iterfind("{*}numFmts/{*}numFmt")
    }
    fonts = {n: _font(each, colours) for n, each in enumerate(_entries(root, "fonts"))}
    fills = {n: _fill(each, colours) for n, each in enumerate(_entries(root, "fills"))}
    return {
        str(number): Style(
            codes.get(whole_number(each.get("numFmtId")), "General"),
            fonts.get(whole_number(each.get("fontId")), Font()),
            # A check box is the only control that Excel puts in a style.
            is_check_box=each.find(".//{*}xfComplement") is not None,
            fill=fills.get(whole_number(each.get("fillId")), ""),
        )
        for number, each in enumerate(_entries(root, "cellXfs"))
    }


def telling_conditional_styles(root: Element) -> set[str]:
    """Those that would change a cell's text, by their `dxfId`."""
    return {
        str(number)
        for number, each in enumerate(_entries(root, "dxfs"))
        if any(_font(font, {}).is_struck for font in each.iter("{*}font"))
        or each.find("{*}numFmt") is not None
    }


def _entries(root: Element, listing: str) -> list[Element]:
    """Hancom Office wraps some in alternatives, each of which counts once."""
    return [
        each.find("{*}Fallback/*") if tag(each) == "AlternateContent" else each
        for each in root.iterfind(f"{{*}}{listing}/*")
    ]


def rich_text(element: Element, colours: Colours | None = None) -> list[Run]:
    """Without its phonetic guides, which are in `rPh`."""
    runs = []
    for each in element:
        if (name := tag(each)) == "t":
            runs.append(Run(unescaped(each.text or ""), None))
        elif name == "r":
            properties = each.find("{*}rPr")
            font = None if properties is None else _font(properties, colours or {})
            runs.append(Run(unescaped(each.findtext("{*}t", "")), font))
    return runs


def unescaped(text: str) -> str:
    if "_x" in text:
        text = _ESCAPES.sub(
            lambda found: bytes.fromhex(re.sub("[_x]", "", found[0])).decode(
                "utf-16-be", "replace"
            ),
            text,
        )
    return text


def palette(styles: Element, scheme: dict[str, str]) -> Colours:
    colours = {("theme", str(n)): scheme.get(name, "") for n, name in enumerate(_THEME_ORDER)}
    own = [contrast.colour(each.get("rgb")) for each in styles.iter("{*}rgbColor")]
    indexed = enumerate(own) if own else [(1, contrast.WHITE), (9, contrast.WHITE)]
    return colours | {("indexed", str(n)): each for n, each in indexed}


def _colour(element: Element, colours: Colours) -> str:
    if element.get("tint", "0") not in ("0", "0.0"):
        return ""
    named = (colours.get(each, "") for each in element.items() if each[0] in ("theme", "indexed"))
    return next(named, contrast.colour(element.get("rgb")))


def _fill(element: Element, colours: Colours) -> str:
    pattern = child(element, "patternFill")
    if pattern is NOTHING or (kind := pattern.get("patternType", "none")) not in ("none", "solid"):
        return ""
    return contrast.WHITE if kind == "none" else _colour(child(pattern, "fgColor"), colours)


def _font(element: Element, colours: Colours) -> Font:
    values = {tag(each): each.get("val", "1") for each in element}
    script = _SCRIPTS.get(values.get("vertAlign", ""), "")
    name = values.get("name") or values.get("rFont")
    ink = _colour(child(element, "color"), colours)
    is_tiny = contrast.is_tiny(points(values.get("sz", "") + "pt"))
    return Font(is_on(values.get("strike")), script, symbols.family(name), ink, is_tiny)
