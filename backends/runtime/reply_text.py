"""Turns a reply's bytes into reasoning, answer and calls, holding back what is not yet certain."""

import codecs
import re
from collections.abc import Iterable
from enum import Enum, auto
from itertools import chain

from backends.protocol.messages import CallPart
from backends.runtime.calls import CallChecker
from backends.runtime.reasoning_formats import ReasoningFormat
from backends.runtime.tool_call_formats import NO_CALLS


class MarkerFinder:
    """Finds any of some strings in text that arrives in pieces."""

    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = sorted(filter(None, markers), key=len, reverse=True)

    def split(self, text: str, final: bool) -> tuple[str, str | None, str]:
        """The text before the first marker, the marker, and the rest.

        With no marker, the rest is the end of the text that may yet become one.
        """
        if not self._markers:
            return text, None, ""
        undecided = len(text) if final else min(_start_of_partial(text, m) for m in self._markers)
        found = [(at, marker) for marker in self._markers if (at := text.find(marker)) >= 0]
        if found:
            at, marker = min(found, key=lambda match: match[0])
            if at <= undecided:
                return text[:at], marker, text[at + len(marker) :]
        return text[:undecided], None, text[undecided:]


def _start_of_partial(text: str, marker: str) -> int:
    at = text.find(marker[0], max(0, len(text) - len(marker) + 1))
    while at >= 0 and not marker.startswith(text[at:]):
        at = text.find(marker[0], at + 1)
    return len(text) if at < 0 else at


class _Phase(Enum):
    OPENING = auto()  # nothing but white space and framing so far
    REASONING = auto()
    ANSWER = auto()
    CALL = auto()


class ReplyText:
    """Reasoning opens only at the start, so an answer that mentions a marker keeps it.

    Stop strings apply to the answer alone.
    """

    def __init__(
        self,
        reasoning_format: ReasoningFormat,
        reasoning_open: bool,
        stops: Iterable[str] = (),
        checker: CallChecker | None = None,
    ) -> None:
        self._reasoning_format, self._checker = reasoning_format, checker
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        call_format = checker.call_format if checker else NO_CALLS
        self._call_format, self._call_opens = (
            call_format,
            call_format.opens + call_format.bare_opens,
        )
        anywhere = (
            reasoning_format.framing
            + call_format.framing
            + call_format.opens
            + call_format.ends_turn
        )
        markers = {
            _Phase.OPENING: reasoning_format.opens + call_format.bare_opens + anywhere,
            _Phase.REASONING: reasoning_format.closes,
            _Phase.ANSWER: anywhere,
            _Phase.CALL: (call_format.closes or call_format.opens) + call_format.ends_turn,
        }
        self._markers = {phase: MarkerFinder(each) for phase, each in markers.items()}
        self._marker_text = "".join(chain(*markers.values())).encode()
        self._stops = MarkerFinder(stops)
        self._phase = _Phase.REASONING if reasoning_open else _Phase.OPENING
        self._undecided = ""
        self._whitespace = ""  # white space that is shown only if more text follows
        self._thought = False
        self._framed = False
        self._maybe_stop = ""
        self._reasoning = ""
        self._answer = ""
        self._call_opening = self._call = ""
        self.calls: list[CallPart] = []
        self.stopped = False
        self.stop_text: str | None = None

    @property
    def is_reasoning(self) -> bool:
        return self._phase is _Phase.REASONING

    @property
    def may_be_answer(self) -> bool:
        """Whether what was added last is, or may yet prove to be, part of the answer."""
        if self._phase is _Phase.OPENING:
            return not self._framed or bool(self._undecided)
        return self._phase is _Phase.ANSWER

    @property
    def call_length(self) -> int:
        return len(self._call)

    def needs(self, control_token: bytes) -> bool:
        return self._phase is _Phase.CALL or control_token in self._marker_text

    def take(self) -> tuple[str, str]:
        """The answer and the reasoning that have become certain since the last call."""
        taken = self._answer, self._reasoning
        self._answer = self._reasoning = ""
        return taken

    def add(self, data: bytes) -> None:
        self._split(self._decoder.decode(data), final=False)

    def finish(self, by_itself: bool = True) -> None:
        """Release held text. Half a character, cut off by a limit, is dropped."""
        self._split("", final=True)
        if self._phase is _Phase.CALL:
            self._end_call("", by_itself)
        unframed_whitespace = self._phase is _Phase.OPENING and not self._framed
        self._add_answer(self._whitespace if unframed_whitespace else "", final=True)
        self._whitespace = ""

    def _split(self, text: str, final: bool) -> None:
        rest = self._undecided + text
        while rest and not self.stopped:
            before, marker, after = self._markers[self._phase].split(rest, final)
            if self._phase is _Phase.OPENING and before.strip():
                rest, self._whitespace = self._whitespace + rest, ""
                if self._framed:  # drop the gap after a marker, but keep a code block's indent
                    gap = rest[: len(rest) - len(rest.lstrip())]
                    rest = rest[gap.rfind("\n") + 1 or len(gap) :]
                self._phase = _Phase.ANSWER
                continue
            self._add_text(before)
            rest = after
            if marker is None:
                break
            self._pass_marker(marker)
        self._undecided = rest

    def _pass_marker(self, marker: str) -> None:
        if self._phase is _Phase.CALL:
            if marker in self._call_format.closes and _ends_inside_a_string(self._call):
                self._call += marker
                return
            self._end_call(marker if marker in self._call_format.closes else "", True)
        if marker in self._call_format.ends_turn:
            self._add_answer("", final=True)
            self.stopped = True
        elif marker in self._call_opens:
            self._add_answer("", final=True)
            self._phase, self._call_opening, self._whitespace = _Phase.CALL, marker, ""
        elif self._phase is not _Phase.ANSWER:
            opens = self._phase is _Phase.OPENING and marker in self._reasoning_format.opens
            self._phase = _Phase.REASONING if opens else _Phase.OPENING
            self._whitespace, self._framed = "", True

    def _end_call(self, closing: str, is_whole: bool) -> None:
        assert self._checker
        body, self._call = self._call, ""
        self._phase, self._framed = _Phase.OPENING, True
        if calls := self._checker.calls_in(self._call_opening, body, closing, is_whole):
            self.calls += calls
        else:
            self._add_answer(self._call_opening + body, final=False)

    def _add_text(self, text: str) -> None:
        if self._phase is _Phase.CALL:
            self._call += text
        elif self._phase is _Phase.ANSWER:
            self._add_answer(text, final=False)
        elif not (words := text.rstrip()):
            self._whitespace += text
        else:
            self._reasoning += self._whitespace + words if self._thought else words.lstrip()
            self._whitespace, self._thought = text[len(words) :], True

    def _add_answer(self, text: str, final: bool) -> None:
        if not self.stopped:
            shown, stop, self._maybe_stop = self._stops.split(self._maybe_stop + text, final)
            self._answer += shown
            self.stopped, self.stop_text = stop is not None, stop


def _ends_inside_a_string(body: str) -> bool:
    """A JSON argument may quote the marker that would close its call."""
    return body.lstrip().startswith(("{", "[")) and re.sub(r"\\.", "", body).count('"') % 2 == 1
