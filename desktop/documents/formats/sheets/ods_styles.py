"""An ODS file's styles, with its number formats put in Excel's notation."""

import math
import re
from collections.abc import Iterator

from desktop.documents.formats import symbols
from desktop.documents.formats.office import contrast
from desktop.documents.formats.office.parts import Element, points, tag
from desktop.documents.formats.sheets.cells import Font, Script, Style
from desktop.documents.formats.sheets.package import attributes, whole_number

_DEEPEST = 32  # parents of one style
_MOST_DIGITS = 64
_PROPERTIES = [f"{{*}}{of}-properties" for of in ("text", "table", "table-row", "table-column")]
_NUMBER_STYLES = ("number-style", "currency-style", "percentage-style", "text-style")


class Styles:
    def __init__(self) -> None:
        self._own: dict[tuple[str, str], dict[str, str]] = {}  # by family and name
        self._numbers: dict[str, tuple[str, list[tuple[str, str]]]] = {}
        self._cells: dict[str, Style] = {}

    def add(self, listing: Element) -> None:
        for element in listing:
            own = attributes(element)
            maps = [attributes(each) for each in element.iterfind("{*}map")]
            if (kind := tag(element)) == "style":
                for child in element.iterchildren(*_PROPERTIES):
                    own |= attributes(child)
                if "color" in own:
                    own.setdefault("use-window-font-color", "false")
                for child in element.iterchildren("{*}table-cell-properties"):
                    if fill := attributes(child).get("background-color"):
                        own["fill"] = fill
                if maps:  # a condition may bring another
                    own["fill"] = ""
                self._own[own.get("family", ""), own.get("name", "")] = own
                # Conditional formats go by the name that people see.
                self._own.setdefault((own.get("family", ""), own.get("display-name", "?")), own)
            elif kind in _NUMBER_STYLES:
                cases = [(m.get("condition", ""), m.get("apply-style-name", "")) for m in maps]
                self._numbers[own.get("name", "")] = "".join(_code(element)), cases

    def cell(self, name: str) -> Style:
        if name not in self._cells:
            own = self.inherited("table-cell", name)
            code = self._number_format(own.get("data-style-name", ""))
            fill = own.get("fill", "transparent")
            fill = contrast.WHITE if fill == "transparent" else contrast.colour(fill)
            self._cells[name] = Style(code, _font(own, Font()), fill=fill)
        return self._cells[name]

    def span(self, name: str, around: Font) -> Font:
        return _font(self.inherited("text", name), around)

    def inherited(self, family: str, name: str) -> dict[str, str]:
        properties: dict[str, str] = {}
        for _ in range(_DEEPEST):
            if not (own := self._own.get((family, name))):
                break
            properties, name = own | properties, own.get("parent-style-name", "")
        return properties

    def _number_format(self, name: str) -> str:
        if name not in self._numbers:
            return "General"
        otherwise, cases = self._numbers[name]
        sections = []
        for at, (condition, other) in enumerate(cases[:3]):
            test = condition.replace("value()", "").replace("!=", "<>").replace(" ", "")
            code = self._numbers.get(other, ("General", []))[0]
            sections.append(f"[{test}]{code}" if at < 2 and test != ">=0" else code)
        return ";".join([*sections, otherwise]) or ";;"


def _code(style: Element) -> Iterator[str]:
    is_percentage = tag(style) == "percentage-style"
    for part in style:
        kind = tag(part)
        if kind == "text-properties":
            yield "[Color1]"  # which one does not matter
        elif kind in ("text", "currency-symbol"):
            text = "".join(part.itertext())
            yield "%".join(map(_quoted, text.split("%"))) if is_percentage else _quoted(text)
        elif kind in ("number", "scientific-number", "fraction"):
            yield _number_code(part)
        elif kind == "text-content":
            yield "@"
        elif kind == "fill-character":
            yield "* "


def _number_code(part: Element) -> str:
    own = attributes(part)
    # Embedded text is placed by the count of digits to its right.
    literals = {
        min(whole_number(attributes(each).get("position")), _MOST_DIGITS): each.text or ""
        for each in part.iterfind("{*}embedded-text")
    }
    zeros = min(whole_number(own.get("min-integer-digits")), _MOST_DIGITS)
    places = reversed(range(max(zeros, max(literals, default=0) + 1)))
    code = "".join(("0" if n < zeros else "#") + _quoted(literals.get(n, "")) for n in places)
    factor = whole_number(own.get("display-factor"), 1) or 1
    decimals = ".0" * bool(whole_number(own.get("decimal-places")))
    return code + decimals + "," * min(round(math.log10(factor) / 3), 5)


def _quoted(text: str) -> str:
    return '\\"'.join(f'"{piece}"' if piece else "" for piece in text.split('"'))


def _font(own: dict[str, str], around: Font) -> Font:
    is_struck, script, signs, ink, is_tiny = around
    if line := own.get("text-line-through-style") or own.get("text-line-through-type"):
        is_struck = line != "none"
    if position := own.get("text-position"):
        script = _script(position)
    if name := own.get("font-name") or own.get("font-family"):
        signs = symbols.family(name)
    if "use-window-font-color" in own:
        ink = contrast.colour(own.get("color")) * (own["use-window-font-color"] != "true")
    if size := points(own.get("font-size", "")):
        is_tiny = contrast.is_tiny(size)
    return Font(is_struck, script, signs, ink, is_tiny)


def _script(position: str) -> Script:
    if re.match(r"sub|-0*[1-9]", position):
        return "lowered"
    return "raised" if re.match(r"super|0*[1-9]", position) else ""
