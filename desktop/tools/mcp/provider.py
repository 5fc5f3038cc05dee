"""MCP servers as a tool provider. The MCP library is slow to import, and waits until needed."""

import threading
from typing import TYPE_CHECKING, Any

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Tool
from desktop.store.settings import Settings
from desktop.tools.mcp import servers
from desktop.tools.mcp.servers import SERVERS
from desktop.tools.provider import ToolOutput

if TYPE_CHECKING:
    from desktop.tools.mcp.connections import Connections


class McpProvider:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._connections: Connections | None = None

    def tools(self) -> dict[str, tuple[Tool, ...]]:
        return {name: server.tools for name, server in self._settings.get(SERVERS).items()}

    def needs_approval(self, group: str, tool: str) -> bool:
        server = self._settings.get(SERVERS).get(group)
        return server is None or tool not in server.always

    def allow_always(self, group: str, tool: str) -> None:
        servers.set_always(self._settings, group, tool, True)

    def call(
        self, group: str, tool: str, arguments: dict[str, Any], cancel: CancelToken
    ) -> ToolOutput:
        self.refresh(group, cancel)
        return ToolOutput(*self._connected().call(group, tool, arguments, cancel))

    def refresh(self, name: str, cancel: CancelToken) -> None:
        """Start the server if need be, and note its tools."""
        if not (server := self._settings.get(SERVERS).get(name)):
            raise HomespunError("not_found", f"The server {name} was removed.", "Add it again.")
        tools = tuple(self._connected().tools(name, server.launch, cancel))
        with self._lock:
            now = self._settings.get(SERVERS).get(name)
            if now and now.launch == server.launch and now.tools != tools:
                servers.change(self._settings, name, tools=tools)

    def disconnect(self, name: str) -> None:
        if self._connections:
            self._connections.disconnect(name)

    def close(self) -> None:
        if self._connections:
            self._connections.close()

    def _connected(self) -> "Connections":
        from desktop.tools.mcp.connections import Connections

        with self._lock:
            self._connections = self._connections or Connections()
            return self._connections
