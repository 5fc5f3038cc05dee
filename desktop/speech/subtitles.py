"""A transcript as text, SRT or WebVTT."""

import html
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol


class Timed(Protocol):
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def text(self) -> str: ...


def clock(seconds: float) -> str:
    """As a player shows it."""
    minutes, second = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{second:02}"
        if minutes > 59
        else f"{minutes}:{second:02}"
    )


def joined(segments: Iterable[Timed]) -> str:
    return "".join(each.text for each in segments).strip()


def as_text(segments: Iterable[Timed]) -> str:
    return "".join(f"{line(each)}\n" for each in segments)


def as_srt(segments: Iterable[Timed]) -> str:
    return "".join(
        f"{number}\n{_times(each, ',')}\n{line(each).replace('-->', '→')}\n\n"
        for number, each in enumerate(segments, 1)
    )


def as_vtt(segments: Iterable[Timed]) -> str:
    cues = (f"{_times(each, '.')}\n{html.escape(line(each), False)}\n\n" for each in segments)
    return "WEBVTT\n\n" + "".join(cues)


FORMATS: dict[str, Callable[[Sequence[Timed]], str]] = {
    "txt": as_text,
    "srt": as_srt,
    "vtt": as_vtt,
}


def line(segment: Timed) -> str:
    return " ".join(segment.text.split())


def _times(segment: Timed, mark: str) -> str:
    def stamp(seconds: float) -> str:
        minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
        hours, minutes = divmod(minutes, 60)
        return f"{hours:02}:{minutes:02}:{milliseconds // 1000:02}{mark}{milliseconds % 1000:03}"

    return f"{stamp(segment.start)} --> {stamp(max(segment.end, segment.start + 0.01))}"
