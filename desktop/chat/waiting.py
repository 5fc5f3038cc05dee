"""A message that waits for a model goes on waiting after a restart."""

from desktop.chat import settings
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.chat.service import Turn
from desktop.store.chats import Chats
from desktop.store.settings import Settings


class WaitingReplies:
    """It lives on the event loop's thread."""

    def __init__(self, chats: Chats, replies: GenerationController, stored: Settings) -> None:
        self._chats, self._replies, self._stored = chats, replies, stored
        self._saved = stored.get(settings.WAITING)

    def start(self) -> None:
        """Takes up what the last window left, and keeps a record from now on."""
        for reply_id, chat_id in self._saved.items():
            with self._replies.changing(chat_id) as is_free:
                if is_free and (reply := self._unanswered(chat_id, reply_id)):
                    # A download that was paused stays so, and a model that crashed stays unloaded.
                    self._replies.add(reply, loads=False)
        self._save()
        self._replies.changed.connect(lambda _: self._save())
        self._replies.ended.connect(lambda _: self._save())

    def _unanswered(self, chat_id: str, reply_id: str) -> LiveReply | None:
        """None if the chat has been deleted, or has gone on in a terminal."""
        if not (chat := self._chats.get(chat_id)) or reply_id in self._replies.live:
            return None
        last = self._chats.tree(chat_id).branch(chat.leaf_id)[-2:]
        if last[-1:] != [reply_id]:
            return None
        *asked, reply = self._chats.messages(last)
        if reply.details or reply.damaged or reply.message.text:
            return None
        options = chat.options or self._stored.get(settings.REPLY_OPTIONS)
        own = self._replies.model_unless_chosen(chat)
        return LiveReply(Turn(chat_id, reply_id, options, asked), own_model=own)

    def _save(self) -> None:
        # One that was given its start, or another model, cannot be made again from the chat alone.
        waiting = {
            reply.id: reply.chat_id
            for reply in self._replies.waiting
            if not (reply.turn.prefix or reply.other_model or reply.is_temporary)
        }
        if waiting != self._saved:
            self._stored.set(settings.WAITING, waiting)
            self._saved = waiting
