"""The prompts that match a line such as "/rev", listed above it while it is typed."""

import re
from collections.abc import Callable, Mapping, Sequence

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QListWidget

from desktop.tools.mcp.offers import Offer
from desktop.ui.chat.composer import MessageEdit
from desktop.ui.notices import announce

_MOST_SHOWN = 5
_STEPS = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
_CHOOSING = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab)


class SlashList(QListWidget):
    """The caret stays in the message, so that a path can be typed straight through it."""

    def __init__(
        self,
        edit: MessageEdit,
        prompts: Callable[[], Mapping[str, Sequence[Offer]]],
        choose: Callable[[str, Offer, QTextCursor], object],
    ) -> None:
        super().__init__()
        self._edit, self._prompts, self._choose = edit, prompts, choose
        self._matches: list[tuple[str, Offer]] = []
        self.setAccessibleName("Matching prompts")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.hide()
        self.itemClicked.connect(self._take)
        edit.typed.connect(self._match)
        edit.textChanged.connect(self.hide)
        edit.cursorPositionChanged.connect(self.hide)

    def _match(self) -> None:
        cursor = self._edit.textCursor()
        if not (cursor.atBlockEnd() and (typed := re.fullmatch(r"/(\S*)", cursor.block().text()))):
            return
        start = re.compile(rf"(?<![^\W_]){re.escape(typed[1])}", re.IGNORECASE)
        self._matches = [
            (name, prompt)
            for name, prompts in self._prompts().items()
            for prompt in prompts
            if start.search(f"{prompt.key} {prompt.title} {name}")
        ]
        self.clear()
        for name, prompt in self._matches:
            self.addItem(" · ".join(filter(None, [prompt.title, name, prompt.description])))
        if self._matches:
            self.setFixedHeight(self.sizeHintForRow(0) * min(self.count(), _MOST_SHOWN))
            self._edit.installEventFilter(self)
            self.show()
            self._select(0)

    def _select(self, at: int) -> None:
        self.setCurrentRow(at % self.count())
        announce(self, self.currentItem().text())

    def _take(self) -> None:
        typed = self._edit.textCursor()
        typed.movePosition(QTextCursor.MoveOperation.StartOfBlock, QTextCursor.MoveMode.KeepAnchor)
        self.hide()
        self._choose(*self._matches[self.currentRow()], typed)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        is_key = event.type() == QEvent.Type.KeyPress and watched is self._edit
        if not (is_key and isinstance(event, QKeyEvent) and self.isVisible()):
            return super().eventFilter(watched, event)
        key = event.key()
        if step := next((step for each, step in _STEPS.items() if each == key), 0):
            self._select(self.currentRow() + step)
        elif key in _CHOOSING and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._take()
        elif key == Qt.Key.Key_Escape:
            self.hide()
        else:
            return False
        return True
