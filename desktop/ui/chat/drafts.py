"""Keeps what is typed in the composer, and holds messages back until the reply before has ended."""

import contextlib
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from desktop.chat.open_chat import ChatStore
from desktop.chat.unsent import joined
from desktop.ui.chat.composer import Composer
from desktop.ui.chat.queued import QueuedMessages
from desktop.ui.documents.message_tray import MessageTray
from desktop.ui.notices import Notices, announce
from desktop.ui.widgets import Button

_DELAY_MS = 400


class Drafts(QObject):
    failed = Signal(object)

    def __init__(
        self, store: ChatStore, composer: Composer, tray: MessageTray, notices: Notices
    ) -> None:
        super().__init__(composer)
        self._composer, self._tray, self._notices = composer, tray, notices
        self._store = store
        self._chat_id: str | None = None
        self.view = QueuedMessages(self.edit_queued, self._withdraw)
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MS)
        self._timer.timeout.connect(self.save)
        composer.edit.textChanged.connect(self._note_typing)

    @property
    def queued(self) -> list[Message]:
        return self._store.unsent.queued(self._chat_id)

    def enter(self, store: ChatStore, chat_id: str | None) -> None:
        self._store, self._chat_id = store, chat_id
        self._composer.set_text(store.unsent.draft(chat_id))
        self._timer.stop()
        self._tray.enter_chat(store, chat_id)
        self.view.show_messages(self.queued)

    def flush(self) -> None:
        if self._timer.isActive():
            self.save()

    def save(self) -> None:
        self._timer.stop()
        try:
            self._store.unsent.set_draft(self._chat_id, self._composer.text)
        except HomespunError as error:
            self.failed.emit(error.failure)

    def clear(self) -> None:
        """Once what it held has been saved as a message."""
        self._composer.set_text("")
        self.save()
        self._tray.put(())

    def queue(self, chat_id: str, message: Message) -> None:
        self._composer.set_text("")
        self._set_queued(self._store, chat_id, [*self.queued, message])
        self._tray.put(())
        announce(self._composer, "Queued. It goes when the reply has finished.")

    def dequeue(self, store: ChatStore, chat_id: str) -> None:
        """Once the first has been saved as a message."""
        self._set_queued(store, chat_id, store.unsent.queued(chat_id)[1:])

    def return_queued(self, store: ChatStore, chat_id: str) -> None:
        if queued := store.unsent.queued(chat_id):
            self._set_queued(store, chat_id, [], queued)

    def give_back(self, store: ChatStore, chat_id: str | None, message: Message) -> None:
        self._set_queued(store, chat_id, store.unsent.queued(chat_id), [message])

    def edit_queued(self, index: int) -> None:
        message = (queued := self.queued).pop(index)
        self._set_queued(self._store, self._chat_id, queued, [message])
        self._composer.setFocus()

    def _withdraw(self, index: int) -> None:
        store, chat_id = self._store, self._chat_id
        message = (queued := self.queued).pop(index)
        self._set_queued(store, chat_id, queued)
        undo = Button("Undo", partial(self.give_back, store, chat_id, message))
        self._notices.tell("withdrawn", "Withdrew the queued message.", [undo])
        self._composer.setFocus()

    def _set_queued(
        self,
        store: ChatStore,
        chat_id: str | None,
        queued: Sequence[Message],
        returned: Sequence[Message] = (),
    ) -> None:
        """What is `returned` goes before the draft, since it was typed first."""
        is_open = (store, chat_id) == (self._store, self._chat_id)
        typed = self._composer.text if is_open else store.unsent.draft(chat_id)
        draft = joined([*(each.text for each in returned), typed])
        if is_open and draft != typed:
            self._composer.edit.put_before(draft.removesuffix(typed))
        with contextlib.suppress(HomespunError):  # it is held in memory, and the reply says why
            store.unsent.set_queued(chat_id, queued, draft)
        if parts := [part for each in returned for part in each.attachments]:
            self._tray.give_back(store, chat_id, parts)
        if is_open:
            self.view.show_messages(queued)

    def _note_typing(self) -> None:
        if not self._timer.isActive():  # not restarted, or steady typing would never be saved
            self._timer.start()
