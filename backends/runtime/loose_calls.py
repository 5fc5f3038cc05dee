"""Calls that lack their family's markers, and calls inside reasoning that is never closed.

Text that starts like one is held back, and released if it proves to be prose or a code sample.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from backends.protocol.messages import CallPart
from backends.runtime.calls import CallChecker, unfenced
from backends.runtime.tool_call_formats import TOOL_CALL_FORMATS
from backends.runtime.tool_parsers import has_open_parameter

_ROWS = TOOL_CALL_FORMATS
OPENERS = {"<|python_start|>", *(each for row in _ROWS for each in row.opens if each[0] in "<[")}
CLOSERS = {"<|python_end|>", *(each for row in _ROWS for each in row.closes)} - {"<|end|>"}
_FRAMING = {each for row in _ROWS for each in row.framing}
MARKERS = OPENERS | CLOSERS | _FRAMING
_FENCE = re.compile(r"\s*(?:```|~~~)")
_INDENT = 4  # from here on, a line is code


def _any_of(texts: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(texts, key=len, reverse=True)))})"


_START = re.compile(rf"(?:\s*{_any_of(MARKERS)})*\s*")
_END = re.compile(rf"{_any_of(CLOSERS | _FRAMING)}|</function>|</[^<>\s]{{0,20}}invoke>")
_BETWEEN = re.compile(rf"(?:\s*{_any_of(CLOSERS | _FRAMING)})*\s*")
_CANDIDATE = re.compile(r"[<\[]|(?:^|(?<=\n))[ \t]*(?P<first>\S)")


@dataclass(frozen=True)
class Place:
    """Where in its Markdown a reply has got to."""

    line: str = ""
    in_fence: bool = False

    def after(self, text: str) -> "Place":
        *lines, line = (self.line + text).split("\n")
        fences = sum(bool(_FENCE.match(each)) and each.count("```") < 2 for each in lines)
        return Place(line, self.in_fence ^ (fences % 2 == 1))

    @property
    def in_code(self) -> bool:
        return self.in_fence or self.line.count("`") % 2 == 1

    @property
    def starts_line(self) -> bool:
        return not self.in_fence and len(self.line) < _INDENT and not self.line.strip()


class LooseCalls:
    def __init__(self, checker: CallChecker, tags_only: bool = False) -> None:
        """`tags_only` is for an answer that is itself JSON, or held to a grammar."""
        import regex  # only it can say that a text may yet come to match

        self.checker = checker
        name, python = rf"(?:functions\.)?{_any_of(checker.tools)}", checker.call_format.is_pythonic
        key = r"""["']?{}["']?\s*:\s*""".format
        lead = key("(?:type|id)") + r"""["'][\w-]*["'],\s*"""
        nested = key("(?:function|tool_calls)") + r"\[?\s*\{\s*"
        named = key("(?:name|tool_name|tool|function)") + rf"""["']{name}["']"""
        in_json = rf"""\[?\s*\{{\s*(?:{lead}|{nested})*(?:{named}|["']arguments["'])"""
        inner = r"<function=|<[^<>\s]{0,20}invoke name="
        unwrapped = rf"call:{name}\{{|{name}(?:\n?<arg_key>|\[ARGS\]|\[CALL_ID\]|:\d+<\|)"
        wrapped = rf"(?:{_any_of(OPENERS | _FRAMING)}\s*)+"
        tagged = rf"{inner}|{wrapped}(?:{inner}|\[?\s*\{{|call:|\[?{name})"
        on_a_line = rf"{tagged}|{unwrapped}|{in_json}|\[\s*{name}\("
        bare = rf"{name}\(\s*(?:\)|[\w-]+\s*=)"
        fenced = rf"```(?:json|xml)?\n\s*(?:{on_a_line})|```tool_\w+\n\s*(?:{on_a_line}|{bare})"
        first = f"{on_a_line}|{fenced}" + f"|{bare}" * python
        # Undecided text is matched again for each token, so a gap in it has a limit.
        self._tagged, self._on_a_line, self._first = (
            regex.compile(each.replace(r"\s*", r"\s{0,32}+"))
            for each in ((tagged,) * 3 if tags_only else (tagged, on_a_line, first))
        )

    def find(self, text: str, place: Place, is_first: bool, final: bool) -> tuple[int, bool]:
        """Where a call may start, else the text's length; and whether more text must decide."""
        passed = 0
        for candidate in _CANDIDATE.finditer(text):
            at = candidate.end() - 1
            place, passed = place.after(text[passed:at]), at
            pattern = self._on_a_line if place.starts_line else self._tagged
            if is_first and not text[:at].strip() and len(place.line) < _INDENT:
                pattern = self._first
            if found := pattern.match(text, at, partial=not final):
                return at, found.partial
        return len(text), False

    def hold(self, place: Place, in_reasoning: bool) -> "HeldCalls":
        return HeldCalls(self.checker, self._on_a_line, place.starts_line and not in_reasoning)


@dataclass
class HeldCalls:
    """They are calls if the turn ends with them, or at once if they stand alone in closed tags."""

    checker: CallChecker
    starts: Any
    stands_alone: bool
    text: str = ""
    calls: list[CallPart] = field(default_factory=list)
    end: int = 0  # of the text that is dealt with, as `calls` or else as prose
    _scanned: int = 0

    def add(self, more: str) -> bool:
        """Whether that decides it."""
        self.text += more
        while not (self.calls and self.stands_alone):
            start = self._next_start()
            if self.calls and start < len(self.text):
                if any(marker.startswith(self.text[start:]) for marker in CLOSERS | _FRAMING):
                    return False
                if not self.starts.match(self.text, start, partial=True):
                    return self.give_up()
            if self.text.startswith("`") or not (
                end := _END.search(self.text, max(start, self._scanned))
            ):
                self._scanned = max(self._scanned, len(self.text) - 64)
                return False
            self._scanned = end.end()
            if not has_open_parameter(self.text[start : end.end()]):
                self._read(start, end.end())
        return True

    def finish(self) -> None:
        """The turn has ended by itself."""
        start = self._next_start()
        if start < len(self.text) and not self._read(start, len(self.text)):
            self.give_up()

    def give_up(self) -> bool:
        self.calls, self.end = [], self.end or 1
        return True

    def _next_start(self) -> int:
        between = _BETWEEN.match(self.text, self.end)
        return between.end() if between and self.calls else self.end

    def _read(self, start: int, end: int) -> bool:
        written = self.text[start:end]
        body = without_closers(_START.sub("", unfenced(written), count=1))
        # Tags leave no doubt that a call was meant, whatever it names.
        any_name = self.stands_alone and written.startswith("<")
        if calls := self.checker.loose_calls_in(body, written, any_name):
            self.calls += calls
            self.end = end
        return bool(calls)


def without_closers(body: str) -> str:
    while closer := next((c for c in CLOSERS | _FRAMING if body.rstrip().endswith(c)), None):
        body = body.rstrip().removesuffix(closer)
    return body
