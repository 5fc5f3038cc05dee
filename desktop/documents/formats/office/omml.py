"""Office's equations, by way of MathML, so that every format writes them alike."""

import re
from xml.etree import ElementTree

from desktop.documents.formats import mathml
from desktop.documents.formats.office.parts import (
    NOTHING,
    Element,
    attribute,
    child,
    children,
    is_on,
    tag,
    value,
)

_Node = ElementTree.Element
# Each with its arguments, in MathML's order.
_ALIKE = {
    "sSup": ("msup", "e", "sup"),
    "sSub": ("msub", "e", "sub"),
    "sSubSup": ("msubsup", "e", "sub", "sup"),
    "limLow": ("munder", "e", "lim"),
    "limUpp": ("mover", "e", "lim"),
}


def linear(equation: Element) -> str:
    return mathml.linear(_node("mrow", *_converted(equation)))


def fraction(above: str, below: str) -> str:
    return mathml.linear(
        _node("mfrac", *(_node("mrow", *_tokens(each)) for each in (above, below)))
    )


def _node(name: str, *parts: _Node, text: str = "") -> _Node:
    node = _Node(name)
    node.text = text
    node.extend(parts)
    return node


def _tokens(text: str) -> list[_Node]:
    """A run is not divided into numbers, names and operators, as MathML is."""
    kinds = r"(?P<mn>\d+(?:[.,]\d+)*)|(?P<mi>[^\W\d_]+)|(?P<mspace>\s+)|(?P<mo>[^&])"
    return [_node(each.lastgroup or "", text=each[0]) for each in re.finditer(kinds, text)]


def _row(element: Element) -> _Node:
    row = _node("mrow")
    for each in element:
        row.extend(_converted(each))
    return row


def _converted(element: Element) -> list[_Node]:
    name = tag(element)
    settings = child(element, name + "Pr") if name else element

    def part(name: str) -> _Node:
        return _row(child(element, name))

    def sign(name: str, otherwise: str) -> _Node:
        return _node("mo", text=attribute(child(settings, name), "val", otherwise)[:2])

    match name:
        case "t":
            return _tokens(element.text or "")
        case "f":
            node = _node("mfrac", part("num"), part("den"))
            node.set("linethickness", "0" if value(settings, "type") == "noBar" else "1")
            return [node]
        case "sPre":
            before = _node("mprescripts"), part("sub"), part("sup")
            return [_node("mmultiscripts", part("e"), *before)]
        case "rad":
            degree = part("deg")
            if is_on(child(settings, "degHide")) or not len(degree):
                return [_node("msqrt", part("e"))]
            return [_node("mroot", part("e"), degree)]
        case "nary":
            operator = _node("msubsup", sign("chr", "∫"), part("sub"), part("sup"))
            return [operator, _node("mspace"), *part("e")]
        case "d":
            between = sign("sepChr", "|")
            inside = [node for each in children(element, "e") for node in (between, _row(each))]
            return [_node("mrow", sign("begChr", "("), *inside[1:], sign("endChr", ")"))]
        case "func":
            gap = [_node("mspace")] if child(element, "e", "d") is NOTHING else []
            return [*part("fName"), *gap, *part("e")]
        case "acc" | "bar":
            return [_node("mover", part("e"), sign("chr", "^" if name == "acc" else "¯"))]
        case "m" | "eqArr" | "oMathPara" | "mr":
            lines = (each for each in element if tag(each) in ("mr", "e", "oMath"))
            parts = [_node("mrow", *_converted(each)) for each in lines]
            return [_node("mtr" if name == "mr" else "mtable", *parts)]
        case _ if name in _ALIKE:
            return [_node(_ALIKE[name][0], *map(part, _ALIKE[name][1:]))]
    return [] if name in ("del", "moveFrom") or name.endswith("Pr") else list(_row(element))
