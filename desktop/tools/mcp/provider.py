"""MCP servers as a tool provider. The MCP library is slow to import, and waits until needed."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.messages import Tool
from desktop.store import secrets
from desktop.store.settings import Settings
from desktop.tools.mcp import servers
from desktop.tools.mcp.offers import Fetched, Listing, Offer
from desktop.tools.mcp.servers import SERVERS, McpServerConfig
from desktop.tools.provider import ToolContext, ToolOutput

if TYPE_CHECKING:
    from desktop.tools.mcp.connections import Connections


class McpProvider:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._connections: Connections | None = None

    def tools(self) -> dict[str, tuple[Tool, ...]]:
        return {name: server.tools for name, server in self._settings.get(SERVERS).items()}

    def offered(self, tool: Tool, attachments: object) -> Tool:
        return tool

    def needs_approval(self, group: str, tool: str, *_: object) -> bool:
        server = self._settings.get(SERVERS).get(group)
        return server is None or tool not in server.always

    def allow_always(self, group: str, tool: str) -> None:
        servers.set_always(self._settings, group, tool, True)

    def call(
        self,
        group: str,
        tool: str,
        arguments: dict[str, Any],
        context: ToolContext,
        cancel: CancelToken,
        listener: Listener,
    ) -> ToolOutput:
        with self._using(group) as (running, launch):
            output, tools = running.call(group, launch, tool, arguments, cancel, listener)
        self._note(group, launch, tools=tuple(tools))
        return output

    def refresh(self, name: str, cancel: CancelToken) -> None:
        """Start the server if need be, and note its tools and prompts."""
        with self._using(name) as (running, launch):
            tools = tuple(running.tools(name, launch, cancel))
        self._note(name, launch, tools=tools, needs_sign_in=False)
        with contextlib.suppress(HomespunError):  # its tools are of use without them
            self.offers(name, cancel, with_resources=False)

    def prompts(self) -> dict[str, tuple[Offer, ...]]:
        """By server, as last listed. It starts nothing."""
        return {name: server.prompts for name, server in self._settings.get(SERVERS).items()}

    def offers(self, name: str, cancel: CancelToken, with_resources: bool = True) -> Listing:
        with self._using(name) as (running, launch):
            listing = running.offers(name, launch, cancel, with_resources)
        self._note(name, launch, prompts=tuple(o for o in listing.offers if o.kind == "prompt"))
        return listing

    def fetch(
        self, name: str, offer: Offer, values: Mapping[str, str], cancel: CancelToken
    ) -> Fetched:
        with self._using(name) as (running, launch):
            return running.fetch(name, launch, offer, values, cancel)

    def sign_in(self, name: str, open_url: Callable[[str], object], cancel: CancelToken) -> None:
        """Blocks until the person has finished at the address that `open_url` is given."""
        with self._using(name) as (running, launch):
            running.sign_in(name, launch, open_url, cancel)
        if not self._note(name, launch, needs_sign_in=False):
            servers.forget_sign_in(name, launch)  # it was changed or removed meanwhile
        self.disconnect(name)  # a session may belong to the account that opened it

    def sign_out(self, name: str, cancel: CancelToken) -> None:
        """The tokens go, even if the server cannot be told."""
        with self._using(name) as (running, launch):
            running.disconnect(name)
            with contextlib.suppress(HomespunError, Cancelled):
                running.revoke(name, launch, cancel)
        secrets.clear(servers.slot_of(name, launch, "tokens"))
        self._note(name, launch, needs_sign_in=True)

    def disconnect(self, name: str) -> None:
        if self._connections:
            self._connections.disconnect(name)

    def close(self) -> None:
        if self._connections:
            self._connections.close()

    @contextlib.contextmanager
    def _using(self, name: str) -> Iterator[tuple["Connections", McpServerConfig]]:
        if not (server := self._settings.get(SERVERS).get(name)):
            raise HomespunError("not_found", f"The server {name} was removed.", "Add it again.")
        try:
            yield self._connected(), server.launch
        except HomespunError as error:
            if "sign_in" in error.failure.params:
                self._note(name, server.launch, needs_sign_in=True)
            raise

    def _note(self, name: str, launch: McpServerConfig, **facts: object) -> bool:
        """Whether the server is still the one that they are about."""
        with self._lock:
            now = self._settings.get(SERVERS).get(name)
            if not now or now.launch != launch:
                return False
            if any(getattr(now, key) != value for key, value in facts.items()):
                with contextlib.suppress(HomespunError):  # a full disk must not lose a result
                    servers.change(self._settings, name, **facts)
            return True

    def _connected(self) -> "Connections":
        from desktop.tools.mcp.connections import Connections

        with self._lock:
            self._connections = self._connections or Connections()
            return self._connections
