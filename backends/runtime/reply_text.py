"""Turns a reply's bytes into reasoning, answer and calls, holding back what is not yet certain."""

import codecs
import re
from collections.abc import Iterable
from enum import Enum, auto

from backends.protocol.messages import CallPart
from backends.runtime import loose_calls
from backends.runtime.calls import CallChecker
from backends.runtime.loose_calls import HeldCalls, LooseCalls, Place
from backends.runtime.marker_finder import MarkerFinder
from backends.runtime.reasoning_formats import ReasoningFormat
from backends.runtime.slots import common_prefix_length
from backends.runtime.tool_call_formats import NO_CALLS
from backends.runtime.tool_parsers import has_open_parameter


class _Phase(Enum):
    OPENING = auto()  # nothing but white space and framing so far
    REASONING = auto()
    ANSWER = auto()
    CALL = auto()


class ReplyText:
    """Reasoning opens only at the start, so an answer that mentions a marker keeps it.

    Stop strings apply to the answer alone, unless one is a whole marker or control token.
    """

    def __init__(
        self,
        reasoning_format: ReasoningFormat,
        reasoning_open: bool,
        stops: Iterable[str] = (),
        checker: CallChecker | None = None,
        is_constrained: bool = False,
    ) -> None:
        self._reasoning_format, self._checker = reasoning_format, checker
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._call_format = calls = checker.call_format if checker else NO_CALLS
        self._loose = LooseCalls(checker, is_constrained) if checker else None
        call_markers = loose_calls.MARKERS if checker else set()
        closers = tuple(call_markers - loose_calls.OPENERS)  # left over from a loose call
        anywhere = reasoning_format.framing + calls.framing + calls.opens + calls.ends_turn
        markers = {
            _Phase.OPENING: reasoning_format.opens + calls.bare_opens + anywhere + closers,
            _Phase.REASONING: reasoning_format.closes,
            _Phase.ANSWER: anywhere,
            _Phase.CALL: calls.closes + calls.opens + calls.ends_turn,
        }
        self._markers = {phase: MarkerFinder(each) for phase, each in markers.items()}
        self._turn_ends = MarkerFinder(calls.ends_turn)
        self._thought_ends = MarkerFinder(calls.ends_turn + reasoning_format.closes)
        self._marker_text = "".join(reasoning_format.markers + anywhere + calls.closes)
        self._call_syntax = calls.syntax + "".join(call_markers)
        self._hidden: set[str] = set()  # control tokens that are read, but never shown
        self.stop_at(stops)
        self._phase = _Phase.REASONING if reasoning_open else _Phase.OPENING
        self._place = Place()
        self._held: HeldCalls | None = None
        self._undecided = ""
        self._whitespace = ""  # white space that is shown only if more text follows
        self._thought = self._framed = self._answered = False
        self._maybe_stop = self._reasoning = self._answer = self._given = ""
        self._call_opening = self._call = ""
        self.calls: list[CallPart] = []
        self.stopped = False
        self.stop_text: str | None = None

    def stop_at(self, stops: Iterable[str]) -> None:
        self._stop_texts = tuple(stops)
        self._stops = MarkerFinder(self._stop_texts)

    @property
    def is_reasoning(self) -> bool:
        return self._phase is _Phase.REASONING

    @property
    def is_settled(self) -> bool:
        """Whether it stands outside any character and any marker."""
        return not self._undecided and not self._decoder.getstate()[0]

    @property
    def may_be_answer(self) -> bool:
        """Whether what was added last is, or may yet prove to be, part of the answer."""
        if self._phase is _Phase.OPENING:
            return not self._framed or bool(self._undecided or self._held)
        return self._phase is _Phase.ANSWER

    @property
    def open_call(self) -> str:
        """What follows the opening marker of the call that is being written."""
        if self._phase is not _Phase.CALL:
            return ""
        is_bare = self._call_opening in self._call_format.bare_opens
        return self._call_opening * is_bare + self._call + self._undecided

    @property
    def call_length(self) -> int:
        return len(self._held.text if self._held and not self.is_reasoning else self._call)

    def take(self) -> tuple[str, str]:
        """The answer and the reasoning that have become certain since the last call."""
        answer, reasoning = self._answer, self._reasoning
        self._answer = self._reasoning = ""
        for token in self._hidden:
            answer, reasoning = answer.replace(token, ""), reasoning.replace(token, "")
        return answer, reasoning

    def forget(self) -> None:
        """Nothing that was added so far will be shown, though it may still be held back."""
        self.take()
        held = self._held.text if self._held else self.open_call.removesuffix(self._undecided)
        gap = self._whitespace if self._phase is _Phase.OPENING and not self._framed else ""
        self._given = "" if self.is_reasoning else gap + held + self._undecided
        self._maybe_stop = ""

    def add(self, data: bytes) -> None:
        self._split(self._decoder.decode(data), final=False)

    def add_control(self, data: bytes) -> bool:
        """Whether it may be shown. Most mean nothing in a reply, and are dropped."""
        token = data.decode(errors="replace")
        if token in self._stop_texts:
            self._split("", final=True)
            self._settle(is_whole=True)
            self._stop(token)
        elif token in self._marker_text:
            self.add(data)
            return True
        elif self._phase is _Phase.CALL or any(
            token in each for each in (self._call_syntax, *self._stop_texts)
        ):
            self._hidden.add(token)
            self.add(data)
        return False

    def finish(self, by_itself: bool = True) -> None:
        """Release held text. Half a character, cut off by a limit, is dropped."""
        self._split("", final=True)
        self._settle(by_itself)
        unframed_whitespace = self._phase is _Phase.OPENING and not self._framed
        self._add_answer(self._whitespace if unframed_whitespace else "", final=True)
        self._whitespace = ""

    def _settle(self, is_whole: bool) -> None:
        """The turn is over, so what is held must be one thing or the other."""
        while self._held:
            if is_whole:
                self._held.finish()
            else:
                self._held.give_up()
            self._split(self._release(), final=True)
        if self._phase is _Phase.CALL:
            self._end_call("", is_whole)

    def _split(self, text: str, final: bool) -> None:
        rest, self._undecided = self._undecided + text, ""
        while rest and not self.stopped:
            rest = self._split_held(rest, final) if self._held else self._split_once(rest, final)

    def _split_once(self, text: str, final: bool) -> str:
        """Deals with the start of the text, and returns the rest unless that is undecided."""
        before, marker, after = self._markers[self._phase].split(text, final)
        if self._loose and self._phase is not _Phase.CALL:
            if marker in self._call_format.opens and self._place.after(before).in_code:
                before, marker, after = text[: len(before) + 1], "", text[len(before) + 1 :]
            is_first = self._phase is _Phase.OPENING and not self._answered
            at, is_partial = self._loose.find(text, self._place, is_first, final)
            if at < len(before) and not (self._phase is _Phase.OPENING and text[:at].strip()):
                self._add_text(text[:at])
                if is_partial:
                    self._undecided = text[at:]
                    return ""
                self._held = self._loose.hold(self._place, self.is_reasoning)
                return text[at:]
        if self._phase is _Phase.OPENING and before.strip():  # other markers count from there on
            first = len(before) - len(before.lstrip()) + 1
            self._add_text(text[:first])
            return text[first:]
        self._add_text(before)
        if marker is None:
            self._undecided = after
            return ""
        if marker and not self.stopped:
            self._pass_marker(marker)
        return after

    def _split_held(self, text: str, final: bool) -> str:
        assert self._held
        ends = self._thought_ends if self.is_reasoning else self._turn_ends
        before, marker, after = ends.split(text, final)
        if self._held.add(before):
            return self._release() + text[len(before) :]
        if marker is None:
            self._undecided = after
            return ""
        if marker in self._call_format.ends_turn:
            self._held.finish()
        else:
            self._held.give_up()
        return self._release() + marker + after

    def _release(self) -> str:
        """Returns the held text that has yet to be dealt with."""
        assert self._held
        held, self._held = self._held, None
        if held.calls:
            self._add_answer("", final=True)
            self.calls += held.calls
            self._open_anew()
        else:
            self._add_text(held.text[: held.end])
        return held.text[held.end :]

    def _open_anew(self, phase: _Phase = _Phase.OPENING) -> None:
        self._phase, self._framed, self._place = phase, True, Place()
        self._whitespace = self._given = ""

    def _stop(self, named: str | None = None) -> None:
        self._add_answer("", final=True)
        if not self.stopped:
            self.stopped, self.stop_text = True, named

    def _pass_marker(self, marker: str) -> None:
        calls = self._call_format
        if self._phase is _Phase.CALL:
            if calls.closes and marker not in calls.ends_turn and _is_inside_a_value(self._call):
                self._call += marker
                return
            self._end_call(marker if marker in calls.closes else "", True)
        if marker in self._stop_texts:
            self._stop(marker)
        elif marker in calls.ends_turn:
            self._stop()
        elif marker in calls.opens + calls.bare_opens:
            self._add_answer("", final=True)
            self._phase, self._call_opening, self._whitespace = _Phase.CALL, marker, ""
        elif self._phase is not _Phase.ANSWER:
            opens = self._phase is _Phase.OPENING and marker in self._reasoning_format.opens
            self._open_anew(_Phase.REASONING if opens else _Phase.OPENING)

    def _end_call(self, closing: str, is_whole: bool) -> None:
        assert self._checker
        body, self._call = self._call, ""
        if not closing:  # a slip may have made its marker look like part of a value
            inside = loose_calls.without_closers(body)
            body, closing = inside, body[len(inside) :]
        if calls := self._checker.calls_in(self._call_opening, body, closing, is_whole):
            self.calls += calls
            self._open_anew()
        else:
            self._phase = _Phase.ANSWER
            self._add_text(self._call_opening + body + closing)

    def _add_text(self, text: str) -> None:
        if self._phase is _Phase.CALL:
            self._call += text
            return
        if self._loose:
            self._place = self._place.after(text)
        if self._phase is _Phase.ANSWER:
            self._add_answer(text, final=False)
        elif not (words := text.rstrip()):
            self._whitespace += text
        elif self._phase is _Phase.REASONING:
            self._reasoning += self._whitespace + words if self._thought else words.lstrip()
            self._whitespace, self._thought = text[len(words) :], True
        else:
            text, self._whitespace = self._whitespace + text, ""
            if self._framed:  # drop the gap after a marker, but keep a code block's indent
                gap = text[: len(text) - len(text.lstrip())]
                text = text[gap.rfind("\n") + 1 or len(gap) :]
            self._phase, self._answered = _Phase.ANSWER, True
            self._add_answer(text, final=False)

    def _add_answer(self, text: str, final: bool) -> None:
        if self._given:
            repeated = common_prefix_length(text, self._given)
            self._given = self._given[repeated:] if repeated == len(text) else ""
            text = text[repeated:]
        if not self.stopped:
            shown, stop, self._maybe_stop = self._stops.split(self._maybe_stop + text, final)
            self._answer += shown
            self.stopped, self.stop_text = stop is not None, stop


def _is_inside_a_value(body: str) -> bool:
    """An argument may quote the markers of its own call."""
    if body.lstrip().startswith(("{", "[")):
        return re.sub(r"\\.", "", body).count('"') % 2 == 1
    if has_open_parameter(body):
        return not body.rstrip().endswith("</function>")
    return body.count('<|"|>') % 2 == 1 or body.count("<arg_value>") > body.count("</arg_value>")
