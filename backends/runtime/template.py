"""A model's chat template, rendered in a sandbox and probed for what it accepts."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from backends.failure import HomespunError
from backends.messages import Message, Role
from backends.runtime.dialects import dialect_of

MAX_TEMPLATE_LENGTH = 1 << 20


class _GenerationTag(Extension):
    """`{% generation %}` marks text for training, and changes nothing in a prompt."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    # Jinja's own filter escapes for HTML, which no model was trained on.
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


_environment = SandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
)
_environment.filters["tojson"] = _to_json
_environment.globals |= {
    "raise_exception": _raise_exception,
    "strftime_now": lambda pattern: datetime.now().strftime(pattern),
}


class ChatTemplate:
    """Raises a `template` failure unless it can render a plain chat."""

    def __init__(self, source: str, bos: str = "", eos: str = "", stops: Sequence[str] = ()):
        self.stops = tuple(stops)
        self._variables = {"bos_token": bos, "eos_token": eos}
        if "functions" in source and "datetime" in source:  # FireFunction has no defaults
            self._variables |= {"functions": "[]", "datetime": f"{datetime.now():%b %d %Y}"}
        try:
            if len(source) > MAX_TEMPLATE_LENGTH:
                raise ValueError("it is over 1 MB long")
            self._template = _environment.from_string(source)
        except Exception as error:
            raise _unusable(error) from None

        self._demands_reasoning = False
        question = [Message.of("user", "probe-0")]
        prompt = self._render(question)
        if "probe-0" not in prompt:
            raise _unusable(ValueError("it leaves the message out"))
        self._demands_reasoning = not self._accepts("user", "assistant", "user")
        self._takes_system = self._accepts("system", "user")
        self._takes_late_system = self._accepts("system", "user", "assistant", "system", "user")
        self._takes_repeats = self._accepts("user", "user", "assistant", "assistant", "user")
        self._takes_greeting = self._accepts("assistant", "user")

        self.dialect = dialect_of(source + prompt)
        thinking, direct = self.render(question, think=True), self.render(question, think=False)
        self.can_think = thinking != direct
        self.thinks_by_default = self.can_think and prompt == thinking

    def render(
        self, messages: Sequence[Message], think: bool | None = None, reply_header: bool = True
    ) -> str:
        """`messages` must have been through `adapt`."""
        prompt = self._render(messages, think, reply_header)
        if think is False and reply_header:
            if self.dialect.is_open(prompt):
                return prompt + self.dialect.closes[0] + "\n\n"
            return prompt + self.dialect.skip_thought
        return prompt

    def adapt(self, messages: Sequence[Message]) -> list[Message]:
        """Reshape a chat into one that this template takes. The saved chat is not touched."""
        adapted: list[Message] = []
        for message in messages:
            if message.role != "user" and not message.text.strip():
                continue  # an unset system prompt, or a reply stopped before its first word
            role, folded = message.role, False
            opening = all(earlier.role == "system" for earlier in adapted)
            if role == "system" and not (
                self._takes_late_system if adapted else self._takes_system
            ):
                role, folded = ("system" if opening and adapted else "user"), True
            if role == "assistant" and opening and not self._takes_greeting:
                adapted.append(Message.of("user", "Hello."))
            merges = folded or not (self._takes_repeats and self._takes_system)
            if adapted and adapted[-1].role == role and merges:
                adapted[-1] = Message.of(role, f"{adapted[-1].text}\n\n{message.text}")
            else:
                adapted.append(Message(role, message.parts))
        return adapted

    def _accepts(self, *roles: Role) -> bool:
        messages = [Message.of(role, f"probe-{index}") for index, role in enumerate(roles)]
        try:
            prompt = self._render(messages)
        except HomespunError:
            return False
        return all(message.text in prompt for message in messages)

    def _render(
        self, messages: Sequence[Message], think: bool | None = None, reply_header: bool = True
    ) -> str:
        # What is not set stays undefined: templates test `is defined`, and choke on None.
        switch = {} if think is None else {"enable_thinking": think, "thinking": think}
        try:
            return self._template.render(
                messages=[self._as_dict(message) for message in messages],
                add_generation_prompt=reply_header,
                **self._variables,
                **switch,
            )
        except Exception as error:  # a template is a stranger's program, and can raise anything
            raise _unusable(error) from None

    def _as_dict(self, message: Message) -> dict[str, str]:
        entry = {"role": message.role, "content": message.text}
        if message.reasoning or (self._demands_reasoning and message.role == "assistant"):
            entry |= dict.fromkeys(("reasoning_content", "thinking"), message.reasoning)
        return entry


def _unusable(error: Exception) -> HomespunError:
    reason = str(error).partition("\n")[0][:200].rstrip(".")
    return HomespunError(
        "template",
        f"This model's chat template does not work ({reason}).",
        "Choose another template.",
    )
