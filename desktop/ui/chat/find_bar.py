"""Find in the open chat."""

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit

from desktop.common.text_input import well_formed
from desktop.store.chats import Chats
from desktop.ui.chat.transcript import Transcript
from desktop.ui.notices import announce
from desktop.ui.widgets import Button, Frame, Label, row
from desktop.ui.worker import Worker

_TYPING_PAUSE_MS = 120
_BATCH = 500


class FindBar(Frame):
    closed = Signal()

    def __init__(self, chats: Chats, transcript: Transcript, worker: Worker) -> None:
        super().__init__("top")
        self.chats, self._transcript, self._worker = chats, transcript, worker
        self._matches: list[tuple[str, int]] = []  # a message, and which match within it
        self._index = 0
        self.field, self.count = QLineEdit(placeholderText="Find in this chat"), Label("", "small")
        self.field.setAccessibleName("Find in chat")
        self.setLayout(
            row(
                self.field,
                self.count,
                Button("", lambda: self.step(-1), "quiet", "up", "Previous match"),
                Button("", lambda: self.step(1), "quiet", "down", "Next match"),
                Button("", self.dismiss, "quiet", "close", "Close find"),
                margins=(16, 6, 10, 6),
            )
        )
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._pause.timeout.connect(self._search)
        self.field.textChanged.connect(lambda: self._pause.start())
        self.hide()

    def open(self) -> None:
        self.show()
        self.field.selectAll()
        self.field.setFocus()
        self._search()

    def dismiss(self) -> None:
        if self.isVisible():
            self.hide()
            self._matches = []
            self._transcript.mark("", None)
            self.closed.emit()

    def step(self, by: int) -> None:
        shown = set(self._transcript.branch)
        self._matches = [match for match in self._matches if match[0] in shown]
        sought = self.field.text()
        if self._matches:
            self._index = (self._index + by) % len(self._matches)
            message_id, occurrence = self._matches[self._index]
            self._transcript.go_to(message_id, sought, occurrence)
        else:
            self._transcript.mark("", None)
        found = f"{self._index + 1:,} of {len(self._matches):,}" if self._matches else "Not found"
        self.count.setText(found if sought else "")
        announce(self, self.count.text())

    def _search(self) -> None:
        typed, chats, branch = self.field.text(), self.chats, self._transcript.branch
        sought = well_formed(typed).lower()

        def find(*_: object) -> list[tuple[str, int]]:
            return [
                (saved.id, occurrence)
                for start in range(0, len(branch) if sought else 0, _BATCH)
                for saved in chats.messages(branch[start : start + _BATCH])
                for occurrence in range(saved.message.text.lower().count(sought))
            ]

        def show(matches: list[tuple[str, int]]) -> None:
            if typed == self.field.text() and self.isVisible():
                self._matches, self._index = matches, 0
                self.step(-1)  # the latest first, since that is where one is in a chat

        self._worker.start(find, show)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.dismiss()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.step(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        else:
            super().keyPressEvent(event)
