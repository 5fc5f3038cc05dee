"""A chat that is held in memory, and goes when it is discarded or the app ends."""

from collections.abc import Callable

from desktop.chat import settings
from desktop.chat.open_chat import ChatStore
from desktop.chat.service import ChatService
from desktop.store.records import Chat
from desktop.store.settings import Settings

UNSTARTED = "temporary"  # stands for its id, until it has a message


class TemporaryChat(ChatStore):
    def __init__(self, service: ChatService, usual: Settings, close: Callable[[], object]) -> None:
        super().__init__(service, Settings(service.chats.database))
        self.close = close
        self.settings.set(settings.SYSTEM_PROMPT, usual.get(settings.SYSTEM_PROMPT))
        self.settings.set(settings.REPLY_OPTIONS, usual.get(settings.REPLY_OPTIONS))

    @property
    def chat(self) -> Chat | None:
        return next(iter(self.chats.recent(1)), None)

    @property
    def id(self) -> str:
        return chat.id if (chat := self.chat) else UNSTARTED

    @property
    def is_empty(self) -> bool:
        return not (self.chat or self.unsent.draft(None).strip() or self.unsent.attached(None))

    def save_to(self, history: ChatStore, chat: Chat) -> None:
        from desktop.store.merge import merge

        whole, unsent = self.chats.whole(chat), self.unsent.attached(chat.id)
        parts = [part for saved in whole.messages for part in saved.message.attachments]
        for data in self.service.documents.blobs.pack([*parts, *unsent]).values():
            history.chats.blobs.put(data)
        merge(history.chats, whole)
        history.unsent.set_attached(chat.id, unsent)
