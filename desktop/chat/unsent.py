"""What has been typed in each chat and not yet sent: its draft, and the messages that are queued.

Queued messages are saved as the start of the draft, so after a restart they are in the composer.
"""

from collections.abc import Iterable, Sequence

from backends.protocol.messages import AttachmentPart, Message
from desktop.chat import settings
from desktop.documents.settings import DRAFTS
from desktop.store.chats import Chats
from desktop.store.settings import Settings


def joined(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))


class Unsent:
    """A chat that has no id yet is None."""

    def __init__(self, chats: Chats, stored: Settings) -> None:
        self._chats, self._stored = chats, stored
        self._queued: dict[str | None, list[Message]] = {}
        self._held: dict[str, str] = {}  # drafts that the database does not have as they are

    def draft(self, chat_id: str | None) -> str:
        if chat_id is None:
            return self._stored.get(settings.NEW_CHAT_DRAFT)
        if chat_id in self._held:
            return self._held[chat_id]
        chat = self._chats.get(chat_id) or self._chats.get_binned(chat_id)
        return chat.draft if chat else ""

    def set_draft(self, chat_id: str | None, text: str) -> None:
        """On a full disk it raises, and the text stays in memory."""
        if chat_id is None:
            self._stored.set(settings.NEW_CHAT_DRAFT, text)
            return
        self._held[chat_id], queued = text, self.queued(chat_id)
        self._chats.set_draft(chat_id, joined([*(each.text for each in queued), text]))
        if not queued:
            del self._held[chat_id]

    def attached(self, chat_id: str | None) -> list[AttachmentPart]:
        """To the draft."""
        parts = list(self._stored.get(DRAFTS).get(chat_id or "", []))
        return parts[len(self._attached_to_queued(chat_id)) :]

    def set_attached(self, chat_id: str | None, parts: Sequence[AttachmentPart]) -> None:
        kept = [*self._attached_to_queued(chat_id), *parts]
        self._stored.put(DRAFTS, chat_id or "", kept or None)

    def queued(self, chat_id: str | None) -> list[Message]:
        return list(self._queued.get(chat_id, ()))

    def set_queued(self, chat_id: str | None, messages: Sequence[Message], draft: str) -> None:
        """With the draft, so that text which moves between the two is saved in one write."""
        attached = self.attached(chat_id)
        self._queued[chat_id] = list(messages)
        self.set_attached(chat_id, attached)
        self.set_draft(chat_id, draft)

    def _attached_to_queued(self, chat_id: str | None) -> list[AttachmentPart]:
        return [part for message in self.queued(chat_id) for part in message.attachments]
