"""A row of a long list: its data, which is always there, and its widget, while it is on screen."""

from collections.abc import Callable, Hashable
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocument
from PySide6.QtWidgets import QFrame

from desktop.ui.text_view import TextView

_LINE, _LETTERS_PER_LINE = 23, 90


class RowView(QFrame):
    text: TextView | None = None  # the part that can be selected and searched

    def show_data(self, data: Any) -> None:
        raise NotImplementedError

    def click(self, position: int) -> None:
        """A click on the text that was not the start of a selection."""

    def tip(self, position: int) -> str:
        return ""

    def code(self) -> str:
        """All of the code block that this is a part of."""
        return ""


def passive_text(name: str, kind: str) -> TextView:
    """The list handles the mouse and the keys for its rows, so that a selection can span them."""
    view = TextView(name, kind)
    view.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
    view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return view


class Row:
    """This kind has no text of its own."""

    lead = ""  # what goes before its text in a copy
    has_text = False
    kind: Hashable = None  # rows of one kind can take over each other's widgets
    pinned = False  # keeps its widget off screen, because that holds something

    def __init__(self, make: Callable[[], RowView], data: Any, gap: int) -> None:
        self.make, self.data, self.gap = make, data, gap
        self.view: RowView | None = None
        self.height = gap + 30  # a guess, until it has been on screen
        self.is_measured = False  # since its data last changed

    def set_data(self, data: Any) -> None:
        if data != self.data:
            self.data, self.is_measured = data, False
            if self.view:
                self.view.show_data(data)

    def guess_height(self, text: str) -> None:
        self.height = self.gap + _LINE * (1 + max(text.count("\n"), len(text) // _LETTERS_PER_LINE))

    def fill(self, document: QTextDocument) -> None:
        """Put in the same text as its view would show."""

    def document(self) -> QTextDocument:
        if self.view and self.view.text:
            return self.view.text.document()
        self.fill(document := QTextDocument())
        return document


class PlainRow(Row):
    has_text = True

    def __init__(self, make: Callable[[], RowView], text: str, gap: int, lead: str) -> None:
        super().__init__(make, text, gap)
        self.lead = lead
        self.guess_height(text)

    def fill(self, document: QTextDocument) -> None:
        document.setPlainText(self.data)
