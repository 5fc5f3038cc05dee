"""Emphasis in Chinese, Japanese and Korean, by CommonMark's draft "CJK-friendly" amendment.

CommonMark wants a space outside a mark that has punctuation inside, and these scripts write none.
"""

import re
import unicodedata
from collections.abc import Callable

from markdown_it.common.utils import isPunctChar
from markdown_it.rules_inline import StateInline

Rule = Callable[[StateInline, bool], bool]
_VARIATION_SELECTOR = re.compile("[\ufe00-\ufe0e\U000e0100-\U000e01ef]")
_JAMO = re.compile("[\u1160-\u11ff\ud7b0-\ud7fb]")  # the parts of Hangul that have no width


def beside_cjk(rule: Rule) -> Rule:
    """`rule` finds a run of marks, and this decides anew whether they can open and close."""

    def amended(state: StateInline, silent: bool) -> bool:
        start, known = state.pos, len(state.delimiters)
        if not rule(state, silent):
            return False
        before = state.src[start - 1] if start else " "
        after = state.src[state.pos] if state.pos < state.posMax else " "
        if is_variant := start > 1 and _VARIATION_SELECTOR.match(before):
            before = state.src[start - 2]
        if is_variant or _is_cjk(before) or _is_cjk(after):
            opens, closes = not after.isspace(), not before.isspace()
            if state.src[start] == "_" and opens and closes:  # never inside a word
                opens, closes = isPunctChar(before), isPunctChar(after)
            for delimiter in state.delimiters[known:]:
                delimiter.open, delimiter.close = opens, closes
        return True

    return amended


def _is_cjk(character: str) -> bool:
    width = unicodedata.east_asian_width(character)
    return width in ("W", "F", "H") or bool(_JAMO.match(character))
