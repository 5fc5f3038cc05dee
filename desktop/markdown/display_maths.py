"""A formula over several lines, which would otherwise pass for lists, headings and paragraphs."""

import re

from markdown_it.rules_block import StateBlock

from desktop.markdown.maths import ENVIRONMENT, LONGEST_FORMULA, formula_at, reads_as_maths
from desktop.markdown.spans import marks

UNDECIDED = "undecided"  # in the environment: the first line of a formula that may yet be closed
_OPENING = re.compile(rf"(?<!\$)\$\$(?!\$)|(?<!\\)\\\[|\\begin\{{({ENVIRONMENT})\}}")
_LONGEST_BLOCK = LONGEST_FORMULA + 400  # with the words around it
_FENCE = re.compile("```|~~~")
_ALONE = re.compile(r"\\\[(\w[\w, ]*)\\\]")


def block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """It takes whole lines, so with the formula go the words on its first line and its last."""
    line = _line(state, start)
    if state.is_code_block(start) or not _OPENING.search(line):
        return False
    if not silent and (alone := _ALONE.fullmatch(line)):  # among words, it would be a citation
        return _push(state, start, start, f"$${alone[1]}$$")
    if not (opening := _left_open(line, 0)):
        return False
    if opening.start() and (state.parentType == "table" or line.startswith("|")):
        return False
    text, last, still_open = line, start, opening
    while closed := _closed(state, start, last, end, text, still_open):
        text, last, after = closed
        if not (following := _left_open(text, after)):
            break
        still_open = following
    if last > start:
        return silent or _push(state, start, last, text)
    if opening.start() or line[opening.end() :].lstrip()[:1] not in ("", "\\", "{"):
        return False
    if silent:
        return True
    # Unfinished or too long, so it is shown as it was written.
    while last + 1 < end and _line(state, last + 1) and not _FENCE.match(_line(state, last + 1)):
        if _closing(opening) in _line(state, last := last + 1):
            break
    lines = (_line(state, number) for number in range(start, last + 1))
    return _push(state, start, last, "\n".join(lines), closed=False)


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()


def _push(state: StateBlock, start: int, last: int, text: str, closed: bool = True) -> bool:
    token = state.push("formula_block", "", 0)
    token.map, token.content, token.meta = [start, last + 1], text, {"closed": closed}
    state.line = last + 1
    return True


def _left_open(text: str, start: int) -> re.Match[str] | None:
    for at, _, is_span in marks(text, start):
        if not is_span and (opening := _OPENING.match(text, at)):
            # One that is closed on this line, and was no formula, is not waiting for more.
            return None if _closing(opening) in text[opening.end() :] else opening
    return None


def _closing(opening: re.Match[str]) -> str:
    return rf"\end{{{opening[1]}}}" if opening[1] else {"$$": "$$", "\\[": "\\]"}[opening[0]]


def _closed(
    state: StateBlock, start: int, last: int, end: int, text: str, opening: re.Match[str]
) -> tuple[str, int, int] | None:
    """The text up to the line that closes the formula, that line, and where the formula ends."""
    closing, is_doubtful = _closing(opening), opening.start() > 0
    for number in range(last + 1, end):
        line = _line(state, number)
        if len(text := f"{text}\n{line}") > _LONGEST_BLOCK or _FENCE.match(line):
            return None
        if closing in line or any(each[0] == opening[0] for each in _OPENING.finditer(line)):
            formula = formula_at(text, opening.start(), len(text))
            if formula and (not is_doubtful or reads_as_maths(formula.latex)):
                return text, number, formula.end
            break
        is_doubtful |= not line or state.sCount[number] < state.blkIndent
    if len(state.src) - state.bMarks[start] < 2 * _LONGEST_BLOCK:
        state.env.setdefault(UNDECIDED, start)
    return None
