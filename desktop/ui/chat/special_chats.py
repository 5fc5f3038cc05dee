"""The chats that are not in the history's list: the temporary one, and one that is in the bin."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from desktop.chat.generation import GenerationController
from desktop.chat.temporary import UNSTARTED, TemporaryChat
from desktop.ui.chat.page import ChatPage
from desktop.ui.widgets import Button, Frame, Label, row

_UNDO_MS = 120_000  # longer than its notice, which stays while it is pointed at


def _strip(text: str, *buttons: Button) -> Frame:
    layout = row(Label(text, "muted", wraps=True), *buttons, spacing=6, margins=(14, 4, 6, 4))
    layout.setStretch(0, 1)
    strip = Frame("queued", layout)
    strip.hide()
    return strip


class SpecialChats(QObject):
    """There is one temporary chat at a time."""

    changed = Signal(object)  # the temporary chat's id, or None
    closing = Signal(object)  # the documents of one that is gone

    def __init__(
        self,
        page: ChatPage,
        replies: GenerationController,
        make_temporary: Callable[[], TemporaryChat],
        restore: Callable[[str], object],
    ) -> None:
        super().__init__(page)
        self._page, self._replies, self._make = page, replies, make_temporary
        self._keep = Button("Save it", self.save, "quiet", name="Save this chat")
        discard = Button("Discard", self.discard, "quiet", name="Discard this chat")
        self._temporary = _strip("Temporary. It is gone when you quit.", self._keep, discard)
        back = Button("Restore", lambda: restore(page.chat_id or ""), "primary")
        self._binned = _strip("This chat is in the bin. Restore it to go on with it.", back)
        for strip in (self._temporary, self._binned):
            page.notice_place.addWidget(strip)
        for signal in (page.opened, page.refreshed):
            signal.connect(self._show)

    def start_temporary(self) -> None:
        page = self._page
        page.flush()
        self._drop()
        page.temporary = self._make()
        page.open(UNSTARTED)

    def discard(self) -> None:
        page = self._page
        page.flush()
        self._drop()
        if page.is_temporary:
            page.new()
        self._show()

    def save(self) -> None:
        page = self._page
        page.flush()
        if (temporary := page.temporary) and (chat := temporary.chat):
            with page.saving():
                temporary.save_to(page.history, chat)
                page.temporary = None
                page.open(chat.id)
                page.chats_changed.emit()
                self._close(temporary)

    def _drop(self) -> None:
        page = self._page
        if not (old := page.temporary):
            return
        self._replies.stop(old.id)
        page.temporary = None
        if not old.is_empty:
            undo = Button("Undo", partial(self._bring_back, old))
            page.notices.tell("discarded", "Discarded the temporary chat.", [undo])
        card = page.notices.cards.get("discarded")

        def close() -> None:
            if page.temporary is not old:
                if page.notices.cards.get("discarded") is card:
                    page.notices.withdraw("discarded")
                self._close(old)

        QTimer.singleShot(_UNDO_MS, self, close)

    def _close(self, temporary: TemporaryChat) -> None:
        self.closing.emit(temporary.service.documents)
        temporary.close()

    def _bring_back(self, old: TemporaryChat) -> None:
        self._page.flush()
        self._drop()
        self._page.temporary = old
        self._page.open(old.id)

    def _show(self) -> None:
        page = self._page
        self._temporary.setVisible(page.is_temporary)
        self._binned.setVisible(page.is_binned)
        is_writing = any(reply.is_temporary for reply in self._replies.live.values())
        self._keep.setVisible(page.chat_id is not None and not is_writing)
        self.changed.emit(page.temporary.id if page.temporary else None)
