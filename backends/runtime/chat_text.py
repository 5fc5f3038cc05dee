"""One request's messages as the text of a prompt, with a mark where each image goes."""

from collections.abc import Sequence

import msgspec

from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, Part, TextPart
from backends.protocol.requests import ChatPrompt, Generate
from backends.runtime.images import ImageTokens
from backends.runtime.special_tokens import SpecialTokenEscaper, unused_separator
from backends.runtime.template import ChatTemplate

_IMAGE_PLACEHOLDER = "[A picture, which this model cannot see.]\n"


def no_vision_error() -> HomespunError:
    remedy = "Use one that can, such as Qwen3.5. A GGUF model needs its mmproj file beside it."
    return HomespunError("unsupported", "This model cannot see pictures.", remedy, code="no_vision")


class ChatText:
    def __init__(
        self,
        request: Generate,
        template: ChatTemplate,
        escaper: SpecialTokenEscaper,
        image_tokens: ImageTokens | None,
    ) -> None:
        self.template, self._request, self._escaper = template, request, escaper
        chat = request.prompt if isinstance(request.prompt, ChatPrompt) else ChatPrompt(())
        raw = None if chat is request.prompt else request.prompt
        self._think = chat.think
        words = [p for m in chat.messages for p in m.parts if not isinstance(p, ImagePart)]
        given = msgspec.json.encode((words, request.tools, request.prefix, raw)).decode()
        self.separator = unused_separator([given])
        self.mark = unused_separator([given, self.separator])  # on both sides of an image's number
        self._tools = escaper.escape_all(request.tools, self.separator)
        last = chat.messages[-1].parts if chat.messages else ()
        if not image_tokens and any(isinstance(part, ImagePart) for part in last):
            raise no_vision_error()
        self._image_tokens = image_tokens
        self.images: list[bytes] = []
        self._cells: list[list[int]] = []
        self.messages = [Message(m.role, tuple(map(self._marked, m.parts))) for m in chat.messages]

    def _marked(self, part: Part) -> Part:
        if not isinstance(part, ImagePart):
            return part
        if not self._image_tokens:
            return TextPart(_IMAGE_PLACEHOLDER)
        self.images.append(part.data)
        self._cells.append(self._image_tokens.tokens(part.data))
        return TextPart(self.mark_of(len(self.images) - 1))

    def expand_images(self, tokens: list[int]) -> list[int]:
        """Replace each image's placeholder token with its cells."""
        if not self.images:
            return tokens
        return [cell for n in tokens for cell in (self._cells[-1 - n] if n < 0 else (n,))]

    def mark_of(self, number: int) -> str:
        return f"{self.mark}{number}{self.mark}"

    def adapted(self, messages: Sequence[Message]) -> list[Message]:
        return self.template.adapt(self._escaper.escape_all(messages, self.separator), self._tools)

    def render(self, messages: Sequence[Message], generation_prompt: bool = True) -> str:
        request, reasoning_format = self._request, self.template.reasoning_format
        text = self.template.render(
            messages, self._think, generation_prompt, self._tools, self.mark
        )
        # The grammar must know whether reasoning comes first, so the prompt opens it.
        is_constrained = request.constraint.needs_grammar
        if (
            is_constrained
            and self._think
            and generation_prompt
            and not reasoning_format.is_open(text)
        ):
            return text + reasoning_format.opens[0]
        return text

    def encode(self, text: str) -> list[int]:
        """Image n becomes the placeholder token -1 - n."""
        first, *rest = text.split(self.mark)
        tokens = self._escaper.encode(first, self.separator)
        for number, after in zip(rest[::2], rest[1::2], strict=True):
            tokens += [
                -1 - int(number),
                *self._escaper.encode(self.separator + after, self.separator),
            ]
        return tokens
