"""Text for what a page draws by itself: form fields, equations, pictures and frames."""

import re
from urllib.parse import unquote
from xml.etree import ElementTree

from turbohtml import Element, Text

from desktop.documents.formats import mathml
from desktop.documents.formats.office.numbering import numeral

_TYPESET = {"katex", "mwe-math-element", "MathJax", "MathJax_CHTML", "MathJax_SVG"}
_TYPESET |= {"MathJax_Preview", "MathJax_MathML"}
_BOX_ROLES = ("checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio")


def box(element: Element) -> str:
    """Empty for anything but a check box or a radio button."""
    if element.tag == "input" and (element.attr("type") or "").lower() in ("checkbox", "radio"):
        return "[ ]" if element.attr("checked") is None else "[x]"
    if element.attr("role") in _BOX_ROLES and not element.select_one("input"):
        return "[x]" if element.attr("aria-checked") == "true" else "[ ]"
    return ""


def field_value(field: Element) -> str:
    if field.tag == "select":
        options = field.select("option")
        chosen = [option for option in options if option.attr("selected") is not None]
        if field.attr("multiple") is None:
            chosen = chosen[-1:] or options[:1]
        return ", ".join(option.attr("label") or option.text.strip() for option in chosen)
    is_secret = (field.attr("type") or "").lower() in ("hidden", "password", "file")
    return "" if is_secret else field.attr("value") or ""


def is_equation(element: Element) -> bool:
    """Typesetters put a drawing beside the MathML, and hide one of the two."""
    if element.tag in ("math", "mjx-container") or element.tag.endswith(":math"):
        return True
    classes = element.attr("class")
    return bool(classes) and not _TYPESET.isdisjoint((classes or "").split())


def equation(element: Element) -> str | None:
    """None if there is only a drawing of it."""
    source = element if element.tag.endswith("math") else element.select_one("math")
    if source is not None:
        return mathml.linear(_copied(source))
    if "MathJax" in (element.attr("class") or "") and element.tag != "mjx-container":
        return ""  # its TeX follows, in a script
    if picture := element.select_one("img[alt]"):
        return picture.attr("alt")
    is_stacked = element.tag == "mjx-container" or element.select_one(".vlist")
    return None if is_stacked else element.text


def stands_apart(equation: Element) -> bool:
    return equation.attr("display") in ("block", "true") or bool(
        equation.select_one("math[display=block]")
    )


def repeats_equation(element: Element) -> bool:
    """Whether the element before it has the same as MathML."""
    before = next((each for each in element.previous_siblings if isinstance(each, Element)), None)
    is_its_own = before is not None and (
        before.tag == "epub:case" or "MathJax" in (before.attr("class") or "")
    )
    return bool(is_its_own and before and before.select_one("math"))


def _copied(math: Element) -> ElementTree.Element:
    root = ElementTree.Element("math")
    waiting = [(math, root)]
    while waiting:
        original, copy = waiting.pop()
        copy.attrib = {name: original.attr(name) or "" for name in original.attrs}
        for child in original:
            if isinstance(child, Element):
                waiting.append((child, ElementTree.SubElement(copy, child.tag.rpartition(":")[2])))
            elif isinstance(child, Text):
                copy.text = (copy.text or "") + child.data
    return root


def picture(element: Element) -> str:
    labels = [element.attr("alt") or element.attr("aria-label") or ""]
    labels += [each.text for each in element.select("text")]
    label = " ".join(" ".join(labels).split())
    return f"[Picture: {label}]" if label else ""


def embedded_name(element: Element) -> str:
    source = element.select_one("source[src]") or element
    address = source.attr("src") or source.attr("data") or ""
    address = (
        ""
        if address.startswith(("data:", "about:", "javascript:"))
        else re.split("[?#]", address)[0]
    )
    name = element.attr("title") or unquote(address.rpartition("//")[2])
    return name or ("a frame" if "frame" in element.tag else f"an unnamed {element.tag}")


def item_label(number: int, kind: str) -> str:
    """By a list's `type`, or its `list-style-type`."""
    is_letter = kind in ("a", "A") or "-alpha" in kind or "-latin" in kind
    is_roman = kind in ("i", "I") or "-roman" in kind
    style = "lowerLetter" if is_letter and number <= 26 else "lowerRoman" if is_roman else "decimal"
    label = numeral(number, style)
    return label.upper() if kind.isupper() or "upper-" in kind else label
