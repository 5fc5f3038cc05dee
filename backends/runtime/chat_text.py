"""One request's messages as the text of a prompt, with a mark where each image goes."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, Part, ReasoningPart, TextPart
from backends.protocol.requests import ChatPrompt, Generate
from backends.runtime.efforts import LEVELS
from backends.runtime.images import ImageTokens
from backends.runtime.reasoning_formats import split_inline
from backends.runtime.special_tokens import SpecialTokenEscaper, unused_separator
from backends.runtime.template import ChatTemplate
from backends.runtime.template_sandbox import environment

_IMAGE_PLACEHOLDER = "[A picture, which this model cannot see.]\n"
_OURS = {"messages", "tools", "custom_tools", "add_generation_prompt", "bos_token", "eos_token"}
_SWITCHES = ("enable_thinking", "thinking")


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
        switches = (chat.variables.get(name) for name in _SWITCHES)
        self._think = next((each for each in switches if isinstance(each, bool)), chat.think)
        self._is_plain = False
        words = [p for m in chat.messages for p in m.parts if not isinstance(p, ImagePart)]
        given = msgspec.json.encode(
            (words, request.tools, request.prefix, raw, chat.variables)
        ).decode()
        self.separator = unused_separator([given])
        self.mark = unused_separator([given, self.separator])  # on both sides of an image's number
        self.tools = escaper.escape_all(request.tools, self.separator)
        last = chat.messages[-1].parts if chat.messages else ()
        if not image_tokens and any(isinstance(part, ImagePart) for part in last):
            raise no_vision_error()
        self._image_tokens = image_tokens
        self.images: list[bytes] = []
        self._cells: list[list[int]] = []
        given_start = request.prefix.settled if isinstance(request.prefix, Message) else ()
        messages = (*chat.messages, *[Message("assistant", given_start)] * bool(given_start))
        self.messages = [self._prepared(message) for message in messages]
        self._variables = self._variables_of(chat)
        self.template = template.with_variables(self._variables)
        if chat.variables:
            self._check_variables(chat.variables)

    def _variables_of(self, chat: ChatPrompt) -> dict[str, Any]:
        if taken := sorted(chat.variables.keys() & (_OURS | environment.globals.keys())):
            message = f"The template's variable “{taken[0]}” cannot be set."
            raise HomespunError("usage", message, "Leave it out of chat_template_kwargs.")
        given, effort = self._escaper.escape_all(chat.variables, self.separator), chat.effort
        if given.get("reasoning_effort") in LEVELS:
            effort = given.pop("reasoning_effort")
        ours: dict[str, Any] = self.template.efforts.variables(effort) if effort else {}
        if self._request.thinking_budget is not None and self.template.reads("thinking_budget"):
            ours["thinking_budget"] = self._request.thinking_budget
        return ours | given

    def _check_variables(self, variables: dict[str, Any]) -> None:
        try:
            self.template.render([Message.of("user", "Hello.")], self._think)
        except HomespunError as error:
            names, reason = ", ".join(variables)[:200], error.failure.message
            message = f"The template refuses chat_template_kwargs ({names}). {reason}"
            raise HomespunError("usage", message, "Change them, or leave them out.") from None

    def _prepared(self, message: Message) -> Message:
        """Inline reasoning is split out here, since escaping will hide its markers."""
        if message.role != "assistant" and ImagePart not in map(type, message.parts):
            return message
        parts: list[Part] = []
        for part in message.parts:
            starts_round = not parts or not isinstance(parts[-1], TextPart)
            if message.role == "assistant" and isinstance(part, TextPart) and starts_round:
                found = split_inline(part.text, self.template.reasoning_format)
                is_known = bool(parts) and isinstance(parts[-1], ReasoningPart)
                if found.reasoning and not is_known:
                    parts.append(ReasoningPart(found.reasoning))
                part = TextPart(found.answer)
            parts.append(self._marked(part))
        return Message(message.role, tuple(parts))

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

    def laid_out(self, messages: Sequence[Message]) -> tuple[list[Message], str]:
        """The messages as the template takes them, and the prompt."""
        try:
            return (kept := self.adapted(messages)), self.render(kept)
        except HomespunError:
            if self._is_plain:
                raise
        self.template, self._is_plain = self.template.plainest(), True
        return self.laid_out(messages)

    def adapted(self, messages: Sequence[Message]) -> list[Message]:
        adapted = self.template.adapt(
            self._escaper.escape_all(messages, self.separator), self.tools
        )
        if not self._is_plain:
            return adapted
        # Templates search messages for their own markers, even where those are not tokens.
        hidden = (re.sub(r"<(?=\S)", f"<{self.separator}", each.text) for each in adapted)
        return [Message.of(each.role, text) for each, text in zip(adapted, hidden, strict=True)]

    def openings(self, system: Sequence[Message]) -> list[str]:
        """The prompts of two new chats that have nothing else in common."""
        return [self.opening(system, question) for question in ("\x7f", "0")]

    def opening(self, system: Sequence[Message], question: str) -> str:
        # A list or an object may be a conversation's own text, as `documents` is.
        own = {name: type(v)() for name, v in self._variables.items() if isinstance(v, list | dict)}
        messages = self.adapted([*system, Message.of("user", question)])
        template = self.template.with_variables(own)
        return template.render(messages, self._think, True, self.tools, self.mark)

    def render(self, messages: Sequence[Message], generation_prompt: bool = True) -> str:
        request, reasoning_format = self._request, self.template.reasoning_format
        text = self.template.render(messages, self._think, generation_prompt, self.tools, self.mark)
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
