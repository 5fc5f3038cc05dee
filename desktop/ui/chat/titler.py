"""Titles new chats in the background, and gives way at once to any reply."""

from PySide6.QtCore import QObject, Signal

from backends.protocol.cancel import CancelToken
from desktop.chat import settings
from desktop.chat.titles import SHORTEST_WORTH_TITLING, write_title
from desktop.store.chats import Chats, title_from
from desktop.ui.chat.live_reply import LiveReply
from desktop.ui.chat.replies import Replies
from desktop.ui.models.manager import ModelManager


class Titler(QObject):
    titled = Signal()

    def __init__(
        self, parent: QObject, chats: Chats, replies: Replies, manager: ModelManager
    ) -> None:
        super().__init__(parent)
        self._chats, self._replies, self._manager = chats, replies, manager
        self._waiting: dict[str, str] = {}  # each chat's first message
        self._job: CancelToken | None = None
        replies.starting.connect(self._give_way)
        replies.ended.connect(self._note)

    def _give_way(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None

    def _note(self, reply: LiveReply) -> None:
        question = reply.question
        if (
            question
            and not question.parent_id
            and len(question.message.text) >= SHORTEST_WORTH_TITLING
        ):
            self._waiting[reply.chat_id] = question.message.text
        self._start_next()

    def _start_next(self) -> None:
        session = self._manager.session
        wanted = self._manager.registry.settings.get(settings.WRITE_TITLES)
        if self._job or self._replies.live or not (wanted and self._waiting and session.ready):
            return
        loaded, template = session.loaded, session.template
        chat_id, question = next(iter(self._waiting.items()))
        assert loaded is not None

        def finish(title: str | None) -> None:
            self._waiting.pop(chat_id, None)
            self._job = None if self._job is job else self._job
            chat = self._chats.get(chat_id)
            if title and chat and chat.title == title_from(question):  # else the person renamed it
                self._chats.rename(chat_id, title)
                self.titled.emit()
            self._start_next()

        job = self._job = self._manager.worker.start(
            lambda _, cancel: write_title(loaded, question, template, cancel),
            finish,
            on_failure=lambda _: finish(None),  # the first words of the chat will do
        )
