"""A model's chat template, rendered in a sandbox and probed for what it accepts."""

import copy
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, Message, ResultPart, Role, Tool
from backends.runtime import content_parts, shown_tools, tool_turns
from backends.runtime.chat_shape import ChatShape
from backends.runtime.efforts import Efforts
from backends.runtime.reasoning_formats import reasoning_format_of
from backends.runtime.template_sandbox import compiled
from backends.runtime.tool_call_formats import JSON_IN_TAGS, TOOL_CALL_FORMATS, ToolCallFormat

MAX_TEMPLATE_LENGTH = 1 << 20
_MOST_TOOLS_KEPT = 512
_ONE_MARKER = re.compile(r"<[^<>\s]+>")
_PROBE_TOOL = Tool(
    "probe_tool", "", {"type": "object", "properties": {"a": {"type": "string", "description": ""}}}
)


class ChatTemplate:
    """Raises a `template` failure unless it can render a plain chat."""

    def __init__(self, source: str, bos: str = "", eos: str = "", stops: Sequence[str] = ()):
        self.stops, self._source = tuple(stops), source
        self._variables: dict[str, Any] = {"bos_token": bos, "eos_token": eos}
        if "functions" in source and "datetime" in source:  # FireFunction has no defaults
            self._variables |= {"functions": "[]", "datetime": f"{datetime.now():%b %d %Y}"}
        try:
            if len(source) > MAX_TEMPLATE_LENGTH:
                raise ValueError("it is over 1 MB long")
            self._template = compiled(source)
        except Exception as error:
            raise _unusable(error) from None

        self._demands_reasoning = self._demands_parts = False
        self._writes_calls_for_it: ToolCallFormat | None = None
        self._shown_tool = lru_cache(_MOST_TOOLS_KEPT)(self._fitted)
        self._demands_parts = not self._accepts("user")
        question = [Message.of("user", "probe-0")]
        prompt = self._render(question)
        if "probe-0" not in prompt:
            raise _unusable(ValueError("it leaves the message out"))
        self._demands_reasoning = not self._accepts("user", "assistant", "user")
        self._shape = ChatShape(
            system=self._accepts("system", "user"),
            late_system=self._accepts("system", "user", "assistant", "system", "user"),
            repeats=self._accepts("user", "user", "assistant", "assistant", "user"),
            greeting=self._accepts("assistant", "user"),
            no_user=self._accepts("system") and self._asks_after("system"),
            last_reply=self._asks_after("user", "assistant"),
        )

        self.reasoning_format = reasoning_format_of(source + prompt)
        thinking, direct = self.render(question, think=True), self.render(question, think=False)
        self.can_think = thinking != direct
        self.thinks_by_default = self.can_think and prompt == thinking

    def with_variables(self, variables: Mapping[str, Any]) -> "ChatTemplate":
        if not variables:
            return self
        _ = self.own_call_format, self._takes_calls_together, self.spaces_reply  # probed only once
        twin = copy.copy(self)
        twin._variables = self._variables | dict(variables)
        return twin

    def plainest(self) -> "ChatTemplate":
        """The same, for a chat that it has refused: turns alternate, and tools are plain words."""
        twin = copy.copy(self)
        twin._shape, twin.own_call_format = ChatShape(system=self._shape.system), None
        return twin

    def reads(self, variable: str) -> bool:
        return variable in self._source

    @cached_property
    def efforts(self) -> Efforts:
        question = [Message.of("user", "probe-0")]
        return Efforts(
            self._source, lambda given: self.with_variables(given)._tried(question, True)
        )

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
        for row in TOOL_CALL_FORMATS:
            if row.is_written_in(used, _PROBE_TOOL.name):
                return row
        self._writes_calls_for_it = next(
            (row for row in TOOL_CALL_FORMATS if row.hint and row.hint in offered), None
        )
        return self._writes_calls_for_it

    @property
    def call_format(self) -> ToolCallFormat:
        return self.own_call_format or JSON_IN_TAGS

    @cached_property
    def _takes_calls_together(self) -> bool:
        return "probe-argument-1" in self._probe_calls(2)

    @cached_property
    def _keeps_system_after_result(self) -> bool:
        return "probe-system" in self._probe_calls(1, Message.of("system", "probe-system"))

    def _probe_calls(self, count: int, *before: Message) -> str:
        calls = [
            CallPart(str(n), _PROBE_TOOL.name, {"a": f"probe-argument-{n}"}) for n in range(count)
        ]
        results = [ResultPart(str(n), f"probe-result-{n}") for n in range(count)]
        reply = [Message("assistant", (*calls, *results))] if count else []
        return self._tried([*before, Message.of("user", "probe-0"), *reply], tools=[_PROBE_TOOL])

    def _tried(self, messages: Sequence[Message], *options: Any, **named: Any) -> str:
        """Empty if the template refuses them."""
        try:
            return self._render(messages, *options, **named)
        except HomespunError:
            return ""

    def _fitted(self, encoded: bytes) -> Tool:
        question = [Message.of("user", "probe-0")]
        tool = msgspec.json.decode(encoded, type=Tool)
        return shown_tools.fitted(tool, lambda each: self._tried(question, tools=[each]))

    def render(
        self,
        messages: Sequence[Message],
        think: bool | None = None,
        generation_prompt: bool = True,
        tools: Sequence[Tool] = (),
        image_mark: str = "",
    ) -> str:
        """`messages` must have been through `adapt`. `image_mark` is around each image's number."""
        shown = []
        if tools and self.own_call_format:
            shown = [self._shown_tool(msgspec.json.encode(tool)) for tool in tools]
        prompt = self._render(messages, think, generation_prompt, shown, image_mark)
        reasoning_format = self.reasoning_format
        if think is not False or not generation_prompt:
            return prompt
        if reasoning_format.is_open(prompt):
            return prompt + reasoning_format.closes[0] + "\n\n"
        if shown and reasoning_format.skip_thought:
            return prompt + reasoning_format.opens[0] + reasoning_format.closing(to_answer=False)
        return prompt + reasoning_format.skip_thought

    def adapt(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> list[Message]:
        """Reshape a chat into one that this template takes. The saved chat is not touched."""
        shape = self._shape
        if tools or any(message.calls for message in messages):
            if self.own_call_format:
                messages = list(tool_turns.by_round(messages, self._takes_calls_together))
                shape = shape._replace(system=shape.system and self._keeps_system_after_result)
            else:
                messages = list(tool_turns.in_plain_words(messages, tools))
        # Some templates show the tools only in a user's turn.
        return shape._replace(no_user=shape.no_user and not tools).fitted(messages)

    def _accepts(self, *roles: Role) -> bool:
        """Whether it shows every message, and the later ones in their order."""
        messages = _probes(roles)
        places = [*map(self._tried(messages).find, (message.text for message in messages))]
        later = places[roles[0] == "system" :]
        return min(places) >= 0 and later == sorted(later)

    def _asks_after(self, *roles: Role) -> bool:
        """Whether it starts a reply after these."""
        return self._tried(_probes(roles)) != self._tried(_probes(roles), None, False)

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
            given = given | {"messages": entries, "add_generation_prompt": generation_prompt}
            return self._template.render(self._variables | given)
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
            if message.calls:
                yield from tool_turns.entries(entry, message, numbers, self._writes_calls_for_it)
            else:
                yield entry


def _probes(roles: Sequence[Role]) -> list[Message]:
    return [Message.of(role, f"probe-{index}") for index, role in enumerate(roles)]


def _unusable(error: Exception) -> HomespunError:
    reason = str(error).partition("\n")[0][:200].rstrip(".")
    return HomespunError(
        "template",
        f"This model's chat template does not work ({reason}).",
        "Choose another template.",
    )
