"""MathML on one line, as people type it: `(a+b)/c`, `x^(2)`, `sqrt(x)`."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

DEEPEST = 100  # below this many levels, only the symbols are kept
_TOKENS = {"mi", "mn", "mo", "mtext", "ms", "ci", "cn", "csymbol"}
_UNSEEN = {"annotation", "annotation-xml", "mphantom", "none"}
_SCRIPTS = {"msub": "_", "msup": "^", "msubsup": "_^"}
_SCRIPTS |= {"munder": "_", "mover": "^", "munderover": "_^"}
_ACCENTS = {
    **dict.fromkeys("^ˆ\u0302", "hat"),
    **dict.fromkeys("¯‾ˉ―_\u0304\u0305", "bar"),
    **dict.fromkeys("~˜\u0303", "tilde"),
    **dict.fromkeys("→\u20d7", "vec"),
    **dict.fromkeys("˙\u0307", "dot"),
    **dict.fromkeys("¨\u0308", "ddot"),
}
_INVISIBLE = {0x200B: "", 0x2061: "", 0x2062: "", 0x2063: ",", 0x2064: ""}
_OPERAND = re.compile(r"(\d[\d.,]*+|[^\W\d]++|\W)?[′″]*+([_^]?\(\))*+")
_FUNCTION = re.compile(r"[^\W\d_]{2}|[∑∏∫∬∮]")


def linear(element: Element) -> str:
    """For an element of lxml or ElementTree, with or without its namespace."""
    return " ".join((_text(element, 0) or element.get("alttext", "")).split())


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _children(element: Element) -> list[Element]:
    return [child for child in element if isinstance(child.tag, str)]  # lxml lists comments too


def _text(element: Element, depth: int) -> str:
    name, children = _name(element), _children(element)
    if name in _UNSEEN:
        return ""
    if name == "mspace":
        return " "
    if name in _TOKENS or depth > DEEPEST or not children:
        text = "".join(element.itertext()).translate(_INVISIBLE)
        return f" {text} " if name == "mtext" and len(text) > 1 else text.strip()
    if name in ("semantics", "maction"):
        return _text(children[0], depth + 1)
    written = [_text(child, depth + 1) for child in children]
    if (laid_out := _layout(element, [part.strip() for part in written])) is not None:
        return laid_out
    row = "".join(_row(children, written))
    if name == "msqrt":
        return f"sqrt({row.strip()})"
    return f"~~{row}~~" if "strike" in element.get("notation", "") else row


def _layout(element: Element, parts: list[str]) -> str | None:
    """None for what is only a row of its parts."""
    match _name(element), parts:
        case "mfrac", [above, below]:
            has_bar = not re.fullmatch(r"0\.?0*[a-z%]*", element.get("linethickness", ""))
            return _grouped(above) + ("/" if has_bar else " atop ") + _grouped(below)
        case "mroot", [base, degree]:
            return f"root({degree}, {base})"
        case "mover", [base, accent] if accent in _ACCENTS:
            return f"{_ACCENTS[accent]}({base})"
        case name, [base, *scripts] if name in _SCRIPTS:
            return _grouped(base) + _scripts(_SCRIPTS[name], scripts)
        case "mmultiscripts", [base, *scripts]:
            names = [_name(child) for child in _children(element)[1:]]
            at = [*names, "mprescripts"].index("mprescripts")
            signs = "_^" * len(scripts)
            before, after = _scripts(signs, scripts[at + 1 :]), _scripts(signs, scripts[:at])
            return before + _grouped(base) + after
        case "mfenced", [first, *others]:
            marks = "".join(element.get("separators", ",").split()) or " "
            rest = "".join(marks[min(n, len(marks) - 1)] + part for n, part in enumerate(others))
            return element.get("open", "(") + first + rest + element.get("close", ")")
        case "mtable", _:
            return "; ".join(filter(None, parts))
        case "mtr" | "mlabeledtr", _:
            # Cells that begin with a relation only line up the halves of one equation.
            cells = (cell if cell[0] in "=<>≤≥≈≡" else f", {cell}" for cell in parts if cell)
            return "".join(cells).removeprefix(", ")
        case "apply", [operator, *operands]:
            return f"{operator or _name(_children(element)[0])}({', '.join(operands)})"
    return None


def _scripts(signs: str, scripts: list[str]) -> str:
    return "".join(
        script if not script.strip("′″‴'") else f"{sign}({script})"
        for sign, script in zip(signs, scripts, strict=False)
    )


def _grouped(text: str) -> str:
    """In brackets, unless it is one operand already."""
    depth, outside = 0, []
    for character in text:
        depth -= character in ")]}"
        if not depth:
            outside.append("(" if character in "[{" else ")" if character in "]}" else character)
        depth += character in "([{"
    found = _OPERAND.fullmatch("".join(outside))
    is_product = found and (
        (len(found[1] or "") > 1 and found[1].isalpha() and not _is_named(found[1]))
        or re.search(r"[\d)]\(", found[0])
    )
    return text if found and not is_product else f"({text})"


def _is_named(word: str) -> bool:
    return word in ("sqrt", "root", "lim", "log", "max", "min", "sin", "cos", "tan")


def _innermost(element: Element) -> Element:
    while _name(element) in ("mrow", "mstyle", "mpadded") and len(element) == 1:
        if not (children := _children(element)):
            break
        element = children[0]
    return element


def _row(children: list[Element], written: list[str]) -> Iterator[str]:
    """Keeps neighbours from running together: 1½ is not 11/2, and ½x is not 1/2x."""
    seen = [
        (_name(_innermost(child)), text)
        for child, text in zip(children, written, strict=True)
        if text
    ]
    edge = [("", "")]
    for (kind_before, before), (kind, text), (_, after) in zip(
        edge + seen, seen, seen[1:] + edge, strict=False
    ):
        follows_operand = before[-1:].isalnum() or before.endswith(")")
        if kind == "mfrac" and len(seen) > 1:
            if kind_before == "mn" and re.fullmatch(r"\d+/\d+", text):
                text = f" {text}"
            elif follows_operand or before == "/" or re.match(r"[\w(\[/∑∫]", after):
                text = f"({text})"
        elif follows_operand and text[0].isalnum():
            is_word = kind_before != "mrow" and kind_before != "mfrac" and _FUNCTION.match(before)
            are_digits = before[-1].isdigit() and text[0].isdigit() and kind != kind_before
            if is_word or are_digits or (kind != "mrow" and _FUNCTION.match(text)):
                text = f" {text}"
        yield text
