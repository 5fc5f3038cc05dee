"""Words from a microphone as they are spoken. Audio is dropped as soon as it is transcribed."""

import queue
from collections.abc import Callable
from typing import NamedTuple

from backends.protocol.requests import Transcribe
from desktop.speech.recognition import Recognition
from desktop.speech.subtitles import joined
from desktop.speech.windows import FRAME_S, MARGIN_S, SpeechWindows, Window

LONGEST_SILENCE_S = 120
_PHRASE_PAUSE_S, _TURN_PAUSE_S = 1.5, 1.1
_DRAFT_EVERY_S = 0.8


class Heard(NamedTuple):
    """A draft is replaced by whatever is heard next."""

    text: str
    is_final: bool


class Dictation:
    """One thread feeds it, while another runs it. With `is_one_turn`, a pause ends it."""

    def __init__(self, language: str, is_one_turn: bool = False, likely_language: str = "") -> None:
        self._language, self._is_one_turn = language, is_one_turn
        self.spoken_language = language or likely_language
        self._inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._settled: tuple[int, int, str] | None = None  # a draft that was made in a pause

    def feed(self, samples: bytes) -> None:
        self._inbox.put(samples)

    def finish(self) -> None:
        """What has been fed is still transcribed."""
        self._inbox.put(None)

    def run(self, engine: Recognition, tell: Callable[[Heard], object]) -> bool:
        """Returns whether it ended by itself, after a long silence."""
        pause_s = _TURN_PAUSE_S if self._is_one_turn else _PHRASE_PAUSE_S
        windows = SpeechWindows(engine.detect_voice, pause_s)
        drafted = last_words = 0
        with engine.cancel.on_cancel(self.finish):
            while True:
                arrived = [
                    self._inbox.get(),
                    *(self._inbox.get() for _ in range(self._inbox.qsize())),
                ]
                engine.cancel.check()
                windows.add(b"".join(filter(None, arrived)))
                is_last, has_words = None in arrived, False
                while window := windows.next(is_last):
                    tell(Heard(text := self._text(engine, window, is_settled=True), True))
                    windows.take(window.end)
                    has_words, last_words = has_words or bool(text), window.end
                silence = windows.silence()
                if is_last or (self._is_one_turn and has_words and silence is None):
                    return False
                if (window := windows.next(is_last=True)) and silence is not None:
                    is_settled = silence > MARGIN_S + FRAME_S
                    # A pause may end the phrase, and a draft begun now would delay that.
                    is_due = not silence and (window.end - drafted) * FRAME_S > _DRAFT_EVERY_S
                    if is_due or (is_settled and window.end != drafted):
                        tell(Heard(self._text(engine, window, is_settled), False))
                        drafted = window.end
                elif (windows.heard - last_words) * FRAME_S > LONGEST_SILENCE_S:
                    return True

    def _text(self, engine: Recognition, window: Window, is_settled: bool) -> str:
        if self._settled and self._settled[:2] == window[:2]:
            return self._settled[2]
        found = engine.transcribe(
            Transcribe(
                window.samples,
                self._language,
                self.spoken_language,
                has_times=False,
                is_draft=not is_settled,
            )
        )
        text = joined(found.segments)
        if is_settled:
            self._settled = window.start, window.end, text
            self.spoken_language = found.language if text else self.spoken_language
        return text
