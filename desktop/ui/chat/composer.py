"""Where a message is typed, with Send, Stop and the reasoning switch."""

import math
import re
from pathlib import Path

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtGui import QImage, QInputMethodEvent, QKeyEvent, QKeySequence, QTextCursor
from PySide6.QtWidgets import QTextEdit, QWidget

from desktop.common.text_input import well_formed
from desktop.ui.flow import Flow
from desktop.ui.widgets import Button, Frame, column, row, set_tip

_SHORTEST = 26


class MessageEdit(QTextEdit):
    submitted = Signal()
    typed = Signal()
    escaped = Signal()
    recalled = Signal()  # Up, with nothing typed
    file_pasted = Signal(object)
    image_pasted = Signal(object)

    def __init__(self, name: str, tallest: int = 220) -> None:
        super().__init__()
        self._composing, self._tallest = False, tallest
        self.setAccessibleName(name)
        self.setAcceptRichText(False)
        self.setTabChangesFocus(True)
        self.document().setDocumentMargin(2)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._fit()

    @property
    def source(self) -> str:
        # toPlainText would turn no-break spaces into ordinary ones.
        raw = self.document().toRawText()
        return well_formed(raw.replace("\u2029", "\n").replace("\u2028", "\n"))

    @property
    def _is_untouched(self) -> bool:
        return self.document().isEmpty() and not self._composing

    def set_source(self, text: str) -> None:
        self.setPlainText(text)
        self.moveCursor(QTextCursor.MoveOperation.End)

    def put_before(self, text: str) -> None:
        """The caret stays where the person is typing."""
        QTextCursor(self.document()).insertText(text)
        self.ensureCursorVisible()

    def _fit(self) -> None:
        height = math.ceil(self.document().size().height())
        self.setFixedHeight(max(_SHORTEST, min(height, self._tallest)))

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        """A dropped file is for the window, and is not typed in as its address."""
        has_files = any(url.isLocalFile() for url in source.urls())
        return not has_files and (source.hasText() or source.hasImage())

    def insertFromMimeData(self, source: QMimeData) -> None:
        """Spreadsheets copy cells as a picture too, and browsers a picture's address as text."""
        text = source.text().strip()
        if files := [url.toLocalFile() for url in source.urls() if url.isLocalFile()]:
            for file in files:
                self.file_pasted.emit(Path(file))
        elif source.hasImage() and re.fullmatch(r"(\w+://\S+)?", text):
            self.image_pasted.emit(QImage(source.imageData()))
        else:
            super().insertFromMimeData(source)

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._composing = bool(event.preeditString())
        if self._composing:
            self.typed.emit()
        super().inputMethodEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and not self._composing:
            self.escaped.emit()
        elif event.matches(QKeySequence.StandardKey.MoveToPreviousLine) and self._is_untouched:
            self.recalled.emit()
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
            if event.text():
                self.typed.emit()
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.insertPlainText("\n")
            self.ensureCursorVisible()
        elif not self._composing:  # else Enter confirms the input method's candidate
            self.submitted.emit()


class Composer(Frame):
    send_requested = Signal()
    stop_requested = Signal()
    think_toggled = Signal(bool)

    def __init__(self, tray: QWidget, attach: QWidget, *tools: QWidget) -> None:
        super().__init__("composer")
        self._has_attachments = self._has_tools = self._is_split = self._is_replying = False
        self._has_web = False
        self.edit = MessageEdit("Message")
        self.show_tool_count(0)
        self.think = Button("Think", name="Think")
        self.think.setCheckable(True)
        set_tip(self.think, "Let the model reason before it answers. Slower, and often better.")
        self.send = Button("Send", self.send_requested.emit, "primary")
        self.stop = Button("Stop", self.stop_requested.emit, "primary")
        set_tip(self.send, "Enter sends. Shift+Enter starts a new line.")
        self.queue = Button("Queue", self.send_requested.emit, name="Queue this message")
        set_tip(self.stop, "Esc")
        set_tip(self.queue, "Enter. It goes when this reply has finished.")
        self.dictate = Button("", None, "quiet", "microphone", "Dictate")
        self.converse = Button("", None, "quiet", "waves", "Conversation")
        set_tip(self.dictate, "Dictate. Or hold its key, which the Chat menu shows.")
        set_tip(self.converse, "Conversation: speak, pause, and hear the answer.")
        for button in (self.dictate, self.converse):
            button.setCheckable(True)
        options, speech = (
            Flow(attach, self.think, *tools, spacing=8),
            row(self.dictate, self.converse, spacing=0),
        )
        buttons = row(options, speech, self.queue, self.send, self.stop)
        buttons.setStretch(0, 1)
        self.rows = column(tray, self.edit, buttons, spacing=6, margins=(14, 12, 12, 10))
        self.setLayout(self.rows)
        self.setFocusProxy(self.edit)

        self.edit.submitted.connect(self.send_requested)
        self.edit.escaped.connect(self.stop_requested)
        self.edit.textChanged.connect(self._enable_send)
        self.think.clicked.connect(self.think_toggled)
        self.show_replying(False)
        self.show_thinking(None)

    @property
    def text(self) -> str:
        return self.edit.source

    def set_text(self, text: str) -> None:
        self.edit.set_source(text)

    def show_replying(self, replying: bool) -> None:
        self.send.setVisible(not replying)
        self.stop.setVisible(replying)
        self._is_replying = replying
        self._enable_send()

    def show_attached(self, has_attachments: bool) -> None:
        self._has_attachments = has_attachments
        self._enable_send()

    def show_tool_count(self, count: int) -> None:
        """Of MCP servers. The sandboxed tools send nothing."""
        self._has_tools = bool(count)
        self._show_promise()

    def show_web(self, is_on: bool) -> None:
        self._has_web = is_on
        self._show_promise()

    def show_split(self, is_split: bool) -> None:
        self._is_split = is_split
        self._show_promise()

    def _show_promise(self) -> None:
        where = "your computers" if self._is_split else "this computer"
        promise = f"Nothing leaves {where}."
        if self._has_tools:
            promise = "Tools may send what they are given."
        elif self._has_web:
            promise = f"Searches and page addresses leave {where}."
        self.edit.setPlaceholderText(f"Ask anything. {promise}")

    def show_thinking(self, thinks: bool | None) -> None:
        """None is a model that cannot reason."""
        self.think.setVisible(thinks is not None)
        self.think.setChecked(bool(thinks))
        self.think.set_label("Think: on" if thinks else "Think: off")

    def _enable_send(self) -> None:
        self.send.setEnabled(self._has_attachments or not self.edit.document().isEmpty())
        self.queue.setVisible(self._is_replying and self.send.isEnabled())
