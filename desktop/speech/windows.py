"""Cuts a stream of audio into windows for Whisper: only where somebody speaks, and in pauses.

So no word lies across two windows, and the model never hears the silence in which it invents them.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from backends.protocol.speech import FRAME, SAMPLE_RATE, WINDOW_S

FRAME_S = FRAME / SAMPLE_RATE
_FRAME_BYTES = 2 * FRAME
_STARTS, _GOES_ON = 0.5, 0.3  # a voice's probability


def frames(seconds: float) -> int:
    return round(seconds / FRAME_S)


_LEAD_IN = frames(1)  # heard again, since the detector remembers nothing
_SHORTEST = frames(0.16)  # a click or a knock is shorter
_MARGIN = frames(0.4)  # for the soft start and end of a word
MARGIN_S = _MARGIN * FRAME_S
_LONGEST, _EARLIEST_CUT = frames(WINDOW_S) - 1, frames(18)
_FULL_STOP = frames(0.6)


class Window(NamedTuple):
    start: int  # in frames, from the start of the stream
    end: int
    samples: bytes


class _Run(NamedTuple):
    start: int
    end: int


class SpeechWindows:
    """It holds only what has not been taken yet. A silence of `pause_s` ends a window."""

    def __init__(self, detect_voice: Callable[[bytes], list[float]], pause_s: float) -> None:
        self._detect_voice, self._pause = detect_voice, frames(pause_s)
        self._samples, self._lead_in = bytearray(), b""
        self._is_voice: list[bool] = []
        self._first = 0  # the frame that those begin with

    @property
    def heard(self) -> int:
        return self._first + len(self._is_voice)

    def add(self, samples: bytes) -> None:
        self._samples += samples
        judged = len(self._is_voice) * _FRAME_BYTES
        new = bytes(self._samples[judged : len(self._samples) // _FRAME_BYTES * _FRAME_BYTES])
        if not new:
            return
        is_voice = bool(self._is_voice) and self._is_voice[-1]
        for chance in self._detect_voice(self._lead_in + new)[-len(new) // _FRAME_BYTES :]:
            self._is_voice.append(is_voice := chance >= (_GOES_ON if is_voice else _STARTS))
        self._lead_in = (self._lead_in + new)[-_LEAD_IN * _FRAME_BYTES :]
        speech = next(self._speech(), None)
        self.take((speech.start if speech else self.heard - _SHORTEST) - _MARGIN)

    def take(self, end: int) -> None:
        """Drops all before that frame."""
        if (count := end - self._first) > 0:
            del self._samples[: count * _FRAME_BYTES], self._is_voice[:count]
            self._first = end

    def voice_between(self, start: int, end: int) -> float:
        """In seconds."""
        return sum(self._is_voice[max(0, start - self._first) : end - self._first]) * FRAME_S

    def silence(self) -> float | None:
        """Seconds since the last speech that has not been taken, if there is any."""
        ends = [run.end for run in self._speech()]
        return (self.heard - ends[-1]) * FRAME_S if ends else None

    def next(self, is_last: bool = False) -> Window | None:
        """The first window, once it is complete or, with `is_last`, as far as it goes."""
        if not (speech := next(self._speech(), None)):
            return None
        start = max(self._first, speech.start - _MARGIN)
        limit = start + _LONGEST
        pauses = self._pauses()
        for pause in (each for each in pauses if each.start <= limit):
            if pause.end - pause.start >= self._pause or (is_last and pause is pauses[-1]):
                return self._window(start, min(pause.start + _MARGIN, pause.end, limit))
        if self.heard <= limit:
            return None
        return self._window(start, self._cut(start + _EARLIEST_CUT, limit))

    def shortened(self, window: Window) -> Window:
        """To about its first half."""
        third = (window.end - window.start) // 3
        return self._window(window.start, self._cut(window.start + third, window.end - third))

    def _pauses(self) -> list[_Run]:
        runs = list(self._speech())
        starts = [*(run.start for run in runs[1:]), self.heard]
        return [_Run(run.end, then) for run, then in zip(runs, starts, strict=True)]

    def _cut(self, low: int, high: int) -> int:
        """In the longest pause between those frames, which most likely ends a sentence."""
        if pauses := [each for each in self._pauses() if low <= each.start <= high - 2]:
            best = max(
                pauses, key=lambda each: (min(each.end - each.start, _FULL_STOP), each.start)
            )
            return min(best.start + _MARGIN, (best.start + best.end + 1) // 2, high)
        samples = np.frombuffer(self._window(low, high).samples, "<i2").astype(np.float32)
        loudness = np.square(samples).reshape(-1, FRAME).mean(1)
        return low + 1 + int(np.convolve(loudness, np.ones(3), "valid").argmin())

    def _window(self, start: int, end: int) -> Window:
        first, last = ((frame - self._first) * _FRAME_BYTES for frame in (start, end))
        return Window(start, end, bytes(self._samples[first:last]))

    def _speech(self) -> Iterator[_Run]:
        at = self._first
        for is_voice, run in itertools.groupby(self._is_voice):
            at += (length := len(list(run)))
            if is_voice and length >= _SHORTEST:
                yield _Run(at - length, at)
