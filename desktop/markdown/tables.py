"""GitHub's tables, as models write them.

A bar in code or in a formula ends no cell, the rule may be sloppy, and no cell is dropped.
"""

import re

from markdown_it.rules_block import StateBlock

from desktop.markdown.spans import marks

_MOST_FILLED_IN = 65_536  # empty cells, which cost a writer nothing
_RULE = re.compile(r"(?!- )[-–—:| \t]+")
_BAR = re.compile(r"(?<!\\)\|")


def block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if start + 2 > end or state.sCount[start + 1] < state.blkIndent:
        return False
    if state.is_code_block(start) or state.is_code_block(start + 1):
        return False
    if not _RULE.fullmatch(rule := _line(state, start + 1)) or not rule.strip("| \t"):
        return False
    top, sides = _line(state, start), list(map(_side, _cells(rule, 0)))
    if "|" not in top or len(rule) < 2:
        return False
    header = _cells(top, len(sides))
    is_boxed = top.startswith("|") and rule.startswith("|")
    if not header or not (is_boxed or (len(header) == len(sides) and "-" in rule)):
        return False
    if silent:
        return True

    sides = (sides + [""] * len(header))[: len(header)]
    table = state.push("table_open", "table", 1)
    _push_row(state, "th", header, sides)
    parent, state.parentType = state.parentType, "table"
    number, filled_in = start + 2, 0
    while number < end and filled_in < _MOST_FILLED_IN and _is_row(state, number, end):
        cells = _cells(_line(state, number), len(sides))
        filled_in += max(0, len(sides) - len(cells))
        # The columns are settled before the later rows arrive, so the last takes what is over.
        cells[len(sides) - 1 :] = [" | ".join(filter(None, cells[len(sides) - 1 :]))]
        _push_row(state, "td", cells + [""] * (len(sides) - len(cells)), sides)
        number += 1
    state.push("table_close", "table", -1)
    table.map, state.line, state.parentType = [start, number], number, parent
    return True


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()


def _is_row(state: StateBlock, number: int, end: int) -> bool:
    if state.sCount[number] < state.blkIndent or state.is_code_block(number):
        return False
    others = state.md.block.ruler.getRules("blockquote")
    return bool(_line(state, number)) and not any(rule(state, number, end, True) for rule in others)


def _side(rule: str) -> str:
    if len(rule) > 1 and rule.endswith(":"):
        return "center" if rule.startswith(":") else "right"
    return "left" if rule.startswith(":") else ""


def _cells(line: str, columns: int) -> list[str]:
    cells = _cut(line, [bar.start() for bar in _BAR.finditer(line)])
    if not ("`" in line or "$" in line or "\\" in line):
        return cells
    found = [(start, line[start:end]) for start, end, _ in marks(line)]
    # Two stray marks in neighbouring cells, as in "| ` | ` |", look like a span around a bar.
    insides = (text.strip("`$ ") for _, text in found if text != "|")
    if len(cells) == columns and any("|" in (inside[:1], inside[-1:]) for inside in insides):
        return cells
    return _cut(line, [start for start, text in found if text == "|"])


def _cut(line: str, bars: list[int]) -> list[str]:
    starts, ends = [0, *(bar + 1 for bar in bars)], [*bars, len(line)]
    cells = [line[start:end] for start, end in zip(starts, ends, strict=True)]
    inner = cells[not cells[0] : len(cells) - (not cells[-1])]
    return [cell.strip().replace("\\|", "|") for cell in inner]


def _push_row(state: StateBlock, tag: str, cells: list[str], sides: list[str]) -> None:
    state.push("tr_open", "tr", 1)
    for cell, side in zip(cells, sides, strict=True):
        state.push(f"{tag}_open", tag, 1).attrs = {"style": f"text-align:{side}"} if side else {}
        inline = state.push("inline", "", 0)
        inline.content, inline.children = cell, []
        state.push(f"{tag}_close", tag, -1)
    state.push("tr_close", "tr", -1)
