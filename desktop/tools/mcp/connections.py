"""Talks to MCP servers through the official SDK, whose event loop is behind a blocking portal."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO, TypeVar, cast
from urllib.parse import urlsplit

import anyio
import httpx2
import msgspec
from anyio.from_thread import BlockingPortal
from anyio.to_thread import run_sync
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from socksio import SOCKSError

from backends.common.addresses import is_loopback
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.messages import Tool
from desktop import __version__
from desktop.common import redaction
from desktop.common.loose_json import is_too_deep
from desktop.common.proxies import prepare_proxies
from desktop.common.text_input import well_formed
from desktop.tools.mcp.servers import McpServerConfig, with_keys

T = TypeVar("T")
START_S = 60  # npx and uvx download a server when it first starts
CALL_S = 60
MOST_TOOLS = 500
_CHECK_S = _CLOSING_S = 5
_LOG_TAIL = 2000
_ABOUT = types.Implementation(name="Homespun", version=__version__)
# An app that was double-clicked does not get the PATH of the person's shell.
_USUAL_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin", "~/.local/bin", "~/.volta/bin")


class _Connection:
    """The SDK's contexts must be left by the task that entered them, so `hold` keeps them open."""

    def __init__(self, name: str, config: McpServerConfig) -> None:
        self._name, self.config = name, config
        self._keys: dict[str, str] = {}
        self._failure: HomespunError | None = None
        self._settled, self._scope = anyio.Event(), anyio.CancelScope()
        self._log: Any = tempfile.TemporaryFile("a+")  # noqa: SIM115

    async def hold(self) -> None:
        try:
            with self._scope:
                launch = await run_sync(with_keys, self._name, self.config, abandon_on_cancel=True)
                self._keys = redaction.split(msgspec.to_builtins(launch))[1]
                transport = _transport(launch, self._log)
                # The SDK would check results with `re`, where a server's pattern can hang the app.
                client = Client(transport, client_info=_ABOUT, validate_tool_results=False)
                async with client as self._client:
                    self._settled.set()
                    # From here `close` cancels only this wait, so the SDK can end its session.
                    with anyio.CancelScope() as self._scope:
                        await anyio.sleep_forever()
        except Exception as error:
            self.close(error, START_S)

    async def tools(self, seconds: float) -> list[Tool]:
        tools: list[Tool] = []
        cursor = None
        async with self._ready(seconds) as client:
            while len(tools) < MOST_TOOLS:
                page = await client.list_tools(cursor=cursor, cache_mode="bypass")
                tools += [Tool(t.name, t.description or "", t.input_schema) for t in page.tools]
                if not (cursor := page.next_cursor):
                    break
        return [tool for tool in tools[:MOST_TOOLS] if not is_too_deep(tool.parameters)]

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        async with self._ready(CALL_S) as client:
            try:
                result = await client.call_tool(tool, arguments)
            except MCPError as error:
                if error.code == types.CONNECTION_CLOSED:
                    raise
                return self._scrubbed(str(error)), True
        text = _text_of(result)
        return self._scrubbed(text) if result.is_error else well_formed(text), result.is_error

    def _scrubbed(self, text: str) -> str:
        """An error may quote a key, and it is shown to the model and saved with the chat."""
        return redaction.scrubbed(well_formed(text), self._keys)

    def close(self, cause: Exception | None = None, seconds: float = 0) -> HomespunError:
        """Returns what every caller is told from now on: the first cause stands."""
        if cause and not self._failure:
            file = self._log.fileno()
            os.lseek(file, max(0, os.fstat(file).st_size - _LOG_TAIL), os.SEEK_SET)
            stderr = self._scrubbed(os.read(file, _LOG_TAIL).decode(errors="replace").strip())
            self._failure = _explained(
                self._name, self.config, cause, seconds, stderr, self._scrubbed
            )
        if not self._failure:
            self._failure = HomespunError("network", f"{self._name} was closed.", "Try again.")
        self._settled.set()
        self._scope.cancel()
        self._log.close()
        return self._failure

    @asynccontextmanager
    async def _ready(self, seconds: float) -> AsyncIterator[Client]:
        try:
            with anyio.fail_after(seconds):
                await self._settled.wait()
                if self._failure:
                    raise self._failure
                yield self._client
        except Exception as error:
            raise self.close(error, seconds) from None


class Connections:
    """Each method blocks, and may be called from any thread. A server starts when first needed."""

    def __init__(self) -> None:
        self._known: dict[str, _Connection] = {}
        portal: Future[BlockingPortal] = Future()
        # Not `start_blocking_portal`, whose exit waits without limit for a server that hangs.
        self._thread = threading.Thread(target=anyio.run, args=[self._serve, portal], daemon=True)
        self._thread.start()
        self._portal = portal.result()

    def tools(self, name: str, config: McpServerConfig, cancel: CancelToken) -> list[Tool]:
        """Also starts the server afresh if it has died, which is safe only before a call."""
        return self._run(partial(self._tools, name, config), cancel)

    def call(
        self, name: str, tool: str, arguments: dict[str, Any], cancel: CancelToken
    ) -> tuple[str, bool]:
        """The result, and whether the tool calls it an error. `tools` must have come first."""
        return self._run(partial(self._known[name].call, tool, arguments), cancel)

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

    async def _tools(self, name: str, config: McpServerConfig) -> list[Tool]:
        if known := self._known.get(name):
            if known.config == config:
                with suppress(HomespunError):
                    return await known.tools(_CHECK_S)
            self._known[name].close()  # which another caller may have replaced meanwhile
        connection = self._known[name] = _Connection(name, config)
        self._holders.start_soon(connection.hold)
        return await connection.tools(START_S)

    def _run(self, work: Callable[[], Awaitable[T]], cancel: CancelToken) -> T:
        future = self._portal.start_task_soon(work)
        with cancel.on_cancel(cast(Callable[[], None], future.cancel)), suppress(CancelledError):
            return future.result()
        raise Cancelled


@asynccontextmanager
async def _transport(config: McpServerConfig, log: TextIO) -> AsyncIterator[Any]:
    if config.url:
        if is_remote := not is_loopback(urlsplit(config.url).hostname or ""):
            prepare_proxies()
        async with (
            httpx2.AsyncClient(
                headers={key: _expanded(value) for key, value in config.headers.items()},
                timeout=httpx2.Timeout(None, connect=15),
                trust_env=is_remote,
                event_hooks={"response": [_raise_if_unauthorised]},
            ) as http,
            streamable_http_client(config.url, http_client=http) as streams,
        ):
            yield streams
        return
    folders = [os.environ.get("PATH", "")]
    if sys.platform != "win32":
        folders += map(_expanded, _USUAL_FOLDERS)
    program, *arguments = map(_expanded, config.command)
    home = Path.home()
    parameters = StdioServerParameters(
        command=program,
        args=arguments,
        env={"PATH": os.pathsep.join(folders)} | {k: _expanded(v) for k, v in config.env.items()},
        cwd=_expanded(config.cwd) or (home if home.is_dir() else None),
    )
    async with stdio_client(parameters, log) as streams:
        yield streams


async def _raise_if_unauthorised(response: httpx2.Response) -> None:
    if response.status_code in (401, 403):  # the SDK would hide the status
        response.raise_for_status()


def _expanded(text: str) -> str:
    text = re.sub(r"\$\{(?:env:)?(\w+)\}", lambda found: os.environ.get(found[1], found[0]), text)
    return str(Path.home()) + text[1:] if re.match(r"~($|[/\\])", text) else text


def _text_of(result: types.CallToolResult) -> str:
    texts = []
    for block in result.content:
        text = getattr(getattr(block, "resource", block), "text", None)
        address = getattr(block, "uri", None)
        texts.append(text if text is not None else str(address or f"[{block.type}, left out]"))
    if not texts and result.structured_content is not None:
        return msgspec.json.encode(result.structured_content).decode()
    return "\n".join(texts)


def _explained(
    name: str,
    config: McpServerConfig,
    error: BaseException,
    seconds: float,
    stderr: str,
    scrubbed: Callable[[str], str],
) -> HomespunError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, HomespunError):
        return error
    problem, remedy = f"failed ({scrubbed(str(error))})", "Check its settings on the Tools page."
    if isinstance(error, TimeoutError):
        problem, remedy = (
            f"did not answer within {seconds:g} s",
            "It starts afresh at the next call.",
        )
    elif isinstance(error, FileNotFoundError):
        problem = f"cannot start: {error.filename or config.command[0]} was not found"
        remedy = "Install it, or give its whole path."
    elif isinstance(error, httpx2.HTTPStatusError):
        problem = f"refused us ({error.response.status_code})"
        remedy = "Give its key as a header, such as Authorization=Bearer KEY."
    elif isinstance(error, httpx2.ProxyError | SOCKSError):
        problem = "cannot be reached through the proxy"
        remedy = "Check HTTPS_PROXY and ALL_PROXY, or name the server in NO_PROXY."
    elif isinstance(error, httpx2.TransportError):
        problem, remedy = "cannot be reached", "Check that it is running, and its address."
    elif isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
        problem = f"stopped ({stderr.splitlines()[-1][:200]})" if stderr else "stopped"
    details = stderr or scrubbed(repr(error))
    return HomespunError("network", f"The server {name} {problem}.", remedy, details)
