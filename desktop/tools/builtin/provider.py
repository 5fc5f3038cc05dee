"""The built-in tools as a provider. Each is imported and made on its first call."""

import contextlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.messages import AttachmentPart, Tool
from desktop.store.settings import Settings
from desktop.tools.builtin import GROUP, WEB
from desktop.tools.provider import ToolContext, ToolOutput, text_argument

if TYPE_CHECKING:
    from desktop.tools.builtin.python.tool import PythonTool
    from desktop.tools.builtin.web.tool import WebTools


class BuiltinProvider:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._parts = contextlib.ExitStack()

    def tools(self) -> dict[str, tuple[Tool, ...]]:
        from desktop.tools.builtin.definitions import TOOLS

        return {GROUP: TOOLS}

    def offered(self, tool: Tool, attachments: Sequence[AttachmentPart]) -> Tool | None:
        from desktop.tools.builtin.definitions import CHART_OF_NUMBERS, CHART_OF_QUERY
        from desktop.tools.builtin.sql.names import is_table
        from desktop.tools.builtin.web.settings import is_set_up

        has_table = any(map(is_table, attachments))
        if tool.name == "chart":
            return CHART_OF_QUERY if has_table else CHART_OF_NUMBERS
        can_work = {"sql": has_table, "web_search": is_set_up(self._settings)}
        return tool if can_work.get(tool.name, True) else None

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
            return _query(text_argument(arguments, "query"), context, cancel)
        if tool == "chart":
            from desktop.tools.builtin.chart import draw

            return draw(arguments, context, lambda query: _query(query, context, cancel))
        return self.web.call(tool, arguments, context, cancel, listener)

    def close(self) -> None:
        self._parts.close()

    @cached_property
    def python(self) -> "PythonTool":
        from desktop.tools.builtin.python.tool import PythonTool

        return self._parts.enter_context(contextlib.closing(PythonTool()))

    @cached_property
    def web(self) -> "WebTools":
        from desktop.tools.builtin.web.tool import WebTools

        return WebTools(self._settings)


def _query(query: str, context: ToolContext, cancel: CancelToken) -> ToolOutput:
    from desktop.tools.builtin.sql.tool import run_query

    return run_query(query, context, cancel)
