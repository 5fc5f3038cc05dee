"""Every running server, on the SDK's event loop, which is behind a blocking portal."""

import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, TypeVar, cast

import anyio
from anyio.from_thread import BlockingPortal

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Cancelled
from backends.protocol.messages import Tool
from desktop.tools.mcp import listing
from desktop.tools.mcp.connection import Connection
from desktop.tools.mcp.oauth import Account
from desktop.tools.mcp.offers import Fetched, Listing, Offer
from desktop.tools.mcp.servers import McpServerConfig
from desktop.tools.provider import ToolOutput

T = TypeVar("T")
_CLOSING_S = 5


class Connections:
    """Each method blocks, and may be called from any thread. A server starts when first needed."""

    def __init__(self) -> None:
        self._known: dict[str, Connection] = {}
        portal: Future[BlockingPortal] = Future()
        # Not `start_blocking_portal`, whose exit waits without limit for a server that hangs.
        self._thread = threading.Thread(target=anyio.run, args=[self._serve, portal], daemon=True)
        self._thread.start()
        self._portal = portal.result()

    def tools(self, name: str, config: McpServerConfig, cancel: CancelToken) -> list[Tool]:
        async def work() -> list[Tool]:
            return (await self._usable(name, config)).tools

        return self._run(work, cancel)

    def call(
        self,
        name: str,
        config: McpServerConfig,
        tool: str,
        arguments: dict[str, Any],
        cancel: CancelToken,
        listener: Listener = lambda _: None,
    ) -> tuple[ToolOutput, list[Tool]]:
        """Also gives the tools that the server now has."""

        async def work() -> tuple[ToolOutput, list[Tool]]:
            connection = await self._usable(name, config)
            return await connection.call(tool, arguments, listener), connection.tools

        return self._run(work, cancel)

    def offers(
        self, name: str, config: McpServerConfig, cancel: CancelToken, with_resources: bool
    ) -> Listing:
        async def work() -> Listing:
            async with (await self._usable(name, config)).request() as (client, note_life):
                return await listing.offers(client, note_life, with_resources)

        return self._run(work, cancel)

    def fetch(
        self,
        name: str,
        config: McpServerConfig,
        offer: Offer,
        values: Mapping[str, str],
        cancel: CancelToken,
    ) -> Fetched:
        async def work() -> Fetched:
            return await (await self._usable(name, config)).fetch(offer, values)

        return self._run(work, cancel)

    def sign_in(
        self,
        name: str,
        config: McpServerConfig,
        open_url: Callable[[str], object],
        cancel: CancelToken,
    ) -> None:
        challenge = known.challenge if (known := self._known.get(name)) else None
        self._with_account(name, config, lambda it: it.sign_in(challenge, open_url), cancel)

    def revoke(self, name: str, config: McpServerConfig, cancel: CancelToken) -> None:
        self._with_account(name, config, lambda it: it.auth.delete_tokens(), cancel)

    def disconnect(self, name: str) -> None:
        if connection := self._known.get(name):
            self._portal.call(connection.close)

    def close(self) -> None:
        with suppress(RuntimeError):  # closed already
            self._portal.start_task_soon(self._portal.stop, True)
        self._thread.join(_CLOSING_S)

    async def _serve(self, ready: Future[BlockingPortal]) -> None:
        async with anyio.create_task_group() as self._holders:
            async with BlockingPortal() as portal:
                ready.set_result(portal)
                await portal.sleep_until_stopped()
            for connection in self._known.values():
                connection.close()

    async def _usable(self, name: str, config: McpServerConfig) -> Connection:
        while True:
            known = self._known.get(name)
            if not known or known.failure or known.config != config:
                if known:
                    known.close()
                known = self._known[name] = Connection(name, config)
                self._holders.start_soon(known.hold)
            if await known.is_usable():
                return known

    def _with_account(
        self,
        name: str,
        config: McpServerConfig,
        work: Callable[[Account], Awaitable[object]],
        cancel: CancelToken,
    ) -> None:
        self._run(lambda: Connection(name, config).with_account(work), cancel)

    def _run(self, work: Callable[[], Awaitable[T]], cancel: CancelToken) -> T:
        future = self._portal.start_task_soon(work)
        with cancel.on_cancel(cast(Callable[[], None], future.cancel)), suppress(CancelledError):
            return future.result()
        raise Cancelled
