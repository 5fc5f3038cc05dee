"""A block of code: highlighted, unwrapped, with a Copy button."""

import time
from functools import cache
from typing import Any

from pygments.lexer import Lexer
from pygments.token import Comment, Generic, Keyword, Name, Number, String
from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor, QTextCharFormat, QTextLayout
from PySide6.QtWidgets import QTextEdit

from desktop.ui.text_view import TextView
from desktop.ui.theme import code_font, colours
from desktop.ui.widgets import STRETCH, CopyButton, ElidedLabel, Frame, column, row

_LONGEST_HIGHLIGHTED = 60_000  # characters; lexing more would stall the window
_IDLE_SHARE = 10  # wait this many times as long as highlighting took before doing it again
_COLOUR_NAMES = (
    (Comment, "muted"),
    (Keyword, "keyword"),
    (String, "good"),
    (Number, "accent"),
    (Name.Function, "name"),
    (Name.Class, "name"),
    (Name.Builtin, "name"),
    (Name.Tag, "name"),
    (Generic.Inserted, "good"),
    (Generic.Deleted, "bad"),
)


@cache
def _lexer(language: str) -> Lexer | None:
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@cache
def _colour_name(token_type: Any) -> str | None:
    return next((name for family, name in _COLOUR_NAMES if token_type in family), None)


class CodeBlock(Frame):
    def __init__(self, language: str) -> None:
        super().__init__("code")
        self.language = language
        self.view = TextView(f"{language} code".strip(), "source")
        self.view.setFont(code_font())
        self.view.setLineWrapMode(QTextEdit.LineWrapMode.NoWrap)
        self.view.setTabStopDistance(4 * self.view.fontMetrics().horizontalAdvance(" "))
        copy = CopyButton(lambda: self.view.plain_source, name="Copy code")
        header = row(ElidedLabel(language or "text", "small"), STRETCH, copy, margins=(14, 2, 6, 2))
        body = column(self.view, margins=(14, 12, 14, 10))
        self.setLayout(column(Frame("top", header), body, spacing=0))
        self._lines_done = 0
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._highlight)

    def show_code(self, code: str) -> None:
        if not code.startswith(self.view.plain_source):
            self._lines_done = 0
        self.view.show_plain(code)
        if not self._timer.isActive():
            self._timer.start()

    def _highlight(self) -> None:
        code = self.view.plain_source
        if not self.language or len(code) > _LONGEST_HIGHLIGHTED:
            return
        if not (lexer := _lexer(self.language.lower())):
            return
        began, document = time.perf_counter(), self.view.document()
        lines = _coloured_ranges(lexer, code, self._lines_done)
        block = document.findBlockByNumber(self._lines_done)
        start = block.position()
        for ranges in lines:
            if block.isValid():
                block.layout().setFormats(ranges)
                block = block.next()
        document.markContentsDirty(start, document.characterCount() - start)
        self._lines_done = code.count("\n")  # the last line may still grow
        self._timer.setInterval(round((time.perf_counter() - began) * 1000 * _IDLE_SHARE))


def _coloured_ranges(lexer: Lexer, code: str, skip: int) -> list[list[QTextLayout.FormatRange]]:
    """For each line after the first `skip`."""
    theme = colours()
    lines: list[list[QTextLayout.FormatRange]] = [[]]
    at = 0
    for token_type, text in lexer.get_tokens(code):
        for index, piece in enumerate(text.split("\n")):
            if index:
                lines.append([])
                at = 0
            length = len(piece.encode("utf-16-le")) // 2  # Qt counts UTF-16 units
            if len(lines) > skip and length and (name := _colour_name(token_type)):
                style = QTextCharFormat()
                style.setForeground(QColor(getattr(theme, name)))
                coloured = QTextLayout.FormatRange()
                coloured.start, coloured.length, coloured.format = at, length, style
                lines[-1].append(coloured)
            at += length
    return lines[skip:]
