"""The chat's model, as the one who takes notes on a long document."""

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message, TextPart
from backends.protocol.options import TemplateName
from backends.protocol.requests import CountPart
from desktop.chat.reply_writer import ReplyWriter
from desktop.chat.request import make_request
from desktop.documents import wording
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions

# Low, to keep to the text, yet not greedy, which makes small models loop.
_SAMPLING = {"temperature": 0.2}


class NoteWriter:
    def __init__(
        self, runner: ChatRunner, template: TemplateName | None, cancel: CancelToken
    ) -> None:
        self._runner, self._template, self._cancel = runner, template, cancel
        self.name, self.context = runner.model.name, runner.info.context

    def count(self, text: str) -> int:
        return self._runner.process.run(CountPart(TextPart(text)), lambda _: None, self._cancel)

    def write(self, prompt: str, most_tokens: int) -> str:
        options = ReplyOptions(_SAMPLING, seed=0, max_tokens=most_tokens, think=False)
        messages = [Message.of("system", wording.NOTE_TAKER), Message.of("user", prompt)]
        request = make_request(self._runner, messages, options, self._template)
        writer = ReplyWriter(self._runner, request)
        writer.run(lambda _: None, self._cancel)
        self._cancel.check()  # a reply that is stopped ends with what it has
        return writer.text or writer.reasoning  # some models cannot help thinking first
