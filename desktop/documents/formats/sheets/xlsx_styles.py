"""An XLSX file's cell styles and rich text."""

import re

from desktop.documents.formats import symbols
from desktop.documents.formats.office.parts import Element, tag
from desktop.documents.formats.sheets.builtin_formats import BUILTIN_FORMATS
from desktop.documents.formats.sheets.cells import Font, Run, Script, Style
from desktop.documents.formats.sheets.package import is_on, whole_number

_SCRIPTS: dict[str, Script] = {"superscript": "raised", "subscript": "lowered"}
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")


def cell_styles(root: Element) -> dict[str, Style]:
    """By the text of a cell's `s`."""
    codes = BUILTIN_FORMATS | {
        whole_number(each.get("numFmtId"), -1): each.get("formatCode", "")
        for each in root.iterfind("{*}numFmts/{*}numFmt")
    }
    fonts = dict(enumerate(map(_font, _entries(root, "fonts"))))
    return {
        str(number): Style(
            codes.get(whole_number(each.get("numFmtId")), "General"),
            fonts.get(whole_number(each.get("fontId")), Font()),
            # A check box is the only control that Excel puts in a style.
            is_check_box=each.find(".//{*}xfComplement") is not None,
        )
        for number, each in enumerate(_entries(root, "cellXfs"))
    }


def telling_conditional_styles(root: Element) -> set[str]:
    """Those that would change a cell's text, by their `dxfId`."""
    return {
        str(number)
        for number, each in enumerate(_entries(root, "dxfs"))
        if any(_font(font).is_struck for font in each.iter("{*}font"))
        or each.find("{*}numFmt") is not None
    }


def _entries(root: Element, listing: str) -> list[Element]:
    """Hancom Office wraps some in alternatives, each of which counts once."""
    return [
        each.find("{*}Fallback/*") if tag(each) == "AlternateContent" else each
        for each in root.iterfind(f"{{*}}{listing}/*")
    ]


def rich_text(element: Element) -> list[Run]:
    """Without its phonetic guides, which are in `rPh`."""
    runs = []
    for child in element:
        if (name := tag(child)) == "t":
            runs.append(Run(unescaped(child.text or ""), None))
        elif name == "r":
            properties = child.find("{*}rPr")
            font = None if properties is None else _font(properties)
            runs.append(Run(unescaped(child.findtext("{*}t", "")), font))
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


def _font(element: Element) -> Font:
    values = {tag(child): child.get("val", "1") for child in element}
    script = _SCRIPTS.get(values.get("vertAlign", ""), "")
    name = values.get("name") or values.get("rFont")
    return Font(is_on(values.get("strike")), script, symbols.family(name))
