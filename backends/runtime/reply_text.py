"""Turns a reply's bytes into reasoning and answer, holding back whatever is not yet certain."""

import codecs
from collections.abc import Iterable
from enum import Enum, auto

from backends.runtime.dialects import Dialect


class Markers:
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


class ReplyText:
    """Reasoning opens only at the start, so an answer that mentions a marker keeps it.

    Stop strings apply to the answer alone.
    """

    def __init__(self, dialect: Dialect, reasoning_open: bool, stops: Iterable[str] = ()) -> None:
        self._dialect = dialect
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._markers = {
            _Phase.OPENING: Markers(dialect.opens + dialect.framing),
            _Phase.REASONING: Markers(dialect.closes),
            _Phase.ANSWER: Markers(dialect.framing),
        }
        self._stops = Markers(stops)
        self._phase = _Phase.REASONING if reasoning_open else _Phase.OPENING
        self._undecided = ""
        self._blank = ""  # white space that is shown only if more text follows
        self._thought = False
        self._framed = False
        self._maybe_stop = ""
        self._reasoning = ""
        self._answer = ""
        self.stopped = False

    @property
    def is_reasoning(self) -> bool:
        return self._phase is _Phase.REASONING

    def take(self) -> tuple[str, str]:
        """The answer and the reasoning that have become certain since the last call."""
        taken = self._answer, self._reasoning
        self._answer = self._reasoning = ""
        return taken

    def add(self, data: bytes) -> None:
        self._split(self._decoder.decode(data), final=False)

    def finish(self) -> None:
        """Release held text. Half a character, cut off by a limit, is dropped."""
        self._split("", final=True)
        unframed_blank = self._phase is _Phase.OPENING and not self._framed
        self._add_answer(self._blank if unframed_blank else "", final=True)
        self._blank = ""

    def _split(self, text: str, final: bool) -> None:
        rest = self._undecided + text
        while rest and not self.stopped:
            before, marker, after = self._markers[self._phase].split(rest, final)
            if self._phase is _Phase.OPENING and before.strip():
                rest, self._blank = self._blank + rest, ""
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
        if self._phase is _Phase.ANSWER:
            return
        opens = self._phase is _Phase.OPENING and marker in self._dialect.opens
        self._phase = _Phase.REASONING if opens else _Phase.OPENING
        self._blank, self._framed = "", True

    def _add_text(self, text: str) -> None:
        if self._phase is _Phase.ANSWER:
            self._add_answer(text, final=False)
        elif not (words := text.rstrip()):
            self._blank += text
        else:
            self._reasoning += self._blank + words if self._thought else words.lstrip()
            self._blank, self._thought = text[len(words) :], True

    def _add_answer(self, text: str, final: bool) -> None:
        if not self.stopped:
            shown, stop, self._maybe_stop = self._stops.split(self._maybe_stop + text, final)
            self._answer += shown
            self.stopped = stop is not None
