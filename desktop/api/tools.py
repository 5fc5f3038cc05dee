"""The tools that a client runs. A model knows only plain functions, so each kind becomes one, and
its calls go back under the client's own name and in the client's own shape."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from backends.protocol.messages import CallPart, Tool
from desktop.api.dialect import Json
from desktop.api.errors import ApiError
from desktop.api.request import MAX_TOOLS, ToolConfig, tool_config

MAX_LISTED = 2000  # with deferred tools, and those of a cloud
Key = tuple[str, str]  # a namespace or "", and a name
STRING, INTEGER, NUMBER, BOOLEAN = (
    {"type": name} for name in ("string", "integer", "number", "boolean")
)


def array_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def one_of(words: str) -> Json:
    return {"type": "string", "enum": words.split()}


def object_of(required: str = "", /, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required.split()}


@dataclass(frozen=True)
class ClientTool:
    tool: Tool
    kind: str = "function"
    namespace: str = ""
    is_deferred: bool = False

    @property
    def key(self) -> Key:
        return self.namespace, self.tool.name


def custom_tool(name: str, description: str | None, text_format: Json | None) -> Tool:
    """One that takes free text. The model is shown its grammar, and is held only to a regex."""
    grammar = (text_format or {}).get("grammar", text_format)
    field: Json = STRING | {"description": "The whole input, as plain text."}
    if isinstance(grammar, dict) and (definition := grammar.get("definition")):
        if grammar.get("syntax") == "regex":
            field["pattern"] = f"^(?:{definition})$"
        else:
            description = f"{description or ''}\n\nThe input must fit this grammar:\n{definition}"
    return Tool(name, (description or "").strip(), object_of("input", input=field))


def custom_input(call: CallPart) -> str:
    """A model may give the one argument another name."""
    values: list[Any] = list(call.arguments.values())
    text = call.arguments.get("input", values[0] if len(values) == 1 else call.arguments or "")
    return text if isinstance(text, str) else msgspec.json.encode(text).decode()


class ToolSet:
    """A tool keeps its own name for the model, unless another namespace has that name too."""

    def __init__(self, listed: Iterable[ClientTool] = (), found: Iterable[ClientTool] = ()) -> None:
        """`found` are those that the history has added, such as by a tool search."""
        listed = list(listed)
        tools = {each.key: each for each in listed}
        if len(tools) < len(listed):
            raise ApiError("Two tools have the same name. Rename one.", param="tools")
        tools |= {each.key: replace(each, is_deferred=False) for each in found}
        uses = Counter(name for _, name in tools)
        self._names = {
            (space, name): f"{space.rstrip('_')}__{name}" if space and uses[name] > 1 else name
            for space, name in tools
        }
        self._tools = {self._names[key]: each for key, each in tools.items()}
        if len(tools) > MAX_LISTED:
            raise ApiError(f"That is over {MAX_LISTED:,} tools. Send fewer.", param="tools")

    def name_of(self, name: str, namespace: str | None = None) -> str:
        return self._names.get((namespace or "", name), name)

    def names_in(self, namespace: str | None) -> list[str]:
        return [name for name, each in self._tools.items() if each.namespace == namespace]

    def names_of(self, kind: str) -> list[str]:
        return [name for name, each in self._tools.items() if each.kind == kind]

    def called_by(self, call: CallPart) -> ClientTool:
        return self._tools.get(call.name) or ClientTool(Tool(call.name))

    def config(
        self,
        mode: str,
        named: str | None,
        one_call: bool,
        allowed: Sequence[str] | None = None,
        loaded: Collection[str] | None = None,
    ) -> ToolConfig:
        """A deferred tool waits until it is `loaded`. With None, no search could load it."""
        if unknown := [name for name in allowed or () if name not in self._tools]:
            message = f"tool_choice allows “{unknown[0][:80]}”, which is not in tools."
            raise ApiError(message, param="tool_choice")
        wanted = None if allowed is None else set(allowed)
        offered = [
            msgspec.structs.replace(each.tool, name=name)
            for name, each in self._tools.items()
            if (
                name in wanted
                if wanted is not None
                else not each.is_deferred or loaded is None or name in loaded or name == named
            )
        ]
        if len(offered) > MAX_TOOLS:
            raise ApiError(f"That is over {MAX_TOOLS} tools. Offer fewer.", param="tools")
        return tool_config(offered, mode, named, one_call)


def cloud_choice(kind: str) -> ApiError:
    message = f"tool_choice asks for “{kind[:80]}”, which is no tool that the client runs."
    return ApiError(f"{message} Choose one that is, or auto.", param="tool_choice")
