"""The servers' tools, for any thread. The MCP library is slow to import, and waits until needed."""

import threading
from typing import TYPE_CHECKING

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, ResultPart
from desktop.store.settings import Settings
from desktop.tools.mcp import servers
from desktop.tools.mcp.servers import SERVERS, BoundTool

if TYPE_CHECKING:
    from desktop.tools.mcp.connections import Connections

LONGEST_RESULT = 20_000  # characters


class ToolRegistry:
    def __init__(self, stored: Settings) -> None:
        self.stored = stored
        self._lock = threading.Lock()
        self._connections: Connections | None = None

    def _connected(self) -> "Connections":
        from desktop.tools.mcp.connections import Connections

        with self._lock:
            self._connections = self._connections or Connections()
            return self._connections

    def refresh(self, name: str, cancel: CancelToken) -> None:
        """Start the server if need be, and note its tools."""
        if not (server := self.stored.get(SERVERS).get(name)):
            raise HomespunError("not_found", f"The server {name} was removed.", "Add it again.")
        tools = tuple(self._connected().tools(name, server.launch, cancel))
        with self._lock:
            now = self.stored.get(SERVERS).get(name)
            if now and now.launch == server.launch and now.tools != tools:
                servers.change(self.stored, name, tools=tools)

    def is_always_allowed(self, offer: BoundTool) -> bool:
        server = self.stored.get(SERVERS).get(offer.server)
        return server is not None and offer.own_name in server.always

    def run(
        self, offer: BoundTool, call: CallPart, longest: int, cancel: CancelToken
    ) -> ResultPart:
        try:
            self.refresh(offer.server, cancel)
            text, failed = self._connected().call(
                offer.server, offer.own_name, call.arguments, cancel
            )
        except HomespunError as error:
            text, failed = str(error), True
        if (extra := len(text) - min(longest, LONGEST_RESULT)) > 0:
            text = f"{text[:-extra]}\n[Cut here: {extra:,} more characters were left out.]"
        return ResultPart(call.id, text, "failed" if failed else "done")

    def disconnect(self, name: str) -> None:
        if self._connections:
            self._connections.disconnect(name)

    def close(self) -> None:
        if self._connections:
            self._connections.close()
