"""What is attached to the message that is being written. Each chat has its own."""

from collections.abc import Sequence

from backends.protocol.messages import AttachmentPart
from desktop.chat.open_chat import ChatStore
from desktop.chat.session import ModelSession
from desktop.ui.documents.tray import Tray
from desktop.ui.notices import Notices
from desktop.ui.worker import Worker


class MessageTray(Tray):
    def __init__(
        self, store: ChatStore, session: ModelSession, worker: Worker, notices: Notices
    ) -> None:
        super().__init__(store.service.documents, session, worker, notices)
        self._chats: dict[str, tuple[ChatStore, str | None]] = {}
        self._key = self._key_of(store, None)

    def enter_chat(self, store: ChatStore, chat_id: str | None) -> None:
        self.documents, self.is_temporary = store.service.documents, store.service.is_temporary
        self.enter(self._key_of(store, chat_id))

    def give_back(
        self, store: ChatStore, chat_id: str | None, parts: Sequence[AttachmentPart]
    ) -> None:
        self.put_before(self._key_of(store, chat_id), parts)

    def _key_of(self, store: ChatStore, chat_id: str | None) -> str:
        key = f"{id(store)} {chat_id or ''}"
        self._chats[key] = store, chat_id
        return key

    def _saved(self, key: str) -> Sequence[AttachmentPart]:
        store, chat_id = self._chats[key]
        return store.unsent.attached(chat_id)

    def _keep(self, key: str, parts: list[AttachmentPart]) -> None:
        store, chat_id = self._chats[key]
        store.unsent.set_attached(chat_id, parts)
