"""The chat's model, for writing that is no part of the chat: notes, or an answer to search with."""

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.messages import Message, TextPart
from backends.protocol.options import TemplateName
from backends.protocol.requests import CountPart
from desktop.chat.reply_writer import ReplyWriter
from desktop.chat.request import make_request
from desktop.documents import wording
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions

_NOTES_TEMPERATURE = 0.2  # low, to keep to the text, yet not greedy, which makes small models loop
_GUESS_TOKENS = 56
_SMALLEST_TO_GUESS = 700_000_000  # bytes of weights: about a billion parameters


class SideWriter:
    def __init__(
        self, runner: ChatRunner, template: TemplateName | None, cancel: CancelToken
    ) -> None:
        self._runner, self._template, self._cancel = runner, template, cancel
        self.name, self.context = runner.model.name, runner.info.context

    def count(self, text: str) -> int:
        return self._runner.process.run(CountPart(TextPart(text)), lambda _: None, self._cancel)

    def write(self, prompt: str, most_tokens: int, listener: Listener) -> str:
        messages = [Message.of("system", wording.NOTE_TAKER), Message.of("user", prompt)]
        return self._reply(messages, most_tokens, _NOTES_TEMPERATURE, listener)

    def guess(self, prompt: str) -> str:
        """Nothing from a model that knows too little to name a subject's terms."""
        if self._runner.model.size < _SMALLEST_TO_GUESS:
            return ""
        return self._reply([Message.of("user", prompt)], _GUESS_TOKENS, 0, lambda _: None)

    def _reply(
        self, messages: list[Message], most_tokens: int, temperature: float, listener: Listener
    ) -> str:
        sampling = {"temperature": temperature}
        options = ReplyOptions(sampling, seed=0, max_tokens=most_tokens, think=False)
        request = make_request(self._runner, messages, options, self._template)
        writer = ReplyWriter(self._runner, request)
        writer.run(listener, self._cancel)
        self._cancel.check()  # a reply that is stopped ends with what it has
        return writer.text or writer.reasoning  # some models cannot help thinking first
