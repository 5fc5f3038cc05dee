"""OpenAI's /v1/chat/completions."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, Field, ValidationInfo, field_validator

from backends.protocol.events import Delta, Logprob
from backends.protocol.messages import CallPart, Part, ReasoningPart, TextPart, Tool
from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects.chunks import ChunkedRequest, ChunkEncoder
from desktop.api.dialects.content import ROLES, ChatContent, as_output
from desktop.api.dialects.openai import logprob_entries
from desktop.api.dialects.refused import refusal
from desktop.api.encoder import Choice, arguments_text
from desktop.api.errors import ApiError
from desktop.api.files import Files
from desktop.api.history import HistoryBuilder, history_call
from desktop.api.request import CompletionRequest, Many, ToolConfig
from desktop.api.tools import (
    MAX_LISTED,
    ClientTool,
    ToolSet,
    cloud_choice,
    custom_input,
    custom_tool,
)


class FunctionCall(BaseModel):
    name: str | None = None
    arguments: Any = None


class CustomCall(BaseModel):
    name: str
    input: str | None = None


class ChatToolCall(BaseModel):
    id: str | None = None
    function: FunctionCall | None = None
    custom: CustomCall | None = None

    def part(self) -> CallPart:
        if self.custom:
            return history_call(self.id, self.custom.name, {"input": self.custom.input or ""})
        function = self.function or FunctionCall()
        return history_call(self.id, function.name or "", function.arguments)


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: ChatContent = Field(default_factory=list)
    name: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = Field(
        None, validation_alias=AliasChoices("reasoning_content", "reasoning")
    )
    tool_calls: Many[ChatToolCall] | None = None
    function_call: FunctionCall | None = None
    tool_call_id: str | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _any_result(cls, value: object, info: ValidationInfo) -> object:
        return as_output(value) if info.data.get("role") in ("tool", "function") else value

    def reply(self, words: list[Part]) -> Iterator[Part]:
        if self.reasoning_content:
            yield ReasoningPart(self.reasoning_content)
        yield from words if self.content else [TextPart(self.refusal or "")]
        yield from (call.part() for call in self.tool_calls or ())
        if self.function_call and not self.tool_calls:
            yield ChatToolCall(function=self.function_call).part()


class FunctionDefinition(BaseModel):
    name: request.ToolName
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def tool(self) -> ClientTool:
        parameters = self.parameters or {}
        return ClientTool(Tool(self.name, self.description or "", parameters, bool(self.strict)))


class CustomDefinition(BaseModel):
    name: request.ToolName
    description: str | None = None
    format: Json | None = None


class ChatTool(BaseModel):
    type: Literal["function", "custom"] | str = "function"
    function: FunctionDefinition | None = None
    custom: CustomDefinition | None = None

    def tool(self) -> ClientTool | None:
        """None for one that runs in a provider's cloud."""
        if self.type == "function" and self.function:
            return self.function.tool()
        if self.type == "custom" and (given := self.custom):
            return ClientTool(custom_tool(given.name, given.description, given.format), "custom")
        if self.type in ("function", "custom"):
            message = f"A tool of the type {self.type} needs its definition under “{self.type}”."
            raise ApiError(message, param="tools")
        return None


class AllowedTools(BaseModel):
    mode: Literal["auto", "none", "required"] = "auto"
    tools: Many[ChatTool] = Field(max_length=MAX_LISTED)


class ChatToolChoice(ChatTool):
    allowed_tools: AllowedTools | None = None


class ChatCompletionRequest(ChunkedRequest):
    messages: Many[ChatMessage] = Field(min_length=1)
    logprobs: bool | None = None
    top_logprobs: request.TopLogprobs = None
    tools: Many[ChatTool] | None = Field(None, max_length=MAX_LISTED)
    tool_choice: Literal["auto", "none", "required", "any"] | ChatToolChoice | None = None
    parallel_tool_calls: bool | None = None
    functions: Many[FunctionDefinition] | None = Field(None, max_length=request.MAX_TOOLS)
    function_call: Literal["auto", "none"] | FunctionDefinition | None = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None

    @property
    def is_legacy(self) -> bool:
        return bool(self.functions) and not self.tools

    def tool_set(self) -> ToolSet:
        given = self.functions if self.is_legacy else self.tools
        return ToolSet(tool for each in given or () if (tool := each.tool()))

    def to_request(self, files: Files) -> CompletionRequest:
        history, last = self._history(files), self.messages[-1]
        carries_on = last.role == "assistant" and self.continue_final_message is not False
        if not carries_on and self.add_generation_prompt is False:
            raise refusal("add_generation_prompt")
        if not carries_on and self.continue_final_message:
            message = "continue_final_message needs a last message from the assistant."
            raise ApiError(message, param="continue_final_message")
        return self.completion(
            *(history.split_prefix() if carries_on else (history.messages, None)),
            self._tool_config(),
            n=self.choices,
            logprobs=(self.top_logprobs or 0) if self.logprobs else None,
        )

    def _history(self, files: Files) -> HistoryBuilder:
        history, last = HistoryBuilder(), self.messages[-1]
        speakers = {each.name for each in self.messages if each.role == "user" and each.name}
        for message in self.messages:
            words = files.parts(message.content, message is last and message.role == "user")
            if message.role in ("tool", "function"):
                history.add_result(message.tool_call_id, words, message.name)
            elif message.role == "assistant":
                history.add("assistant", message.reply(words))
            else:  # templates have no place for a name, which matters once there are two
                is_named = message.role == "user" and message.name and len(speakers) > 1
                name = [TextPart(f"{message.name}: ")] if is_named else []
                history.add(ROLES[message.role], [*name, *words])
        return history

    def _tool_config(self) -> ToolConfig:
        tools, choice = self.tool_set(), self.tool_choice or self.function_call or "auto"
        one_call = self.is_legacy or self.parallel_tool_calls is False
        if isinstance(choice, str):
            return tools.config("required" if choice == "any" else choice, None, one_call)
        if isinstance(choice, ChatToolChoice) and (allowed := choice.allowed_tools):
            names = [found.tool.name for each in allowed.tools if (found := each.tool())]
            return tools.config(allowed.mode, None, one_call, names)
        if not (named := choice.tool()):
            raise cloud_choice(getattr(choice, "type", ""))
        return tools.config("required", named.tool.name, one_call)


class ChatCompletionEncoder(ChunkEncoder):
    id_prefix, body_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def __init__(self, body: ChatCompletionRequest, files: Files) -> None:
        super().__init__(body, body.to_request(files))
        self._tools, self._is_legacy = body.tool_set(), body.is_legacy

    def start_events(self) -> Iterator[bytes]:
        for choice in self.choices:
            yield self.chunk(choice, {"delta": {"role": "assistant", "content": ""}})

    def delta_events(self, choice: Choice, delta: Delta) -> Iterator[bytes]:
        calls = enumerate(delta.calls, len(choice.calls) - len(delta.calls))
        fields: Json = {"reasoning_content": delta.reasoning, "content": delta.text}
        if self._is_legacy:
            fields["function_call"] = next((_function(c) for index, c in calls if not index), None)
        else:
            fields["tool_calls"] = [{"index": index} | self._call(call) for index, call in calls]
        if changed := {key: value for key, value in fields.items() if value}:
            yield self.chunk(choice, {"delta": changed, "logprobs": self._logprobs(delta.logprobs)})

    def finish_reason(self, choice: Choice) -> str | None:
        is_call = self._is_legacy and choice.finish_reason == "tool_calls"
        return "function_call" if is_call else choice.finish_reason

    def empty_content(self) -> Json:
        return {"delta": {}}

    def content(self, choice: Choice) -> Json:
        message: Json = {"role": "assistant", "content": choice.text}
        if choice.reasoning:
            message["reasoning_content"] = choice.reasoning
        if choice.calls:
            message["content"] = choice.text or None
            if self._is_legacy:
                message["function_call"] = _function(choice.calls[0])
            else:
                message["tool_calls"] = [*map(self._call, choice.calls)]
        return {"message": message, "logprobs": self._logprobs(choice.logprobs)}

    def _logprobs(self, entries: Iterable[Logprob]) -> Json | None:
        return None if self.request.logprobs is None else {"content": logprob_entries(entries)}

    def _call(self, call: CallPart) -> Json:
        if self._tools.called_by(call).kind == "custom":
            custom = {"name": call.name, "input": custom_input(call)}
            return {"id": call.id, "type": "custom", "custom": custom}
        return {"id": call.id, "type": "function", "function": _function(call)}


def _function(call: CallPart) -> Json:
    return {"name": call.name, "arguments": arguments_text(call)}
