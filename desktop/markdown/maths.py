"""Finds LaTeX in a line of Markdown, and tells it from prices and from shell variables.

A formula is left as a `<formula>` element.
"""

import html
import re
from collections.abc import Callable
from typing import NamedTuple

from markdown_it.rules_inline import StateInline

LONGEST_FORMULA = 2000
ENVIRONMENT = (
    r"(?:equation|displaymath|(?:fl)?align|aligned|align(?:ed)?at|gather(?:ed)?|multline"
    r"|eqnarray|split|d?cases|array|(?:[pbBvV]|small)?matrix)\*?"
)
_SOME = rf"{{1,{LONGEST_FORMULA}}}?"
_WORDS = r"\\(?:text\w{0,4}|mathrm|mbox|operatorname)\{[^{}]{0,200}\}"
# No digit may touch a lone $ from outside: "$3 and $4" has no formula.
# Nor does a formula start with a number and then a word.
_FORMULA = re.compile(
    rf"\$\$(?P<display>(?>[^$\\]|{_WORDS}|\\.){_SOME})\$\$"
    r"|(?<![\d\\$])\$(?!\$|\d[\d.,]* [^\W\d]{2})"
    rf"(?P<dollars>(?:[^$\\`\n]|\\.){_SOME})(?<!\()\$(?![\d$])"
    rf"|\\\((?P<round>.{_SOME})\\\)"
    rf"|\\\[(?P<square>(?:[^\\]|\\[^\[]){_SOME})\\\]"
    rf"|(?P<environment>\\begin\{{(?P<name>{ENVIRONMENT})\}}.{_SOME}\\end\{{(?P=name)\}})",
    re.DOTALL,
)
_ELEMENT = re.compile(r"<formula( display)?>(.*?)</formula>", re.DOTALL)

_TEX = re.compile(r"\\[A-Za-z]|\^|_\{")
_RELATION = re.compile(r"[=<>≤≥≠≈+×]|(?<![^\W\d]{2})_")
_NOT_PROSE = re.compile(rf"{_WORDS}|\\[A-Za-z]+|\b(?:sin|cos|tan|log|exp|lim|max|min|mod)\b")
_WORD = re.compile(
    r"[^\W\d_][a-z]{2}|[^\W\d_\x00-\x7fΑ-ω]|\b(?:or|to|vs|in|of|is|as|at|if|et|ou|en|de)\b"
)
_SENTENCE = re.compile(r"[^\W\d_]{2} [^\W\d_]{2,30},? [^\W\d_]{2}|[，。]|`|\*\*")
_VARIABLE = re.compile(r"[A-Za-z_]{3}|[A-Z]{2}|\{\w+[}:%#]|\([a-z]{2}|[\w{(].*[^\w)}!']$")
_CITATION = re.compile(r"\w[\w, ]{0,30}|\s*")


class Formula(NamedTuple):
    latex: str
    display: bool
    end: int


def element(latex: str, display: bool) -> str:
    return f"<formula{' display' * display}>{html.escape(latex.strip())}</formula>"


def with_formulas(markup: str, shown: Callable[[str, bool], str]) -> str:
    """Replace each formula by `shown(latex, display)`."""
    return _ELEMENT.sub(lambda found: shown(html.unescape(found[2]), bool(found[1])), markup)


def as_typed(latex: str, display: bool) -> str:
    return f"$${latex}$$" if display else f"${latex}$"


def formula_at(text: str, start: int, end: int) -> Formula | None:
    if not (found := _FORMULA.match(text, start, end)):
        return None
    kind = found.lastgroup or ""
    latex, before = found[kind], text[max(0, start - 2) : start]
    after = text[found.end() : min(end, found.end() + 2)]
    if kind == "dollars":
        is_formula = _is_between_dollars(latex, before, after)
    elif kind == "display":  # "$$ or $$$" rates a restaurant
        is_apart = before[-1:] in ("", "\n") and (latex[0] == "\n" or after[:1] in ("", "\n"))
        is_formula = is_apart or not latex[0].isspace() or reads_as_maths(latex)
    elif kind == "square":
        has_own_line = before.endswith("\n") and after[:1] in ("", "\n")
        is_formula = has_own_line or not _CITATION.fullmatch(latex)
    else:
        is_formula = True
    display = kind not in ("dollars", "round")
    return Formula(latex, display, found.end()) if is_formula else None


def reads_as_maths(latex: str) -> bool:
    """For where the marks around it leave room for doubt."""
    rest = _NOT_PROSE.sub("#", latex).strip()
    if _SENTENCE.search(rest):
        return False
    if _TEX.search(latex) or (_RELATION.search(rest) and re.search(r"\w", rest)):
        return True
    return bool(re.search(r"\w", rest)) and not _WORD.search(rest) and not rest.endswith(":")


def _is_between_dollars(latex: str, before: str, after: str) -> bool:
    opens_apart, closes_apart = latex[0].isspace(), latex[-1].isspace()
    starts_name = bool(re.match(r"[A-Za-z_{(]", after))
    if not (opens_apart or closes_apart):
        if _TEX.search(latex):
            return True
        # $HOME/$USER, but not $n$th
        return not (latex.endswith("/") or (starts_name and _VARIABLE.match(latex)))
    if closes_apart and (starts_name or after.startswith("\\")):
        return False
    if opens_apart != closes_apart and not _TEX.search(latex):
        return False
    inside = latex.strip()
    signs_follow = re.fullmatch(r"\d\s", before) and inside[-1:].isdigit()  # 5 $ + 6 $
    signs_lead = inside[:1].isdigit() and re.fullmatch(r"\s\d", after)  # $ 5 + $ 6
    return not (signs_follow or signs_lead) and reads_as_maths(latex)


def inline_rule(state: StateInline, silent: bool) -> bool:
    found = state.src[state.pos] in "$\\" and formula_at(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        token = state.push("formula", "", 0)
        token.content, token.meta = found.latex, {"display": found.display}
    state.pos = found.end
    return True
