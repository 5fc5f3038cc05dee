"""Deleting, forking and quoting the open chat's messages, and what its transcript keeps."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer

from backends.protocol.failure import HomespunError
from desktop.store.chats import Chats
from desktop.store.records import SavedMessage
from desktop.ui.chat.edits import EditKeeper, add_to_composer
from desktop.ui.chat.view import ChatView
from desktop.ui.text.rows import RowView
from desktop.ui.widgets import Button
from desktop.ui.worker import Worker

if TYPE_CHECKING:
    from desktop.store.removal import Removed

_TOPIC = "message deleted"


class MessageActions(QObject):
    def __init__(self, page: ChatView, worker: Worker) -> None:
        super().__init__(page)
        self._page, self._transcript, self._worker = page, page.transcript, worker
        self._edits = EditKeeper(page)
        self._deleted: list[tuple[Chats, Removed, str]] = []  # each with its notice; last is next
        # Later, since a notice is also withdrawn when the next takes its place.
        self._erasing = QTimer(self, singleShot=True, interval=0)
        self._erasing.timeout.connect(self._erase_if_past_undoing)
        page.notices.changed.connect(self._erasing.start)
        page.opened.connect(self._forget_temporary)
        page.refreshed.connect(self._show_summary)
        self._transcript.delete_asked.connect(self.delete)
        self._transcript.fork_asked.connect(self.fork)
        self._transcript.quoted.connect(self.quote)

    def quote(self, text: str) -> None:
        if text.strip() and not self._page.is_binned:
            lines = (f"> {line}".rstrip() for line in text.strip("\n").split("\n"))
            add_to_composer(self._page, "\n".join(lines) + "\n\n")

    def quote_selection(self) -> None:
        if text := self._transcript.selected_text():
            self.quote(text)
        else:
            self._page.notices.tell("quote", "Select some text in the chat to quote it.")

    def copy_last(self) -> None:
        last = self._page.chats.messages(self._transcript.branch[-2:])
        if replies := [each for each in last if each.message.role == "assistant"]:
            live = self._transcript.live.get(replies[-1].id)
            self._transcript.put_on_clipboard((live.shown if live else replies[-1].message).text)

    def fork_last(self) -> None:
        for saved in self._page.chats.messages(self._transcript.branch[-1:]):
            self.fork(saved)

    def delete_last(self) -> None:
        for saved in self._page.chats.messages(self._transcript.branch[-1:]):
            self.delete(saved)

    def fork(self, saved: SavedMessage) -> None:
        from desktop.store import copying

        page = self._page
        with page.saving():
            if page.is_temporary:
                message = "A temporary chat cannot be forked, since a fork is saved."
                raise HomespunError("usage", message, "Copy what you want to keep.")
            if saved.id in self._transcript.live or saved.id == self._transcript.running_elsewhere:
                raise HomespunError("usage", "This reply is not saved yet.", "Let it end first.")
            page.flush()
            chat = copying.fork(page.chats, page.chat_id or "", saved.id)
            page.open(chat.id)
            page.chats_changed.emit()
            page.composer.setFocus()
            page.notices.tell("forked", f"This is a new chat, “{chat.title}”.")

    def delete(self, saved: SavedMessage) -> None:
        from desktop.store import removal

        page = self._page
        if not self._transcript.isVisible():  # a menu must not delete what is out of sight
            return
        with page.saving(), page.changing():
            self._require_no_reply()
            removed = removal.remove(page.chats, page.chat_id or "", saved.id)
            self._edits.save()  # what was typed over it is offered back, not deleted with it
            page.refresh()
            page.chats_changed.emit()
            noun, replies = (
                "reply" if saved.message.role == "assistant" else "message",
                removed.ids[1:],
            )
            others = f" and its {len(replies)} replies" if replies[1:] else " and its reply"
            self._deleted.append(
                (page.chats, removed, f"Deleted the {noun}{others * bool(replies)}.")
            )
            self._offer_undo()
            if not self._transcript.branch:
                page.composer.setFocus()

    def _require_no_reply(self) -> None:
        """Its prompt was made from the messages as they were."""
        running = (each for each in self._transcript.live.values() if not each.failure)
        if any(each.chat_id == self._page.chat_id for each in running):
            message = "A reply is being written in this chat."
            raise HomespunError("usage", message, "Stop it, or try again when it has ended.")

    def _offer_undo(self) -> None:
        if self._deleted:
            self._page.notices.tell(_TOPIC, self._deleted[-1][2], [Button("Undo", self._undo)])

    def _undo(self) -> None:
        from desktop.store import removal

        page, (chats, removed, _) = self._page, self._deleted[-1]
        with page.saving():
            if page.chat_id != removed.chat.id:
                page.open(removed.chat.id)
            with page.changing():
                self._require_no_reply()
                removal.put_back(chats, removed)
                self._deleted.pop()
                self._edits.save()
                page.refresh()
            page.chats_changed.emit()
            if removed.ids[0] in self._transcript.branch[:-2]:
                self._transcript.go_to(removed.ids[0])
        self._offer_undo()  # of the one before, or of this one again

    def _erase_if_past_undoing(self) -> None:
        if not self._deleted or _TOPIC in self._page.notices.cards:
            return
        from desktop.store import removal

        # Each erasure rewrites the database, so a chat's go together.
        by_chat: dict[str, tuple[Chats, Removed]] = {}
        for chats, removed, _ in self._deleted:
            earlier = by_chat[removed.chat.id][1].ids if removed.chat.id in by_chat else ()
            by_chat[removed.chat.id] = chats, replace(removed, ids=earlier + removed.ids)
        self._deleted = []
        on_disk = [each for each in by_chat.values() if each[0].database.is_on_disk]

        def erase(*_: object) -> None:
            for chats, removed in on_disk:
                removal.erase(chats, removed)

        if on_disk:
            self._worker.start(erase, lambda _: None)

    def _forget_temporary(self) -> None:
        kept = [
            each
            for each in self._deleted
            if each[0].database.is_on_disk or each[0] is self._page.chats
        ]
        if len(kept) < len(self._deleted):
            self._deleted = kept
            self._page.notices.withdraw(_TOPIC)

    def _show_summary(self) -> None:
        summary = self._page.service.summary_for(self._transcript.branch)
        self._transcript.show_summary(summary, partial(_summary_view, self._page))


def _summary_view(page: ChatView) -> RowView:
    from desktop.ui.chat.summary_view import SummaryView

    return SummaryView(page)
