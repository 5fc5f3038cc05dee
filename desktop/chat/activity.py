"""Which chats are being written, and which have a reply that nobody has looked at."""

from typing import Literal

from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.common.hooks import Hook
from desktop.store.chats import Chats
from desktop.store.settings import Setting, Settings

UNSEEN = Setting[list[str]]("chat.unseen", list[str], [])
Mark = Literal["", "unseen", "writing", "asking"]


class Activity:
    def __init__(self, chats: Chats, stored: Settings) -> None:
        self._chats, self._stored = chats, stored
        self.changed = Hook[[]]()
        self._live: dict[str, Mark] = {}
        self._unseen = set(stored.get(UNSEEN))
        self._shown: str | None = None

    @property
    def marks(self) -> dict[str, Mark]:
        unseen: dict[str, Mark] = dict.fromkeys(self._unseen, "unseen")
        return unseen | self._live

    def follow(self, replies: GenerationController) -> None:
        replies.changed.connect(lambda _: self._note_live(replies))
        replies.ended.connect(self._note_end)
        replies.ended.connect(lambda _: self._note_live(replies))

    def show(self, chat_id: str | None) -> None:
        """The chat that is on screen now."""
        self._shown = chat_id
        self.forget(chat_id)

    def forget(self, chat_id: str | None) -> None:
        if chat_id in self._unseen:
            self._unseen.remove(chat_id)
            self._stored.update(UNSEEN, lambda ids: [each for each in ids if each != chat_id])
            self.changed.emit()

    def _note_live(self, replies: GenerationController) -> None:
        """Runs for every token, and so tells only of a change."""
        live: dict[str, Mark] = {}
        for reply in replies.live.values():
            if not reply.stopped and live.get(reply.chat_id) != "asking":
                live[reply.chat_id] = "asking" if reply.asking else "writing"
        if live != self._live:
            self._live = live
            self.changed.emit()

    def _note_end(self, reply: LiveReply) -> None:
        chat_id, was_stopped = reply.chat_id, reply.stopped or not (reply.done or reply.failure)
        if chat_id != self._shown and chat_id not in self._unseen and not was_stopped:
            self._unseen.add(chat_id)
            if self._chats.get(chat_id):  # a temporary chat leaves nothing, not even its id
                self._stored.update(UNSEEN, lambda ids: sorted({*ids, chat_id}))
            self.changed.emit()
