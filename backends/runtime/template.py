"""A model's chat template, rendered in a sandbox and probed for what it accepts."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, Message, ResultPart, Role, Tool
from backends.runtime import content_parts, tool_turns
from backends.runtime.reasoning_formats import reasoning_format_of
from backends.runtime.tool_call_formats import JSON_IN_TAGS, TOOL_CALL_FORMATS, ToolCallFormat

MAX_TEMPLATE_LENGTH = 1 << 20
_ONE_MARKER = re.compile(r"<[^<>\s]+>")
_PROBE_TOOL = Tool(
    "probe_tool", "", {"type": "object", "properties": {"a": {"type": "string", "description": ""}}}
)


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

        self._demands_reasoning = self._demands_parts = False
        self._demands_parts = not self._accepts("user")
        question = [Message.of("user", "probe-0")]
        prompt = self._render(question)
        if "probe-0" not in prompt:
            raise _unusable(ValueError("it leaves the message out"))
        self._demands_reasoning = not self._accepts("user", "assistant", "user")
        self._takes_system = self._accepts("system", "user")
        self._takes_late_system = self._accepts("system", "user", "assistant", "system", "user")
        self._takes_repeats = self._accepts("user", "user", "assistant", "assistant", "user")
        self._takes_greeting = self._accepts("assistant", "user")

        self.reasoning_format = reasoning_format_of(source + prompt)
        thinking, direct = self.render(question, think=True), self.render(question, think=False)
        self.can_think = thinking != direct
        self.thinks_by_default = self.can_think and prompt == thinking

    @cached_property
    def spaces_reply(self) -> bool:
        """Whether the model writes the space after its header, as in `Assistant: Hello`."""
        question = Message.of("user", "probe-0")
        try:
            answered = self._render([question, Message.of("assistant", "probe-1")], None, False)
        except HomespunError:
            return False
        return answered.startswith(f"{self._render([question])} probe-1")

    @cached_property
    def _image_placeholder(self) -> str:
        """What it writes for an image part, if a message that starts with one is laid out anew."""

        def shown(*parts: dict[str, str]) -> str:
            return self._run([{"role": "user", "content": list(parts)}], True, {})

        first, second = (content_parts.text(f"probe-{n}") for n in range(2))
        try:
            around = shown(first, content_parts.IMAGE, second)
            placeholder = around.partition("probe-0")[2].rpartition("probe-1")[0]
            as_text = self._render([Message.of("user", f"{placeholder}probe-0")])
            as_part = shown(content_parts.IMAGE, first)
        except HomespunError:
            return ""
        # Anything more is the template's own structure, or a list that it printed as Python does.
        return placeholder if _ONE_MARKER.fullmatch(placeholder) and as_part != as_text else ""

    @cached_property
    def own_call_format(self) -> ToolCallFormat | None:
        """None unless it shows tools, calls and results, in a format that we can parse."""
        offered, used = self._probe_calls(0), self._probe_calls(1)
        if _PROBE_TOOL.name not in offered or "probe-result-0" not in used:
            return None
        return next(
            (row for row in TOOL_CALL_FORMATS if row.is_written_in(used, _PROBE_TOOL.name)), None
        )

    @property
    def call_format(self) -> ToolCallFormat:
        return self.own_call_format or JSON_IN_TAGS

    @cached_property
    def _takes_calls_together(self) -> bool:
        return "probe-argument-1" in self._probe_calls(2)

    def _probe_calls(self, count: int) -> str:
        calls = [
            CallPart(str(n), _PROBE_TOOL.name, {"a": f"probe-argument-{n}"}) for n in range(count)
        ]
        results = [ResultPart(str(n), f"probe-result-{n}") for n in range(count)]
        reply = [Message("assistant", (*calls, *results))] if count else []
        try:
            return self._render([Message.of("user", "probe-0"), *reply], tools=[_PROBE_TOOL])
        except HomespunError:
            return ""

    def render(
        self,
        messages: Sequence[Message],
        think: bool | None = None,
        generation_prompt: bool = True,
        tools: Sequence[Tool] = (),
        image_mark: str = "",
    ) -> str:
        """`messages` must have been through `adapt`. `image_mark` is around each image's number."""
        shown = tools if tools and self.own_call_format else ()
        prompt, reasoning_format = (
            self._render(messages, think, generation_prompt, shown, image_mark),
            self.reasoning_format,
        )
        if think is not False or not generation_prompt:
            return prompt
        if reasoning_format.is_open(prompt):
            return prompt + reasoning_format.closes[0] + "\n\n"
        if (
            shown and reasoning_format.skip_thought
        ):  # going straight to the answer would rule a call out
            return (
                prompt
                + reasoning_format.opens[0]
                + reasoning_format.closes[0]
                + reasoning_format.next_header
            )
        return prompt + reasoning_format.skip_thought

    def adapt(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> list[Message]:
        """Reshape a chat into one that this template takes. The saved chat is not touched."""
        if tools or any(message.calls for message in messages):
            if self.own_call_format:
                messages = list(tool_turns.by_round(messages, self._takes_calls_together))
            else:
                messages = list(tool_turns.in_plain_words(messages, tools))
        adapted: list[Message] = []
        for message in messages:
            if message.role != "user" and not message.text.strip() and not message.calls:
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
            last = adapted[-1] if adapted else None
            if last and last.calls and role == "user" and not self._takes_repeats:
                adapted.append(Message.of("assistant", "…"))  # results must be answered
            if last and last.role == role and merges and not last.calls:
                tool_parts = tuple(p for p in message.parts if isinstance(p, CallPart | ResultPart))
                merged = Message.of(role, f"{last.text}\n\n{message.text}")
                adapted[-1] = Message(role, merged.parts + tool_parts)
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
        self,
        messages: Sequence[Message],
        think: bool | None = None,
        generation_prompt: bool = True,
        tools: Sequence[Tool] = (),
        image_mark: str = "",
    ) -> str:
        # What is not set stays undefined: templates test `is defined`, and choke on None.
        given: dict[str, object] = {}
        if think is not None:
            given |= {"enable_thinking": think, "thinking": think}
        if tools:
            given["tools"] = [tool_turns.described(tool) for tool in tools]
        entries = list(self._entries(messages))
        has_images = image_mark and any(image_mark in message.text for message in messages)
        if has_images and self._image_placeholder:
            listed, marks = content_parts.listed(entries, image_mark)
            prompt = self._run(listed, generation_prompt, given)
            if marked := content_parts.with_marks(prompt, self._image_placeholder, marks):
                return marked
        if self._demands_parts:
            entries = content_parts.listed(entries)[0]
        return self._run(entries, generation_prompt, given)

    def _run(
        self, entries: list[dict[str, Any]], generation_prompt: bool, given: dict[str, object]
    ) -> str:
        try:
            return self._template.render(
                messages=entries,
                add_generation_prompt=generation_prompt,
                **self._variables,
                **given,
            )
        except Exception as error:  # a template is untrusted code, and can raise anything
            raise _unusable(error) from None

    def _entries(self, messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
        numbers = itertools.count(1)
        for message in messages:
            entry: dict[str, Any] = {"role": message.role, "content": message.text}
            if message.reasoning or (self._demands_reasoning and message.role == "assistant"):
                entry["reasoning_content"] = message.reasoning
                if not (message.calls and message.text):  # gpt-oss refuses the three together
                    entry["thinking"] = message.reasoning
            yield from tool_turns.entries(entry, message, numbers) if message.calls else [entry]


def _unusable(error: Exception) -> HomespunError:
    reason = str(error).partition("\n")[0][:200].rstrip(".")
    return HomespunError(
        "template",
        f"This model's chat template does not work ({reason}).",
        "Choose another template.",
    )
