"""Notices when a terminal has added to the chat that the window shows."""

import contextlib
from collections.abc import Iterator

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from desktop.chat.generation import GenerationController
from desktop.chat.outside_change import OutsideChange
from desktop.store.chats import Chats
from desktop.store.records import SavedMessage
from desktop.ui.notices import Notices

_INTERVAL_MS = 250


class OutsideWatch(QObject):
    """It looks when the person comes back to the window, and polls only while a reply is being
    written elsewhere, so an idle window does no work."""

    outdated = Signal()

    def __init__(self, page: QWidget, chats: Chats, replies: GenerationController) -> None:
        super().__init__(page)
        self._page, self._chats, self._replies = page, chats, replies
        self._chat_id = ""
        self._shown: list[str] = []
        self._last: list[SavedMessage] = []
        self.running: str | None = None  # the reply that is being written elsewhere
        self._timer = QTimer(self, singleShot=True, interval=_INTERVAL_MS)
        self._timer.timeout.connect(self.look)
        if isinstance(application := QGuiApplication.instance(), QGuiApplication):
            application.focusWindowChanged.connect(self._look_if_open)

    def note_shown(self, chats: Chats, chat_id: str, branch: list[str]) -> None:
        self._chats, self._chat_id, self._shown = chats, chat_id, branch
        self._last = self._chats.messages(branch[-1:])
        is_running = any(map(_is_open, self._last)) and self._replies.is_busy_elsewhere(chat_id)
        self.running = branch[-1] if is_running else None
        if is_running:
            self._timer.start()

    def change(self) -> OutsideChange:
        if not (self._shown and (chat := self._chats.get(self._chat_id))):
            return OutsideChange()
        tree = self._chats.tree(chat.id)
        return OutsideChange.between(self._shown, tree.branch(chat.leaf_id), tree.parents)

    @contextlib.contextmanager
    def telling(self, notices: Notices) -> Iterator[None]:
        """For a block that ends by showing the chat, which may have gone on elsewhere."""
        change = self.change()
        yield
        notices.withdraw("elsewhere")
        if not change.added <= set(self._shown):
            notices.tell("elsewhere", f"{change} What was added is behind the arrows.")
        elif change.displaced:
            notices.tell("elsewhere", f"{change} What was shown is behind the arrows.")
        elif change:
            notices.tell("elsewhere", str(change))

    def look(self) -> None:
        if not self._shown or self._replies.active_in(self._chat_id):
            return
        if self.running or self.change() or self._chats.messages(self._shown[-1:]) != self._last:
            self.outdated.emit()

    def _look_if_open(self) -> None:
        if self._page.window().isVisible():
            self.look()


def _is_open(saved: SavedMessage) -> bool:
    details = saved.details
    return saved.message.role == "assistant" and (
        not details or (details.finish_reason in (None, "tool_calls") and not details.failure)
    )
