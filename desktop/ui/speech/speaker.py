"""Reads a reply with the system's voices, a sentence at a time, also while it is written."""

import re
import sys

from PySide6.QtCore import QLocale, QObject, Qt, Signal
from PySide6.QtTextToSpeech import QTextToSpeech, QVoice

from backends.protocol.failure import Failure, HomespunError
from desktop.speech.sentences import sentences
from desktop.speech.settings import VOICE
from desktop.store.settings import Settings

_HOW_TO_GET_ONE = {
    "darwin": "Add one in System Settings → Accessibility → Spoken Content.",
    "win32": "Add one in Settings → Time & language → Speech.",
}.get(sys.platform, "Install the packages speech-dispatcher and espeak-ng, and try again.")
_MAY_END_A_SENTENCE = re.compile(r"[.!?…؟।。！？\n]")
_State = QTextToSpeech.State


def engine_names() -> list[str]:
    """Qt's test engine speaks no sound. On Windows, WinRT has the newer voices."""
    return sorted(set(QTextToSpeech.availableEngines()) - {"mock"}, reverse=True)


def open_engine(parent: QObject) -> QTextToSpeech:
    for name in engine_names():
        engine = QTextToSpeech(name, parent)
        if engine.state() != _State.Error and engine.availableVoices():
            return engine
        engine.deleteLater()
    raise HomespunError("engine", "This computer has no voice to read with.", _HOW_TO_GET_ONE)


def voices_for(engine: QTextToSpeech, locale: QLocale) -> list[QVoice]:
    """The engine is left speaking that language, if it can."""
    known = [each for each in engine.availableLocales() if each.language() == locale.language()]
    if known:
        engine.setLocale(locale if locale in known else known[0])
    return engine.availableVoices()


class Speaker(QObject):
    changed = Signal()
    finished = Signal()  # by itself
    failed = Signal(object)

    def __init__(self, parent: QObject, stored: Settings) -> None:
        super().__init__(parent)
        self._stored = stored
        self._engine: QTextToSpeech | None = None
        self.reading: str | None = None  # the reply's id
        self._text, self._is_whole, self._is_speaking = "", False, False
        self._sentences: list[str] = []
        self._said = self._parsed = 0

    @property
    def engine(self) -> QTextToSpeech:
        """Raises if there is no voice."""
        if not self._engine:
            self._engine = open_engine(self)
            self._usual_locale = self._engine.locale()
            self._engine.stateChanged.connect(self._follow, Qt.ConnectionType.QueuedConnection)
        return self._engine

    def begin(self, reply_id: str, language: str = "", heard_before: str = "") -> None:
        self.stop()
        engine, chosen = self.engine, self._stored.get(VOICE)
        wanted = chosen.locale or language
        locale = QLocale(wanted) if wanted else self._usual_locale
        if chosen.locale or locale.language() != engine.locale().language():
            voices = voices_for(engine, locale)
            if voice := next((each for each in voices if each.name() == chosen.name), None):
                engine.setVoice(voice)
        engine.setRate(chosen.rate)
        self.reading, self._text, self._is_whole = reply_id, "", False
        self._sentences, self._said, self._parsed = [], len(sentences(heard_before, False)), 0
        self.changed.emit()

    def extend(self, text: str, is_whole: bool) -> None:
        """With all of the reply so far."""
        self._text, self._is_whole = text, is_whole
        self._say_next()

    def stop(self) -> None:
        was_reading, self.reading, self._is_speaking = self.reading is not None, None, False
        if self._engine and was_reading:
            self._engine.stop(QTextToSpeech.BoundaryHint.Immediate)
            self.changed.emit()

    def _say_next(self) -> None:
        if self.reading is None or self._is_speaking:
            return
        # A sentence is known to have ended only once the next has begun.
        is_new = self._is_whole or _MAY_END_A_SENTENCE.search(self._text, max(0, self._parsed - 8))
        if self._said >= len(self._sentences) and is_new:
            self._sentences, self._parsed = sentences(self._text, self._is_whole), len(self._text)
        if self._said < len(self._sentences):
            self._is_speaking, self._has_begun, self._said = True, False, self._said + 1
            self.engine.say(self._sentences[self._said - 1])
        elif self._is_whole:
            self.reading = None
            self.changed.emit()
            self.finished.emit()

    def _follow(self, state: QTextToSpeech.State) -> None:
        if not self._is_speaking:
            return
        if state == _State.Error:
            message = f"The voice failed: {self.engine.errorString().rstrip('.')}."
            self.stop()
            self.engine.deleteLater()
            self._engine = None
            self.failed.emit(Failure("engine", message, _HOW_TO_GET_ONE))
        elif state == _State.Speaking:
            self._has_begun = True
        elif (
            state == _State.Ready and self._has_begun
        ):  # else it is the end of one that was stopped
            self._is_speaking = False
            self._say_next()
