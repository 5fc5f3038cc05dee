"""Ollama's /api/chat."""

from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from backends.protocol.events import Delta
from backends.protocol.messages import Part, ReasoningPart, Role, TextPart, Tool
from desktop.api import images, request
from desktop.api.dialect import Json
from desktop.api.dialects.ollama.replies import ReplyRequest
from desktop.api.history import HistoryBuilder, history_call
from desktop.api.request import CompletionRequest, Many

# Ollama takes any role, so one that we do not know is the user's.
_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
_RESULT_ROLES = ("tool", "function", "ipython")


class OllamaFunctionCall(BaseModel):
    name: str = ""
    arguments: Any = None


class OllamaToolCall(BaseModel):
    id: str | None = None
    function: OllamaFunctionCall


class OllamaMessage(BaseModel):
    role: str = "user"
    content: str | None = None
    thinking: str | None = None
    images: Many[str] | None = None
    tool_calls: Many[OllamaToolCall] | None = None
    tool_name: str | None = Field(None, validation_alias=AliasChoices("tool_name", "name"))
    tool_call_id: str | None = None

    def parts(self, is_assistant: bool) -> Iterator[Part]:
        if is_assistant and self.thinking:
            yield ReasoningPart(self.thinking)
        yield from map(images.from_base64, self.images or ())
        yield TextPart(self.content or "")
        for call in self.tool_calls or () if is_assistant else ():
            yield history_call(call.id, call.function.name, call.function.arguments)


class OllamaFunction(BaseModel):
    name: request.ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None


class OllamaTool(BaseModel):
    function: OllamaFunction


class OllamaChatRequest(ReplyRequest):
    messages: Many[OllamaMessage] | None = None
    tools: list[OllamaTool] | None = Field(None, max_length=request.MAX_TOOLS)

    @property
    def is_empty(self) -> bool:
        return not self.messages

    def to_request(self) -> CompletionRequest:
        history = HistoryBuilder()
        for message in self.messages or ():
            role = message.role.lower()
            parts = list(message.parts(role == "assistant"))
            if role in _RESULT_ROLES:
                history.add_result(message.tool_call_id, parts, message.tool_name)
            else:
                history.add(_ROLES.get(role, "user"), parts)
        messages, prefix = history.split_prefix()
        functions = [tool.function for tool in self.tools or ()]
        tools = [Tool(f.name, f.description or "", _schema(f.parameters or {})) for f in functions]
        config = request.tool_config(tools, "auto", None, False)
        return self.request_with(messages=messages, prefix=prefix, tool_config=config)

    def content(self, delta: Delta, earlier_calls: int = 0) -> Json:
        calls = [
            {
                "id": call.id,
                "function": {"index": n, "name": call.name, "arguments": call.arguments},
            }
            for n, call in enumerate(delta.calls, earlier_calls)
        ]
        extras = {"thinking": delta.reasoning, "tool_calls": calls}
        message = {"role": "assistant", "content": delta.text}
        return {"message": message | {key: value for key, value in extras.items() if value}}


def _schema(given: dict[str, Any]) -> dict[str, Any]:
    """Its clients send empty keys, and the Python one writes two types as "string, integer"."""
    unset = [key for key in ("type", "properties", "required", "$defs", "items") if key in given]
    unset = [key for key in unset if given[key] in (None, "")]
    schema = {key: value for key, value in given.items() if key not in unset}
    if isinstance(kind := schema.get("type"), str) and "," in kind:
        schema["type"] = sorted(each.strip() for each in kind.split(","))
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {
            name: _schema(each) if isinstance(each, dict) else each
            for name, each in properties.items()
        }
    return schema
