"""Finds LaTeX in Markdown, and tells it from prices. A formula is left as a `<formula>` element."""

import html
import re
from collections.abc import Callable

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

LONGEST_FORMULA = 2000
PIPE = "\ufdd0"  # a noncharacter, which stands for | while tables are split into cells
_SOME = rf"{{1,{LONGEST_FORMULA}}}?"
# A lone $ must hug its formula, and no digit may touch it from outside: "$3 and $4" has none.
# Nor does a formula start with a number and then a word.
_FORMULA = re.compile(
    rf"\$\$(?P<display>(?:[^$\\]|\\.){_SOME})\$\$"
    r"|(?<![\d\\$])\$(?![\s$]|\d[\d.,]* [^\W\d]{2})"
    rf"(?P<dollars>(?:[^$\\`\n]|\\.){_SOME})(?<![\s(])\$(?![\d$])"
    rf"|\\\((?P<round>.{_SOME})\\\)"
    rf"|\\\[(?![\w, ]{{0,30}}\\\])(?P<square>.{_SOME})\\\]",  # but \[1\] is a citation
    re.DOTALL,
)
_FENCES = {"$$": "$$", "\\[": "\\]"}
_ELEMENT = re.compile(r"<formula( display)?>(.*?)</formula>", re.DOTALL)


def element(latex: str, display: bool) -> str:
    return f"<formula{' display' * display}>{html.escape(latex.strip())}</formula>"


def with_formulas(markup: str, shown: Callable[[str, bool], str]) -> str:
    """Replace each formula by `shown(latex, display)`."""
    return _ELEMENT.sub(lambda found: shown(html.unescape(found[2]), bool(found[1])), markup)


def as_typed(latex: str, display: bool) -> str:
    return f"$${latex}$$" if display else f"${latex}$"


def hide_pipes(text: str) -> str:
    if "|" not in text or ("$" not in text and "\\(" not in text):
        return text
    return "\n".join(
        _FORMULA.sub(lambda found: found[0].replace("|", PIPE), line) if "|" in line else line
        for line in text.split("\n")
    )


def inline_rule(state: StateInline, silent: bool) -> bool:
    found = state.src[state.pos] in "$\\" and _FORMULA.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        token = state.push("formula", "", 0)
        token.content = found[found.lastgroup or 0]
        token.meta = {"display": found.lastgroup in ("display", "square")}
    state.pos = found.end()
    return True


def block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, which would otherwise pass for lists and headings."""

    def line(number: int) -> str:
        return state.src[
            state.bMarks[number] + state.tShift[number] : state.eMarks[number]
        ].rstrip()

    opening = state.src[(at := state.bMarks[start] + state.tShift[start]) : at + 2]
    if opening not in _FENCES or state.is_code_block(start) or _FENCES[opening] in line(start)[2:]:
        return False
    if line(start)[2:] and not line(start)[2:].lstrip().startswith("\\"):
        return False
    if silent:
        return True
    last, closing = start, _FENCES[opening]
    while last + 1 < end and line(last + 1) and (last == start or closing not in line(last)):
        last += 1
    source = "\n".join(map(line, range(start, last + 1)))
    token = state.push("formula_block", "", 0)
    token.map, token.content = [start, last + 1], source
    token.meta = {"closed": last > start and source.endswith(closing)}
    state.line = last + 1
    return True
