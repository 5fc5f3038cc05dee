"""A request for a response."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from pydantic import BaseModel, BeforeValidator, Field

from backends.protocol.messages import TextPart
from desktop.api import request
from desktop.api.body import MAX_BODY_BYTES
from desktop.api.dialects.fields import GenerationBody, ResponseFormat, Verbosity
from desktop.api.dialects.refused import refusal
from desktop.api.dialects.responses.items import InputItem, add_items
from desktop.api.dialects.responses.store import ResponseStore
from desktop.api.dialects.responses.tools import ResponsesTool, client_tools
from desktop.api.errors import ApiError
from desktop.api.files import Files
from desktop.api.history import HistoryBuilder
from desktop.api.request import CompletionRequest, Many, ToolConfig
from desktop.api.tools import MAX_LISTED, ToolSet, cloud_choice


class NamedTool(BaseModel):
    type: Literal["function", "custom"] | str = "function"
    name: request.ToolName | None = None
    namespace: str | None = None

    def names(self, tools: ToolSet) -> list[str]:
        """For the model. There are none for a tool that runs in a cloud."""
        if self.type in ("function", "custom"):
            return [tools.name_of(self.name or "", self.namespace)]
        return tools.names_in(self.name) if self.type == "namespace" else tools.names_of(self.type)


class ResponsesToolChoice(NamedTool):
    mode: Literal["auto", "none", "required"] = "auto"
    tools: Many[NamedTool] = Field([], max_length=MAX_LISTED)


class TextConfig(BaseModel):
    format: ResponseFormat | None = None
    verbosity: Verbosity | None = None


def _as_items(value: object) -> object:
    return [{"content": value}] if isinstance(value, str) else [] if value is None else value


@dataclass(frozen=True)
class Translation:
    request: CompletionRequest
    tools: ToolSet
    items: list[InputItem]  # the earlier responses' too, and no references


class ResponsesRequest(GenerationBody):
    input: Annotated[Many[InputItem], BeforeValidator(_as_items)] = []
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    background: Literal[False] | None = None
    conversation: None = None
    text: TextConfig | None = None
    include: Many[str] | None = None
    top_logprobs: request.TopLogprobs = None
    tools: Many[ResponsesTool] | None = Field(None, max_length=MAX_LISTED)
    tool_choice: Literal["auto", "none", "required"] | ResponsesToolChoice | None = None
    parallel_tool_calls: bool | None = None
    max_tool_calls: int | None = None  # of a cloud's tools, of which none is ever called
    metadata: Annotated[request.Table[str, str], Field(max_length=1000)] | None = None
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None

    def translate(self, store: ResponseStore, files: Files) -> Translation:
        items = [*self._earlier(store), *self._resolved(store)]
        found = client_tools(tool for item in items for tool in item.tools)
        tools = ToolSet(client_tools(self.tools or ()), found)
        history = HistoryBuilder()
        if self.instructions:
            history.add("system", [TextPart(self.instructions)])
        add_items(history, items, tools, files)
        updates = [item for item in items if item.type == "configuration_update"]
        for key in ("text", "tools"):
            if any(item.raw.get(key) for item in updates):
                raise refusal(f"configuration_update.{key}")
        text = self.text or TextConfig()
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in (self.include or ())
        carries_on = items and items[-1].is_unfinished
        made = self.completion(
            *(history.split_prefix() if carries_on else (history.messages, None)),
            self._tool_config(tools, items),
            schema=text.format.output_schema if text.format else None,
            effort=next((item.effort for item in reversed(updates) if item.effort), None),
            verbosity=text.verbosity,
            logprobs=(self.top_logprobs or 0) if wants_logprobs else None,
        )
        return Translation(made, tools, items)

    def _earlier(self, store: ResponseStore) -> Iterator[InputItem]:
        if not self.previous_response_id:
            return iter(())
        if not (stored := store.find(self.previous_response_id)):
            message = "That response is no longer kept. Send the whole chat as input."
            raise ApiError(message, 400, "previous_response_not_found", "previous_response_id")
        return map(InputItem.model_validate, [*stored.input_items, *stored.output_items])

    def _resolved(self, store: ResponseStore) -> Iterator[InputItem]:
        size = 0
        for item in self.input:
            is_reference = item.kind == "item_reference"
            is_stub = item.kind == "reasoning" and not (item.content or item.summary)
            if (is_reference or is_stub) and (data := store.item(item.id or "")):
                if (size := size + len(data)) > MAX_BODY_BYTES:
                    raise ApiError("The items that input refers to are too large. Send fewer.", 413)
                yield InputItem.model_validate(msgspec.json.decode(data))
            elif not is_reference:
                yield item
            elif not (item.id or "").startswith("rs_"):  # a chat can do without old reasoning
                message = (
                    f"The item “{(item.id or '')[:80]}” is no longer kept. Send whole items, "
                    "as clients do with `store: false`."
                )
                raise ApiError(message, 400, "item_not_found", "input")

    def _tool_config(self, tools: ToolSet, items: list[InputItem]) -> ToolConfig:
        choice, one_call = self.tool_choice or "auto", self.parallel_tool_calls is False
        called = {tools.name_of(item.name, item.namespace) for item in items if item.name}
        loaded = called if tools.names_of("tool_search") else None
        if isinstance(choice, str):
            return tools.config(choice, None, one_call, loaded=loaded)
        if choice.type == "allowed_tools":
            allowed = [name for each in choice.tools for name in each.names(tools)]
            return tools.config(choice.mode, None, one_call, allowed)
        if not (names := choice.names(tools)):
            raise cloud_choice(choice.type)
        if len(names) > 1:
            return tools.config("required", None, one_call, names)
        return tools.config("required", names[0], one_call, loaded=loaded)
