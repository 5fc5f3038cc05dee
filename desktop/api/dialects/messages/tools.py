"""The tools that a Messages client runs: its own, and those that Anthropic defines."""

import re
from collections.abc import Iterator

import msgspec
from pydantic import BaseModel

from backends.protocol.messages import Tool
from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects.messages.defined_tools import DEFINED, OPT_IN, TOOLSETS
from desktop.api.errors import ApiError
from desktop.api.request import Many
from desktop.api.tools import ClientTool


class MemberConfig(BaseModel):
    enabled: bool | None = None
    defer_loading: bool | None = None


class MessagesTool(BaseModel):
    type: str | None = None
    name: request.ToolName | None = None
    description: str | None = None
    input_schema: Json | None = None
    input_examples: Many[Json] | None = None
    strict: bool | None = None
    defer_loading: bool | None = None
    configs: request.Table[str, MemberConfig | None] | None = None
    display_width_px: int | None = None
    display_height_px: int | None = None

    def client_tools(self) -> Iterator[ClientTool]:
        """None for one that runs in Anthropic's cloud."""
        family = re.sub(r"_\d{8}$", "", self.type or "custom")
        if family in TOOLSETS:
            yield from self._members(family)
            return
        if family in ("custom", "function"):
            if not self.name:
                raise ApiError("A tool needs a name.", param="tools")
            tool = Tool(self.name, self.description or "", self.input_schema or {})
        elif family in DEFINED:
            tool = DEFINED[family]
        else:
            return
        description = tool.description
        if self.display_width_px:
            description += f" The screen is {self.display_width_px} by {self.display_height_px}."
        if self.input_examples:
            description += f"\n\nExamples: {msgspec.json.encode(self.input_examples).decode()}"
        tool = Tool(self.name or tool.name, description, tool.parameters, bool(self.strict))
        yield ClientTool(tool, is_deferred=bool(self.defer_loading))

    def _members(self, family: str) -> Iterator[ClientTool]:
        for tool in TOOLSETS[family]:
            config = (self.configs or {}).get(tool.name) or MemberConfig()
            if tool.name not in OPT_IN if config.enabled is None else config.enabled:
                namespace = family.removesuffix("_toolset")
                yield ClientTool(tool, "function", namespace, bool(config.defer_loading))
