"""Asks the model for a chat's title, at idle priority, and takes it only if it makes sense."""

import re
from functools import partial

from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.requests import Outputs, Priority
from backends.protocol.sampling_params import Sampling
from desktop.chat import settings
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.chat.reply_writer import ReplyWriter
from desktop.chat.service import ChatService
from desktop.chat.session import ModelSession
from desktop.common.hooks import Hook
from desktop.inference.chat_runner import ChatRunner
from desktop.store.chats import title_from
from desktop.store.records import ReplyOptions
from desktop.store.settings import Settings
from desktop.store.words import folded, searchable

SHORTEST_WORTH_TITLING = 33  # characters; a shorter message is its own title
_QUOTED = 600
_MOST_WORDS, _STEM = 8, 4
_ASK = "{}\n\n---\nWrite a title of two to five words for the message above, in its language."
_OPTIONS = ReplyOptions(max_tokens=24, stop=("\n",), think=False)


class Titler:
    """Titles each new chat after its first reply. If that fails, its first words will do."""

    def __init__(
        self,
        service: ChatService,
        session: ModelSession,
        replies: GenerationController,
        stored: Settings,
    ) -> None:
        self.titled = Hook[[]]()
        self._service, self._session, self._stored = service, session, stored
        self._untitled: dict[str, str] = {}  # each chat's first message, until a model is ready
        replies.ended.connect(self._note)

    def _note(self, reply: LiveReply) -> None:
        question = reply.turn.question
        text = question.message.text if question and not question.parent_id else ""
        is_wanted = len(text) >= SHORTEST_WORTH_TITLING and not reply.is_temporary
        if is_wanted and self._stored.get(settings.WRITE_TITLES):
            self._untitled[reply.chat_id] = text
        while self._untitled and self._session.ready:
            self._start(*self._untitled.popitem())

    def _start(self, chat_id: str, question: str) -> None:
        def rename(title: str | None) -> None:
            chat = self._service.chats.get(chat_id)
            if title and chat and chat.title == title_from(question):  # else the person renamed it
                self._service.chats.rename(chat_id, title)
                self.titled.emit()

        self._session.run_when_idle(partial(write_title, self._service, question), rename)


def write_title(
    service: ChatService, question: str, runner: ChatRunner, cancel: CancelToken
) -> str | None:
    ask = Message.of("user", _ASK.format(question[:_QUOTED]))
    request = replace(
        service.build_request(runner, [ask], _OPTIONS, cancel),
        sampling=Sampling(temperature=0),
        priority=Priority.IDLE,
        outputs=Outputs(),
        prefix=Message.of("assistant", "Title:"),  # or a small model answers the message instead
    )
    writer = ReplyWriter(runner, request)
    done = writer.run(lambda _: None, cancel)
    cancel.check()
    return usable_title(writer.text, question) if done.finish_reason == "stop" else None


def usable_title(text: str, question: str) -> str | None:
    title = " ".join(text.removeprefix("Title:").split()).strip(" \"'“”«»*#_.。")
    words = re.findall(r"\w+", searchable(folded(title)))
    telling = [word[:_STEM] for word in words if len(word) >= _STEM or not word.isascii()]
    is_about_it = any(stem in folded(question[:_QUOTED]) for stem in telling)
    return title if is_about_it and len(title) <= 60 and len(title.split()) <= _MOST_WORDS else None
