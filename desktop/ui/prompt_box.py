"""A box for a system prompt: it grows with its text, and opens larger."""

import math

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QResizeEvent, QTextCursor
from PySide6.QtWidgets import QDialog, QPlainTextEdit

from desktop.common.text_input import well_formed
from desktop.ui.widgets import STRETCH, Button, Label, column, row


class PromptBox(QPlainTextEdit):
    edited = Signal(str)

    def __init__(self, name: str, placeholder: str, fewest_lines: int, most_lines: int) -> None:
        super().__init__(placeholderText=placeholder, tabChangesFocus=True)
        self.setAccessibleName(name)
        self._fewest_lines, self._most_lines = fewest_lines, most_lines
        self._editor: QDialog | None = None
        self.larger = Button("", self.open_larger, "quiet", "expand", "Open larger")
        self.textChanged.connect(lambda: self.edited.emit(self.text))
        self.document().documentLayout().documentSizeChanged.connect(self._fit)

    @property
    def text(self) -> str:
        return well_formed(self.toPlainText())

    def show_text(self, text: str) -> None:
        """What is stored. Undo cannot go back from it, into another chat's text."""
        if self._editor:
            self._editor.reject()
        with QSignalBlocker(self):
            self.setPlainText(text)
        self._fit()

    def replace_text(self, text: str) -> None:
        """As one edit, which Ctrl+Z takes back."""
        if text != self.text:
            cursor = QTextCursor(self.document())
            cursor.beginEditBlock()
            cursor.select(QTextCursor.SelectionType.Document)
            cursor.insertText(text)
            cursor.endEditBlock()
            self.moveCursor(QTextCursor.MoveOperation.Start)

    def open_larger(self) -> None:
        """Each key goes straight to this box, so closing the editor in any way loses nothing."""
        if self._editor:
            return
        window, name = self.window(), self.accessibleName()
        self._editor = editor = QDialog(window)
        editor.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        editor.setWindowTitle("Homespun")
        editor.resize(min(760, window.width() - 40), min(620, window.height() - 40))
        box = QPlainTextEdit(placeholderText=self.placeholderText(), tabChangesFocus=True)
        box.setAccessibleName(f"{name}, larger")
        box.setReadOnly(self.isReadOnly())
        box.setPlainText(self.text)
        box.moveCursor(QTextCursor.MoveOperation.End)
        box.textChanged.connect(lambda: self.setPlainText(box.toPlainText()))
        note = Label("" if self.isReadOnly() else "Saved as you type.", "small")
        bottom = row(note, STRETCH, Button("Done", editor.accept, "primary"))
        editor.setLayout(column(Label(name, "heading"), box, bottom, margins=(20, 18, 20, 18)))
        editor.finished.connect(self._forget_editor)
        editor.open()
        box.setFocus()

    def _forget_editor(self) -> None:
        self._editor = None

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        document, margins = self.document(), self.contentsMargins()
        line = self.fontMetrics().lineSpacing() + 1  # a laid-out line is rounded up
        block, height, most = document.firstBlock(), 0.0, self._most_lines * line
        while block.isValid() and height < most:
            height += self.blockBoundingRect(block).height()
            block = block.next()
        height = min(max(height, self._fewest_lines * line + document.documentMargin()), most)
        edges = margins.top() + margins.bottom() + document.documentMargin() + 2
        self.setFixedHeight(math.ceil(height + edges))
