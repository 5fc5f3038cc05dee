"""One request's messages as the text of a prompt, with a mark where each picture goes."""

from collections.abc import Sequence

import msgspec

from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, Part, TextPart
from backends.protocol.requests import ChatPrompt, Generate
from backends.runtime.images import ImageTokens
from backends.runtime.plain_text import PlainText, unused_seam
from backends.runtime.template import ChatTemplate

_UNSEEN = "[A picture, which this model cannot see.]\n"


def blind() -> HomespunError:
    remedy = "Use one that can, such as Qwen3.5. A GGUF model needs its mmproj file beside it."
    return HomespunError("unsupported", "This model cannot see pictures.", remedy, code="no_vision")


class ChatText:
    def __init__(
        self,
        request: Generate,
        template: ChatTemplate,
        plain_text: PlainText,
        eyes: ImageTokens | None,
    ) -> None:
        self.template, self._request, self._plain_text = template, request, plain_text
        chat = request.prompt if isinstance(request.prompt, ChatPrompt) else ChatPrompt(())
        raw = None if chat is request.prompt else request.prompt
        self._think = chat.think
        words = [p for m in chat.messages for p in m.parts if not isinstance(p, ImagePart)]
        given = msgspec.json.encode((words, request.tools, request.prefix, raw)).decode()
        self.seam = unused_seam([given])
        self.mark = unused_seam([given, self.seam])  # on both sides of a picture's number
        self._tools = plain_text.guard_all(request.tools, self.seam)
        last = chat.messages[-1].parts if chat.messages else ()
        if not eyes and any(isinstance(part, ImagePart) for part in last):
            raise blind()
        self._eyes = eyes
        self.images: list[bytes] = []
        self._cells: list[list[int]] = []
        self.messages = [Message(m.role, tuple(map(self._marked, m.parts))) for m in chat.messages]

    def _marked(self, part: Part) -> Part:
        if not isinstance(part, ImagePart):
            return part
        if not self._eyes:
            return TextPart(_UNSEEN)
        self.images.append(part.data)
        self._cells.append(self._eyes.tokens(part.data))
        return TextPart(self.mark_of(len(self.images) - 1))

    def unfolded(self, tokens: list[int]) -> list[int]:
        """With each picture as all of its tokens."""
        if not self.images:
            return tokens
        return [cell for n in tokens for cell in (self._cells[-1 - n] if n < 0 else (n,))]

    def mark_of(self, number: int) -> str:
        return f"{self.mark}{number}{self.mark}"

    def adapted(self, messages: Sequence[Message]) -> list[Message]:
        return self.template.adapt(self._plain_text.guard_all(messages, self.seam), self._tools)

    def render(self, messages: Sequence[Message], reply_header: bool = True) -> str:
        request, dialect = self._request, self.template.dialect
        text = self.template.render(messages, self._think, reply_header, self._tools)
        # A grammar must know whether reasoning comes first, so the model is not left to open it.
        is_bound = request.constraint.needs_grammar
        if is_bound and self._think and reply_header and not dialect.is_open(text):
            return text + dialect.opens[0]
        return text

    def encode(self, text: str) -> list[int]:
        """Picture n is the one token -1 - n."""
        first, *rest = text.split(self.mark)
        tokens = self._plain_text.encode(first, self.seam)
        for number, after in zip(rest[::2], rest[1::2], strict=True):
            tokens += [-1 - int(number), *self._plain_text.encode(self.seam + after, self.seam)]
        return tokens
