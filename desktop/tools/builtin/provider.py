"""The built-in tools as a provider. Each is imported and made on its first call."""

import contextlib
from functools import cached_property
from typing import TYPE_CHECKING, Any

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.messages import Tool
from desktop.store.settings import Settings
from desktop.tools.builtin import GROUP, WEB
from desktop.tools.provider import ToolContext, ToolOutput, text_argument

if TYPE_CHECKING:
    from desktop.tools.builtin.python.tool import PythonTool
    from desktop.tools.builtin.sql.tool import SqlTool
    from desktop.tools.builtin.web.tool import WebTools

_TEXT = {"type": "string"}


def _tool(name: str, description: str, optional: tuple[str, ...] = (), **fields: object) -> Tool:
    required = [field for field in fields if field not in optional]
    return Tool(name, description, {"type": "object", "properties": fields, "required": required})


TOOLS = (
    _tool(
        "python", "Run Python to calculate, or to work with dates. Print the answer.", code=_TEXT
    ),
    _tool("sql", "Run one SQLite SELECT on the attached tables.", query=_TEXT),
    _tool(
        "chart",
        "Draw the last sql result.",
        ("title",),
        kind={"enum": ["bar", "line", "scatter"]},
        title=_TEXT,
    ),
    _tool("web_search", "Search the web.", query=_TEXT),
    _tool("fetch_page", "Read a web page.", ("question",), url=_TEXT, question=_TEXT),
)


class BuiltinProvider:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._parts = contextlib.ExitStack()

    def tools(self) -> dict[str, tuple[Tool, ...]]:
        return {GROUP: TOOLS}

    def needs_approval(
        self, group: str, tool: str, arguments: dict[str, Any], context: ToolContext
    ) -> bool:
        return tool in WEB and self.web.needs_approval(tool, arguments, context)

    def allow_always(self, group: str, tool: str) -> None:
        """Leave is given for one address, never for all."""

    def call(
        self,
        group: str,
        tool: str,
        arguments: dict[str, Any],
        context: ToolContext,
        cancel: CancelToken,
        listener: Listener,
    ) -> ToolOutput:
        if tool == "python":
            return self.python.run(text_argument(arguments, "code"), context, cancel)
        if tool == "sql":
            return self.sql.run(text_argument(arguments, "query"), context, cancel, listener)
        if tool == "chart":
            from desktop.tools.builtin.chart import draw

            return draw(arguments, context)
        return self.web.call(tool, arguments, context, cancel, listener)

    def close(self) -> None:
        self._parts.close()

    @cached_property
    def python(self) -> "PythonTool":
        from desktop.tools.builtin.python.tool import PythonTool

        return self._parts.enter_context(contextlib.closing(PythonTool()))

    @cached_property
    def sql(self) -> "SqlTool":
        from desktop.tools.builtin.sql.tool import SqlTool

        return self._parts.enter_context(contextlib.closing(SqlTool()))

    @cached_property
    def web(self) -> "WebTools":
        from desktop.tools.builtin.web.tool import WebTools

        return WebTools(self._settings)
