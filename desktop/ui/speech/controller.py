"""Dictation, reading aloud, and the conversation that takes them in turns.

The microphone is closed while a reply is read, so the app never hears itself.
"""

import time
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QGuiApplication, QKeyEvent
from PySide6.QtWidgets import QApplication, QWidget

from backends.protocol.failure import Failure, HomespunError
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.speech import models
from desktop.speech.settings import READS_REPLIES
from desktop.ui.chat.page import ChatPage
from desktop.ui.models.manager import ModelManager
from desktop.ui.speech.bar import SpeechBar
from desktop.ui.speech.listener import TOPIC, SpeechListener
from desktop.ui.speech.speaker import Speaker

_HELD_S = 0.5  # a shorter press leaves it on
_ECHO_MS = 350  # for the last word to leave the speakers and the room
_PAINT_MS = 100
_MODIFIERS = (Qt.Key.Key_Control, Qt.Key.Key_Shift, Qt.Key.Key_Alt, Qt.Key.Key_Meta)


class SpeechController(QObject):
    def __init__(
        self,
        page: ChatPage,
        replies: GenerationController,
        manager: ModelManager,
        offer_model: Callable[[], None],
    ) -> None:
        super().__init__(page)
        self._page, self._replies, self._registry = page, replies, manager.registry
        self._stored, self._offer_model = manager.registry.settings, offer_model
        self.listener = SpeechListener(page, manager.pool, self._stored, manager.worker)
        self.speaker = Speaker(self, self._stored)
        self.bar = SpeechBar(self.stop)
        page.composer.rows.insertWidget(0, self.bar)
        self.is_conversing = self._sends_when_written = False
        self._held_since: float | None = None
        self._last_reply = ""  # each is begun only once
        self._next_turn = QTimer(self, singleShot=True, interval=_ECHO_MS)
        self._next_turn.timeout.connect(self._listen)
        self.listener.level.connect(self.bar.show_level)
        self.listener.ended.connect(self._written)
        self.speaker.finished.connect(
            lambda: self._next_turn.start() if self.is_conversing else None
        )
        self.speaker.failed.connect(self._fail)
        for changed in (self.listener.changed, self.speaker.changed):
            changed.connect(self._show)
        self.bar.went_out_of_sight.connect(self._close_microphone)
        page.flushing.connect(self.stop)
        page.stopped.connect(self.stop)
        page.delays_sending = self._delays_sending

    def dictate(self) -> None:
        if self.listener.is_busy:
            self.stop()
            return
        self.stop()
        self._listen()
        if QGuiApplication.keyboardModifiers() & Qt.KeyboardModifier.ControlModifier:
            self._held_since = time.monotonic()  # only now, as opening may have been slow
            self._show()

    def converse(self) -> None:
        was_conversing = self.is_conversing
        self.stop()
        if not (was_conversing or self.listener.is_busy):
            self.is_conversing = True
            self._listen()
            # After the microphone, since the system's voices may take seconds to start.
            QTimer.singleShot(_PAINT_MS, self, self._start_voice)

    def _start_voice(self) -> None:
        try:
            if self.is_conversing:
                self.speaker.engine.state()
        except HomespunError as error:
            self._fail(error.failure)

    def read(self, reply_id: str, text: str) -> None:
        """Or stops, if it is reading that one."""
        was_reading = self.speaker.reading == reply_id
        self.stop()
        if not was_reading and self._begin_reading(reply_id):
            live = self._replies.live.get(reply_id)
            self.speaker.extend(live.shown.text if live else text, not live)

    def follow(self, reply: LiveReply, has_ended: bool = False) -> None:
        is_free = self.speaker.reading is None and not self.listener.is_busy
        is_new = reply.id != self._last_reply and reply.chat_id == self._page.chat_id
        if is_new and is_free and not reply.other_model:
            self._last_reply, prefix = reply.id, reply.turn.prefix
            if self.is_conversing or self._stored.get(READS_REPLIES):
                self._begin_reading(reply.id, prefix.message.text if prefix else "")
        if reply.id == self.speaker.reading:
            if reply.stopped or reply.failure:
                self.stop()
            else:
                self.speaker.extend(reply.shown.text, has_ended)
        if has_ended and reply.id == self._last_reply:
            self._last_reply = ""  # it may be continued

    def stop(self) -> None:
        self.is_conversing = self._sends_when_written = False
        self._next_turn.stop()
        self.speaker.stop()
        self.listener.finish()
        self._show()

    def _close_microphone(self) -> None:
        if self.is_conversing or self.listener.microphone.is_open:
            self.stop()

    def _fail(self, failure: Failure) -> None:
        self.stop()
        self._page.notices.post(TOPIC, failure)

    def _begin_reading(self, reply_id: str, heard_before: str = "") -> bool:
        self._last_reply = reply_id
        try:
            self.speaker.begin(reply_id, self.listener.language * self.is_conversing, heard_before)
        except HomespunError as error:
            self._fail(error.failure)
        return self.speaker.reading is not None

    def _listen(self) -> None:
        if not (installed := models.installed(self._registry)):
            self.stop()
            self._offer_model()
        elif self._page.composer.isVisible() and not self.listener.is_busy:
            try:
                self.listener.start(installed[0], self.is_conversing)
                self._page.composer.setFocus()
            except HomespunError as error:
                self._fail(error.failure)
        else:
            self.stop()

    def _delays_sending(self) -> bool:
        """Or the last words would be left behind."""
        if self.listener.is_busy:
            self._sends_when_written = True
            self.listener.finish()
        else:
            self.speaker.stop()
        return self.listener.is_busy

    def _written(self, went_well: bool) -> None:
        sends, self._sends_when_written = self._sends_when_written or self.is_conversing, False
        if sends and went_well:
            self._page.send()
        if not (went_well and self._replies.active_in(self._page.chat_id)):
            self.is_conversing = False
        self._show()

    def _show(self) -> None:
        is_open, is_busy = self.listener.microphone.is_open, self.listener.is_busy
        if self.is_conversing:
            state = (
                "Listening. Pause to send."
                if is_busy
                else "Answering. A key or a click interrupts."
            )
            self.bar.show_state(state, "End conversation", is_open)
        elif is_busy:
            state = "Listening…" if is_open else "Writing the last words…"
            self.bar.show_state(state, "Stop dictating" * is_open, is_open)
        else:
            self.bar.show_state(
                "Reading aloud…" * (self.speaker.reading is not None), "Stop reading", False
            )
        self._page.composer.dictate.setChecked(is_open and not self.is_conversing)
        self._page.composer.converse.setChecked(self.is_conversing)
        self._held_since = self._held_since if is_open else None
        application = QApplication.instance()
        assert application
        application.removeEventFilter(self)  # it sees every event, so only while it is needed
        if self._held_since or (self.is_conversing and not is_busy):
            application.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        is_key = isinstance(event, QKeyEvent) and not event.isAutoRepeat()
        if self._held_since:
            if event.type() == QEvent.Type.KeyRelease and is_key:
                was_held, self._held_since = time.monotonic() - self._held_since > _HELD_S, None
                self.stop() if was_held else self._show()
        elif isinstance(watched, QWidget) and self._interrupts(event):
            self._interrupt()
            return is_key and watched is not self.bar.button
        return False

    def _interrupts(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.KeyPress and isinstance(event, QKeyEvent):
            is_meant = event.key() not in (*_MODIFIERS, Qt.Key.Key_Escape)
        else:
            is_meant = event.type() == QEvent.Type.MouseButtonPress
        # Allowing a tool's call takes a click, too.
        return is_meant and not any(each.asking for each in self._replies.live.values())

    def _interrupt(self) -> None:
        if not self._next_turn.isActive():
            self.speaker.stop()
            self._replies.stop(self._page.chat_id)
            self._next_turn.start()
