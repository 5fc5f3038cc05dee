"""One dictation at a time, from the microphone into a chat's draft."""

import array
import math
from functools import partial

from PySide6.QtCore import QObject, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from backends.protocol.requests import Priority
from desktop.common.jobs import JobRunner
from desktop.inference.pool import ModelPool
from desktop.models.model import Model
from desktop.speech.dictation import LONGEST_SILENCE_S, Dictation, Heard
from desktop.speech.recognition import recognition
from desktop.speech.settings import LANGUAGE, MICROPHONE
from desktop.store.settings import Settings
from desktop.ui.chat.page import ChatPage
from desktop.ui.speech.dictated_text import DictatedText, gap_between
from desktop.ui.speech.microphone import Microphone

TOPIC = "speech"
_QUIETEST_DB = -60


class SpeechListener(QObject):
    changed = Signal()
    level = Signal(float)  # from 0 to 1
    ended = Signal(bool)  # whether all went well, and its chat is still open

    def __init__(self, page: ChatPage, pool: ModelPool, stored: Settings, jobs: JobRunner) -> None:
        super().__init__(page)
        self._page, self._pool, self._stored, self._jobs = page, pool, stored, jobs
        self._dictation: Dictation | None = None
        self._has_left = self._has_failed = False
        self.language = ""  # that was last spoken
        self.microphone = Microphone(self)
        self.microphone.heard.connect(self._hear)
        self.microphone.failed.connect(self._fail)
        self.microphone.seems_muted.connect(partial(page.notices.post, TOPIC))
        page.flushing.connect(self._leave)

    @property
    def is_busy(self) -> bool:
        """It goes on for a moment after the microphone has closed."""
        return self._dictation is not None

    def start(self, model: Model, is_one_turn: bool) -> None:
        page = self._page
        page.notices.withdraw(TOPIC)
        self.microphone.open(self._stored.get(MICROPHONE))
        likely = self.language if is_one_turn else ""
        self._dictation = dictation = Dictation(self._stored.get(LANGUAGE), is_one_turn, likely)
        self._text, self._chat = DictatedText(page.composer.edit), (page.store, page.chat_id)
        self._has_left = self._has_failed = False

        def work(listener: Listener, cancel: CancelToken) -> bool:
            # At idle priority, or it would hold off the speculative prefill of its own words.
            with recognition(self._pool, model, listener, cancel, Priority.IDLE) as engine:
                return dictation.run(
                    engine, lambda heard: self._jobs.post(partial(self._write, heard))
                )

        self._jobs.start(
            work, self._end, on_failure=self._end, on_cancelled=lambda: self._end(None)
        )
        page.composer.edit.typed.emit()  # so the chat's model loads meanwhile
        self.changed.emit()

    def finish(self) -> None:
        self.microphone.close()
        if self._dictation:
            self._dictation.finish()
            self.changed.emit()

    def _hear(self, samples: bytes) -> None:
        if self._dictation:
            self._dictation.feed(samples)
            peak = max(map(abs, array.array("h", samples[len(samples) % 2 :][-2048:])), default=0)
            self.level.emit(max(0, 1 - 20 * math.log10((peak + 1) / 32768) / _QUIETEST_DB))

    def _leave(self) -> None:
        if self._dictation:
            self._has_left = True
            self._text.keep()
            self.finish()

    def _write(self, heard: Heard) -> None:
        page, (store, chat_id) = self._page, self._chat
        if heard.text and not self._has_failed:
            page.notices.withdraw(TOPIC)
        if (page.store, page.chat_id) == self._chat:
            self._text.show(heard)
        elif heard.is_final and (text := self._text.beyond_kept(heard)):
            with page.saving():
                draft = store.unsent.draft(chat_id)
                store.unsent.set_draft(chat_id, draft + gap_between(draft, text) + text)

    def _fail(self, failure: Failure) -> None:
        self._has_failed = True
        self._page.notices.post(TOPIC, failure)
        self.finish()

    def _end(self, outcome: bool | Failure | None) -> None:
        if isinstance(outcome, Failure):
            self._fail(outcome)
        elif outcome:
            minutes = LONGEST_SILENCE_S // 60
            self._page.notices.post(TOPIC, f"The microphone closed after {minutes} silent minutes.")
        self.microphone.close()
        self.language = self._dictation.spoken_language if self._dictation else ""
        self._dictation = None
        self.changed.emit()
        self.ended.emit(outcome is False and not (self._has_failed or self._has_left))
