"""A request for a message."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from backends.protocol.messages import TextPart
from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects.fields import GenerationBody
from desktop.api.dialects.messages.blocks import ContentBlock, add_turn
from desktop.api.dialects.messages.tools import MessagesTool
from desktop.api.errors import ApiError
from desktop.api.files import Files
from desktop.api.history import HistoryBuilder
from desktop.api.request import CompletionRequest, Many, ToolConfig
from desktop.api.tools import MAX_LISTED, ClientTool, ToolSet

MessagesContent = Annotated[Many[ContentBlock], request.as_parts("text")]
_TOOL_SEARCH = re.compile(r"tool.?search|search.?tool", re.IGNORECASE)


class OutputFormat(BaseModel):
    schema_: Json = Field(alias="schema")


class OutputConfig(BaseModel):
    format: OutputFormat | None = None
    effort: request.Effort | None = None
    task_budget: None = None


class MessageParam(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: MessagesContent = Field(default_factory=list)
    clear_at: Literal["next_user_message", "never"] | None = None
    output_config: OutputConfig | None = None


class MessagesToolChoice(BaseModel):
    type: Literal["auto", "none", "any", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class ToolChange(BaseModel):
    """What a `tool_addition` or a `tool_removal` block names."""

    name: str = ""
    definition: MessagesTool | None = None


class MessagesRequest(GenerationBody):
    messages: Many[MessageParam] = Field(min_length=1)
    system: MessagesContent = []
    tools: Many[MessagesTool] | None = Field(None, max_length=MAX_LISTED)
    tool_choice: MessagesToolChoice | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None

    def translate(self, files: Files) -> tuple[CompletionRequest, ToolSet]:
        tools, history = self._tool_set(), HistoryBuilder()
        if self.system:
            history.add("system", files.parts(self.system))
        self._add_turns(history, tools, files)
        config = self.output_config or OutputConfig()
        output_format = config.format or self.output_format
        efforts = [config, *(each.output_config for each in self.messages if each.output_config)]
        carries_on = self.messages[-1].role == "assistant"
        made = self.completion(
            *(history.split_prefix() if carries_on else (history.messages, None)),
            self._tool_config(tools),
            schema=output_format.schema_ if output_format else None,
            effort=next((each.effort for each in reversed(efforts) if each.effort), None),
            thinks_on_request=True,  # as clients expect text in the first block
        )
        return made, tools

    def _blocks(self) -> Iterator[ContentBlock]:
        return (block for turn in self.messages for block in turn.content)

    def _add_turns(self, history: HistoryBuilder, tools: ToolSet, files: Files) -> None:
        turns, start, summary = self.messages, 0, None
        last_user = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=0)
        for at, turn in enumerate(turns):
            for block in turn.content:
                if block.type == "compaction" and block.content:  # it stands for all before it
                    start, summary = at, block.content
        if summary:
            history.add(
                "user", [TextPart("A summary of our chat so far:\n"), *files.parts(summary)]
            )
        for at, turn in enumerate(turns[start:], start):
            if not (turn.clear_at == "next_user_message" and at < last_user):
                add_turn(history, turn.role, turn.content, tools, files, at >= last_user)

    def _tool_set(self) -> ToolSet:
        listed = [each for tool in self.tools or () for each in tool.client_tools()]
        known = {each.tool.name: each for each in listed}
        changed: dict[str, ClientTool | None] = {}
        for block in self._blocks():
            if block.type in ("tool_addition", "tool_removal"):
                change = _tool_change(block.raw.get("tool"))
                defined = list(change.definition.client_tools()) if change.definition else []
                known |= {each.tool.name: each for each in defined}
                for name in [each.tool.name for each in defined] or [change.name]:
                    changed[name] = known.get(name) if block.type == "tool_addition" else None
        kept = [each for each in listed if changed.get(each.tool.name, each)]
        return ToolSet(kept, filter(None, changed.values()))

    def _tool_config(self, tools: ToolSet) -> ToolConfig:
        choice = self.tool_choice or MessagesToolChoice(type="auto")
        mode = "required" if choice.type == "any" else choice.type
        named = (choice.name or "") if choice.type == "tool" else None
        # A client's search is an ordinary tool. Without one, a deferred tool would stay unknown.
        loaded = None
        if any(map(_TOOL_SEARCH.search, tools.names_of("function"))):
            loaded = {name for block in self._blocks() for name in block.referenced_tools()}
        return tools.config(mode, named, bool(choice.disable_parallel_tool_use), loaded=loaded)


def _tool_change(given: Any) -> ToolChange:
    try:
        return ToolChange.model_validate(given)
    except ValidationError:
        message = "A tool_addition or tool_removal block needs a tool's name or its definition."
        raise ApiError(message, param="messages") from None
