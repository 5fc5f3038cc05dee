"""A response's input items, and the history that they make."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from pydantic import BeforeValidator, Field

from backends.protocol.messages import CallPart, Part, ReasoningPart, TextPart
from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects.content import ROLES, ChatContent, as_output
from desktop.api.dialects.fields import OpenModel
from desktop.api.dialects.responses.tools import ResponsesTool
from desktop.api.errors import ApiError
from desktop.api.files import Files
from desktop.api.history import HistoryBuilder, history_call
from desktop.api.readings import left_out
from desktop.api.request import Many
from desktop.api.tools import MAX_LISTED, ToolSet

_COMMON = Literal["message", "function_call", "function_call_output", "reasoning", "item_reference"]
_OURS = (None, "message", "function_call", "custom_tool_call")  # which an id alone can stand for
_SILENT = (  # a model has nothing to read in them
    *("additional_tools", "configuration_update", "reasoning_deadline"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
)
_CLIENT_CALLS = (
    *("function_call", "custom_tool_call", "tool_search_call", "computer_call"),
    *("shell_call", "local_shell_call", "apply_patch_call"),
)
_ARGUMENTS = ("arguments", "action", "operation")
_CLOUD_ARGUMENTS = ("actions", "queries", "code", "revised_prompt")
_CLOUD_RESULTS = ("output", "outputs", "results", "error")


def _tools_or_none(value: object) -> object:
    """An MCP server's listing has the same key, and other contents."""
    return [t for t in value if isinstance(t, dict) and "type" in t] if type(value) is list else []


class InputItem(OpenModel):
    type: _COMMON | str | None = None
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"] = "user"
    status: str | None = None
    content: ChatContent = Field(default_factory=list)
    summary: ChatContent = Field(default_factory=list)
    call_id: str | None = None
    name: str = ""
    namespace: str | None = None
    arguments: Any = None
    output: Annotated[ChatContent, BeforeValidator(as_output)] = Field(default_factory=list)
    tools: Annotated[Many[ResponsesTool], BeforeValidator(_tools_or_none)] = Field(
        default_factory=list, max_length=MAX_LISTED
    )

    @property
    def kind(self) -> str:
        is_bare = self.id and not (self.name or self.raw.get("content") is not None)
        return "item_reference" if is_bare and self.type in _OURS else self.type or "message"

    @property
    def is_unfinished(self) -> bool:
        """A message that the assistant began, as opposed to one that it has ended."""
        is_reply = self.kind == "message" and self.role == "assistant"
        return is_reply and self.status != "completed" and not self.raw.get("phase")

    @property
    def effort(self) -> str | None:
        """That of a `configuration_update`."""
        changes = self.raw.get("reasoning") if self.type == "configuration_update" else None
        effort = changes.get("effort") if isinstance(changes, dict) else None
        return effort if effort in request.EFFORTS else None

    def call(self, tools: ToolSet) -> CallPart:
        raw = self.raw
        arguments = next((raw[key] for key in _ARGUMENTS if raw.get(key) is not None), None)
        if self.type == "custom_tool_call":
            arguments = {"input": raw.get("input") or ""}
        elif arguments is None:
            arguments = {key: raw[key] for key in _CLOUD_ARGUMENTS if raw.get(key)}
        name = tools.name_of(self.name or self.kind.removesuffix("_call"), self.namespace)
        return history_call(self.call_id or self.id, name, arguments)

    def result(self, tools: ToolSet, files: Files) -> list[Part]:
        if self.type == "tool_search_output":
            found = (each for tool in self.tools for each in tool.client_tools())
            names = ", ".join(tools.name_of(each.tool.name, each.namespace) for each in found)
            return [
                TextPart(f"These tools can now be called: {names}." if names else "None found.")
            ]
        if self.output or self.type in ("function_call_output", "custom_tool_call_output"):
            return files.parts(self.output)
        return [TextPart(_text(self.raw.get("result") or self.status or ""))]

    def listed(self, item_id: str) -> Json:
        """As `input_items` gives it: whole, and with nothing left to a default."""
        item = {"id": item_id, "type": self.kind, "status": "completed"}
        item |= {key: value for key, value in self.raw.items() if value is not None}
        if self.kind != "message":
            return item
        text: Json = {"type": "input_text"}
        if self.role == "assistant":
            text = {"type": "output_text", "annotations": []}
        given: Any = item.get("content", [])
        parts = [{"type": "text", "text": given}] if isinstance(given, str) else given
        content = [
            part | text if part["type"].endswith("text") else {"detail": "auto"} | part
            for part in parts
        ]
        return item | {"role": self.role, "content": content}


def add_items(
    history: HistoryBuilder, items: Sequence[InputItem], tools: ToolSet, files: Files
) -> None:
    for item in items:
        kind, is_last = item.kind, item is items[-1]
        if kind == "reasoning":
            text = "\n".join(each.text or "" for each in item.content or item.summary)
            history.add("assistant", [ReasoningPart(text)] if text else [], joins=True)
        elif kind.endswith("_output"):
            history.add_result(item.call_id or item.id, item.result(tools, files), item.name)
        elif kind.endswith("_call") or kind == "program":
            history.add("assistant", [item.call(tools)], joins=True)
            if kind not in _CLIENT_CALLS and not item.call_id:  # a cloud's call holds its result
                found = next(filter(None, map(item.raw.get, _CLOUD_RESULTS)), item.status or "")
                history.add_result(item.id, [TextPart(_text(found))])
        elif kind == "message" or item.content:
            if item.raw.get("content") is None and "role" not in item.raw:
                raise ApiError("An item of input has no content, type or id.", param="input")
            words = files.parts(item.content, is_last and item.role == "user")
            history.add(ROLES[item.role], words, joins=True)
        elif kind == "current_time_reminder":
            history.add("system", [TextPart(f"The time is {item.raw.get('current_time')}.")])
        elif "compaction" in kind and kind != "compaction_trigger":
            note = left_out("Earlier turns, which another service has encrypted.")
            history.add("user", [TextPart(note)])
        elif is_last and kind not in _SILENT:
            message = f"An item of the type “{kind[:40]}” cannot be answered. End with a message."
            raise ApiError(message, param="input")


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
