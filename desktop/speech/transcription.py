"""From a recording to its transcript, a window at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from backends.protocol.events import Listener, Progress
from backends.protocol.requests import Transcribe
from backends.protocol.speech import SAMPLE_RATE, Recognised, Segment
from desktop.speech.recognition import Recognition
from desktop.speech.recordings import Recording
from desktop.speech.windows import FRAME_S, SpeechWindows, Window, frames

_PAUSE_S = 4  # after a longer one, Whisper often takes the window for ended
_LEFT_OPEN_S, _LEFT_UNSAID_S = 0.3, 2  # of voice after the last segment
_LONGEST_TOKEN_S, _SKIPPED_S = 0.6, 4  # a token is usually said in half that


@dataclass
class Transcriber:
    """For one recording."""

    recognition: Recognition
    language: str = ""
    prompt: str = ""
    temperature: float = 0
    _seconds: Counter[str] = field(default_factory=Counter)

    @property
    def main_language(self) -> str:
        """Empty, if none was given and nobody has spoken."""
        return self.language or next((name for name, _ in self._seconds.most_common(1)), "")

    def segments(self, recording: Recording, listener: Listener) -> Iterator[Segment]:
        def pieces() -> Iterator[bytes]:
            listener(Progress("transcribe", 0, round(recording.seconds)))
            done = 0
            for piece in recording.pieces():
                yield piece
                seconds = (done := done + len(piece)) // (2 * SAMPLE_RATE)
                total = recording.seconds and max(seconds, round(recording.seconds))
                listener(Progress("transcribe", seconds, int(total)))

        return self.segments_in(pieces())

    def segments_in(self, pieces: Iterable[bytes]) -> Iterator[Segment]:
        windows = SpeechWindows(self.recognition.detect_voice, _PAUSE_S)
        for piece in pieces:
            windows.add(piece)
            while window := windows.next():
                yield from self._take(window, windows)
        while window := windows.next(is_last=True):
            yield from self._take(window, windows)

    def _transcribe(self, window: Window) -> Recognised:
        return self.recognition.transcribe(
            Transcribe(
                window.samples, self.language, self.main_language, self.prompt, self.temperature
            )
        )

    def _take(self, window: Window, windows: SpeechWindows) -> Iterator[Segment]:
        while _skips_speech(found := self._transcribe(window), window, windows):
            window = windows.shortened(window)
        end, offset = window.end, window.start * FRAME_S
        if found.segments:
            reached = window.start + frames(found.segments[-1].end)
            left_s = windows.voice_between(reached, window.end)
            is_unfinished = left_s > (_LEFT_OPEN_S if found.has_more else _LEFT_UNSAID_S)
            end = reached if is_unfinished and reached > window.start else end
        windows.take(end)
        for each in found.segments:
            self._seconds[found.language] += round(each.end - each.start)
            yield replace(
                each, start=round(offset + each.start, 2), end=round(offset + each.end, 2)
            )


def _skips_speech(found: Recognised, window: Window, windows: SpeechWindows) -> bool:
    """Whisper sometimes passes over whole sentences, as when the speaker changes."""
    ends = [window.start + frames(each.end) for each in found.segments]
    return any(
        windows.voice_between(start, end) > _LONGEST_TOKEN_S * len(each.tokens) + _SKIPPED_S
        for each, start, end in zip(found.segments, [window.start, *ends], ends, strict=False)
    )
