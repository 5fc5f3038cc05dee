"""The kinds of tool that a Responses client runs, and the item that a call of each becomes."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import Field

from backends.protocol.messages import CallPart, Tool
from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects.fields import OpenModel
from desktop.api.encoder import arguments_text
from desktop.api.errors import ApiError
from desktop.api.request import Many
from desktop.api.tools import (
    INTEGER,
    MAX_LISTED,
    STRING,
    ClientTool,
    array_of,
    custom_input,
    custom_tool,
    object_of,
    one_of,
)

_ACTION = object_of(
    "type",
    type=one_of("screenshot click double_click move drag scroll type keypress wait"),
    x=INTEGER,
    y=INTEGER,
    button=one_of("left right wheel back forward"),
    text=STRING,
    keys=array_of(STRING),
    scroll_x=INTEGER,
    scroll_y=INTEGER,
    path=array_of(object_of("x y", x=INTEGER, y=INTEGER)),
)
# OpenAI's models know these by heart, so a request has no schema for them. A call has a typed
# item of its own, and so must fit.
_BUILT_IN = {
    "shell": Tool(
        "shell",
        "Runs shell commands, one after another, and returns their output.",
        object_of("commands", commands=array_of(STRING), timeout_ms=INTEGER),
        strict=True,
    ),
    "local_shell": Tool(
        "local_shell",
        "Runs a program. `command` has its name, then each of its arguments.",
        object_of("command", command=array_of(STRING), working_directory=STRING),
        strict=True,
    ),
    "apply_patch": Tool(
        "apply_patch",
        "Creates, changes or deletes a file. In `diff`, @@ starts a hunk, and a line starts with + "
        "to add it, - to remove it, or a space as context. Each line of a new file starts with +.",
        object_of(
            "type path",
            type=one_of("create_file update_file delete_file"),
            path=STRING,
            diff=STRING,
        ),
        strict=True,
    ),
    "computer": Tool(
        "computer",
        "Uses the mouse and the keyboard, and returns a screenshot.",
        object_of("actions", actions=array_of(_ACTION)),
        strict=True,
    ),
    "computer_use_preview": Tool(
        "computer", "Uses the mouse or the keyboard, and returns a screenshot.", _ACTION, True
    ),
}


class ResponsesTool(OpenModel):
    type: str = "function"
    name: request.ToolName | None = None
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: Json | None = None
    defer_loading: bool = False
    execution: str | None = None
    environment: Any = None
    tools: Many["ResponsesTool"] = Field([], max_length=MAX_LISTED)

    def client_tools(self, namespace: str = "") -> Iterator[ClientTool]:
        """None for one that runs in a provider's cloud."""
        name, description, parameters = self.name, self.description or "", self.parameters or {}
        if self.type in ("function", "custom", "namespace") and not name:
            raise ApiError(f"A tool of the type {self.type} needs a name.", param="tools")
        if self.type == "namespace":
            for at, member in enumerate(self.tools):
                about = f"({name}: {description})" if description and not at else f"({name})"
                member = member.model_copy(
                    update={"description": f"{about} {member.description or ''}".strip()}
                )
                yield from member.client_tools(name or "")
            return
        if self.type == "function":
            tool = Tool(name or "", description, parameters, bool(self.strict))
        elif self.type == "custom":
            tool = custom_tool(name or "", description, self.format)
        elif self.type == "tool_search" and self.execution == "client":
            schema = parameters or object_of("query", query=STRING)
            tool = Tool(self.type, description or "Finds more tools.", schema)
        elif self.type in _BUILT_IN and not self._is_hosted:
            tool = _BUILT_IN[self.type]
        else:
            return
        yield ClientTool(tool, self.type, namespace, self.defer_loading)

    @property
    def _is_hosted(self) -> bool:
        return isinstance(self.environment, dict) and self.environment.get("type") != "local"

    def echo(self) -> Json:
        declared = {"type", "name", "description", "parameters", "strict"}
        return {
            **self.raw,
            **(self.model_dump(include=declared) if self.type == "function" else {}),
        }


def client_tools(tools: Iterable[ResponsesTool]) -> list[ClientTool]:
    return [each for tool in tools for each in tool.client_tools()]


def call_fields(call: CallPart, called: ClientTool) -> Json:
    """An output item's, but for its id and status."""
    arguments, kind = call.arguments, called.kind
    named = {"name": called.tool.name} | (
        {"namespace": called.namespace} if called.namespace else {}
    )
    fields: Json
    match kind:
        case "function":
            fields = named | {"arguments": arguments_text(call)}
        case "custom":
            kind, fields = "custom_tool", named | {"input": custom_input(call)}
        case "tool_search":
            fields = {"execution": "client", "arguments": arguments}
        case "shell":
            fields = {"action": arguments}
        case "local_shell":
            fields = {"action": arguments | {"type": "exec", "env": {}}}
        case "apply_patch":
            needs_diff = arguments.get("type") != "delete_file"
            fields = {"operation": ({"diff": ""} if needs_diff else {}) | arguments}
        case _:
            fields = {"actions": arguments.get("actions")} if kind == "computer" else {}
            kind, fields = "computer", (fields or {"action": arguments})
            fields["pending_safety_checks"] = []
    return {"type": f"{kind}_call", "call_id": call.id} | fields
