"""The code and the formulas in a line, for block rules, which run before the inline ones."""

import re
from collections.abc import Iterator

from desktop.markdown.maths import formula_at

_MARK = re.compile(r"`+|\$\$?|\\begin\{|\\.|\|")
_TICKS = re.compile("`+")


def marks(line: str, start: int = 0) -> Iterator[tuple[int, int, bool]]:
    """Where each span, bar, escape or unmatched opening is, and whether it is a span."""
    last_run = {len(run[0]): run.start() for run in _TICKS.finditer(line)}
    while mark := _MARK.search(line, start):
        at, start = mark.span()
        if mark[0][0] == "`":
            if last_run.get(len(mark[0]), 0) > at:
                start = next(run.end() for run in _TICKS.finditer(line, start) if run[0] == mark[0])
        elif formula := formula_at(line, at, len(line)):
            start = formula.end
        yield at, start, start > mark.end()
