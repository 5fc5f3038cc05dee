"""Puts heard words in the composer. A draft is replaced, unless the person has edited it."""

import re

from PySide6.QtGui import QTextCursor

from desktop.speech.dictation import Heard
from desktop.ui.chat.composer import MessageEdit

_UNSPACED = "\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)")
_NEEDS_NO_SPACE = re.compile(rf"[\s{_UNSPACED}]|$")


def gap_between(before: str, text: str) -> str:
    return "" if _NEEDS_NO_SPACE.match(before[-1:]) or _NEEDS_NO_SPACE.match(text) else " "


class DictatedText:
    def __init__(self, edit: MessageEdit) -> None:
        self._edit = edit
        self._draft: QTextCursor | None = None  # it selects the words that may be replaced
        self._shown = ""
        self._written = self._kept = 0  # words of this phrase: in all, and now the person's own

    def keep(self) -> None:
        """What is there stays as it is."""
        self._kept, self._draft = self._written, None

    def beyond_kept(self, heard: Heard) -> str:
        words = _WORD.findall(heard.text)
        text, self._written = "".join(words[self._kept :]).strip(), max(self._kept, len(words))
        if heard.is_final:
            self._written = self._kept = 0
        return text

    def show(self, heard: Heard) -> None:
        cursor = self._draft
        if cursor and cursor.selectedText() != self._shown:
            cursor.setPosition(cursor.selectionEnd())
            self.keep()
        if not cursor:
            cursor = self._edit.textCursor()
            cursor.setPosition(cursor.selectionEnd())  # what is selected is not typed over
        start, document = cursor.selectionStart(), self._edit.document()
        text = self.beyond_kept(heard)
        before = document.characterAt(start - 1) if start else ""
        after = document.characterAt(cursor.selectionEnd())
        self._shown = (
            text and gap_between(before, text) + text + gap_between(text, after) * after.isalnum()
        )
        if self._shown != cursor.selectedText():
            cursor.insertText(self._shown)
            cursor.setPosition(start, QTextCursor.MoveMode.KeepAnchor)
            self._edit.ensureCursorVisible()
            self._edit.typed.emit()
        self._draft = None if heard.is_final else cursor
