"""Results go to standard output; progress and notices go to standard error."""

import re
import shutil
import sys
import time
from collections.abc import Sequence
from typing import Self, TextIO

import msgspec

from backends.common.units import count_text
from backends.protocol.events import Delta, Event, Notice, Progress, Started
from desktop.common.progress_text import STAGE_NAMES, progress_figures

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BAR_WIDTH = 20
_LOG_INTERVAL_S = 3  # between progress lines, where they cannot be redrawn
_QUIET_S = 1  # quick loads and reads are not worth a line in a log


def write(text: str, stream: TextIO | None = None) -> None:
    """On a terminal, control characters are dropped: a model's text must not drive it."""
    stream = stream or sys.stdout
    stream.write(_CONTROLS.sub("", text) if stream.isatty() else text)
    stream.flush()


def tell(text: str) -> None:
    write(text + "\n", sys.stderr)


def print_json(value: object) -> None:
    write(msgspec.json.encode(value).decode() + "\n")


def print_result(value: object, sentence: str, as_json: bool) -> None:
    print_json(value) if as_json else write(sentence + "\n")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        write("  ".join(map(str.ljust, row, widths)).rstrip() + "\n")


class Reporter:
    """Shows progress and notices: one redrawn line on a terminal, else a line now and then."""

    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty()
        self._drawn = 0
        self._last = Progress("find")
        self._logged_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.clear()
            tell(event.text)
        elif isinstance(event, Progress):
            (self._draw if self._redraws else self._log)(event)

    def clear(self) -> None:
        if self._drawn:
            self._overwrite("")
            sys.stderr.write("\r")

    def _draw(self, progress: Progress) -> None:
        filled = _BAR_WIDTH * progress.done // progress.total if progress.total else 0
        bar = ("━" * filled).ljust(_BAR_WIDTH, "─") if progress.total else "…"
        line = f"{STAGE_NAMES[progress.stage]} {bar} {progress_figures(progress)}"
        self._overwrite(line[: shutil.get_terminal_size().columns - 1])

    def _overwrite(self, line: str) -> None:
        sys.stderr.write("\r" + line.ljust(self._drawn))
        sys.stderr.flush()
        self._drawn = len(line)

    def _log(self, progress: Progress) -> None:
        last, self._last = self._last, progress
        if progress.stage != last.stage:
            self._logged_at = time.monotonic() - _LOG_INTERVAL_S + _QUIET_S
        starts = progress.stage != last.stage and progress.stage in ("download", "convert")
        ends = progress.stage == "download" and progress.done == progress.total
        due = time.monotonic() - self._logged_at >= _LOG_INTERVAL_S
        if starts or ends or due or progress.note not in ("", last.note):
            self._logged_at = time.monotonic()
            gap = ": " if progress.note and not progress.total else " "
            tell(f"{STAGE_NAMES[progress.stage]}{gap}{progress_figures(progress)}".rstrip())


class ReplyPrinter(Reporter):
    """The answer goes to standard output and the reasoning to standard error, as they come."""

    def __init__(self, streams: bool) -> None:
        super().__init__()
        self._streams = streams
        self._reasoning_open = self._answer_open = False

    def __call__(self, event: Event) -> None:
        super().__call__(event)
        if isinstance(event, Started) and event.dropped_messages:
            left_out = count_text(event.dropped_messages, "old message")
            tell(f"The chat is longer than the context, so the model does not see {left_out}.")
        if isinstance(event, Delta):
            self.clear()
            if self._streams:
                self._print(event)

    def _print(self, delta: Delta) -> None:
        if delta.reasoning:
            write(("" if self._reasoning_open else "Thinking: ") + delta.reasoning, sys.stderr)
            self._reasoning_open = True
        if delta.text:
            self._end_reasoning()
            write(delta.text)
            self._answer_open = not delta.text.endswith("\n")

    def _end_reasoning(self) -> None:
        if self._reasoning_open:
            tell("\n")
            self._reasoning_open = False

    def __exit__(self, *details: object) -> None:
        self.end_line()

    def end_line(self) -> None:
        self.clear()
        self._end_reasoning()
        if self._answer_open:
            write("\n")
        self._answer_open = False
