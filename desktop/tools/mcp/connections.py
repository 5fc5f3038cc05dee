"""Talks to MCP servers through the official SDK, on an event loop of its own."""

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Coroutine
from pathlib import Path
from typing import Any, TextIO, TypeVar
from urllib.parse import urlsplit

import httpx2
import msgspec
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from backends.common.addresses import is_loopback
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.messages import Tool
from desktop import __version__
from desktop.common.loose_json import is_too_deep
from desktop.common.text_input import well_formed
from desktop.tools.mcp.servers import McpServerConfig

T = TypeVar("T")
START_S = 60  # npx and uvx download a server when it first starts
CALL_S = 60
MOST_TOOLS = 500
_CHECK_S = _CLOSING_S = 5
_LOG_TAIL = 2000
# An app that was double-clicked does not get the PATH of the person's shell.
_USUAL_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin", "~/.local/bin", "~/.volta/bin")


class _Connection:
    """The SDK's contexts must be left by the task that entered them, so one task holds each."""

    def __init__(self, launch: McpServerConfig) -> None:
        self.launch = launch
        self._client: asyncio.Future[Client] = asyncio.Future()
        self._log: Any = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.task = asyncio.create_task(self._hold())

    async def client(self) -> Client:
        return await asyncio.shield(self._client)

    async def _hold(self) -> None:
        about = types.Implementation(name="Homespun", version=__version__)
        try:
            async with Client(_transport(self.launch, self._log), client_info=about) as client:
                self._client.set_result(client)
                await asyncio.Future()
        except (Exception, asyncio.CancelledError) as error:
            if not self._client.done():
                is_closed = isinstance(error, asyncio.CancelledError)
                self._client.set_exception(ConnectionError("it was closed") if is_closed else error)
                self._client.exception()  # nobody may be waiting any more

    def last_words(self) -> str:
        with contextlib.suppress(OSError, ValueError):
            file = self._log.fileno()
            os.lseek(file, max(0, os.fstat(file).st_size - _LOG_TAIL), os.SEEK_SET)
            return os.read(file, _LOG_TAIL).decode(errors="replace").strip()
        return ""

    def close(self) -> None:
        self.task.cancel()
        self.task.add_done_callback(lambda _: self._log.close())


class Connections:
    """Each method blocks, and may be called from any thread. A server starts when first needed."""

    def __init__(self) -> None:
        logging.getLogger("mcp").addHandler(logging.NullHandler())  # it would quote results
        self._open: dict[str, _Connection] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def tools(self, name: str, launch: McpServerConfig, cancel: CancelToken) -> list[Tool]:
        """Also starts the server afresh if it has died, which is safe only before a call."""
        return self._wait(self._tools(name, launch), cancel)

    def call(
        self, name: str, tool: str, arguments: dict[str, Any], cancel: CancelToken
    ) -> tuple[str, bool]:
        """The result, and whether the tool calls it an error. `tools` must have come first."""
        return self._wait(self._call(name, tool, arguments), cancel)

    def disconnect(self, name: str) -> None:
        self._loop.call_soon_threadsafe(self._drop, name)

    def close(self) -> None:
        async def end_all() -> None:
            for name in list(self._open):
                self._drop(name)
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others, timeout=_CLOSING_S)

        self._wait(end_all(), CancelToken())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _wait(self, work: Coroutine[Any, Any, T], cancel: CancelToken) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)

        def give_up() -> None:
            future.cancel()

        try:
            with cancel.on_cancel(give_up):
                return future.result()
        except concurrent.futures.CancelledError:
            raise Cancelled from None

    def _drop(self, name: str, only: _Connection | None = None) -> None:
        if name in self._open and only in (None, self._open[name]):
            self._open.pop(name).close()

    async def _tools(self, name: str, launch: McpServerConfig) -> list[Tool]:
        if (known := self._open.get(name)) and known.launch == launch:
            with contextlib.suppress(HomespunError):
                return await self._list(name, known, _CHECK_S)
        self._drop(name)
        connection = self._open[name] = _Connection(launch)
        return await self._list(name, connection, START_S)

    async def _list(self, name: str, connection: _Connection, seconds: float) -> list[Tool]:
        tools: list[Tool] = []
        async with self._watched(name, connection, seconds):
            client, cursor = await connection.client(), None
            while len(tools) < MOST_TOOLS:
                page = await client.list_tools(cursor=cursor, cache_mode="bypass")
                tools += [Tool(t.name, t.description or "", t.input_schema) for t in page.tools]
                if not (cursor := page.next_cursor):
                    break
        return [tool for tool in tools[:MOST_TOOLS] if not is_too_deep(tool.parameters)]

    async def _call(self, name: str, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        if not (connection := self._open.get(name)):
            raise HomespunError("network", f"{name} was closed.", "Try again.")
        async with self._watched(name, connection, CALL_S):
            try:
                result = await (await connection.client()).call_tool(tool, arguments)
            except MCPError as error:
                if error.code == types.CONNECTION_CLOSED:
                    raise
                return well_formed(str(error)), True
        return well_formed(_text_of(result)), result.is_error

    @contextlib.asynccontextmanager
    async def _watched(
        self, name: str, connection: _Connection, seconds: float
    ) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except Exception as error:
            said = connection.last_words()
            self._drop(name, connection)
            raise _explained(name, connection.launch, error, seconds, said) from None


@contextlib.asynccontextmanager
async def _transport(launch: McpServerConfig, log: TextIO) -> AsyncIterator[Any]:
    if launch.url:
        async with (
            httpx2.AsyncClient(
                headers={key: _expanded(value) for key, value in launch.headers.items()},
                timeout=httpx2.Timeout(None, connect=15),
                trust_env=not is_loopback(urlsplit(launch.url).hostname or ""),
                event_hooks={"response": [_refuse_strangers]},
            ) as http,
            streamable_http_client(launch.url, http_client=http) as streams,
        ):
            yield streams
        return
    folders = [os.environ.get("PATH", "")]
    if sys.platform != "win32":
        folders += map(_expanded, _USUAL_FOLDERS)
    program, *arguments = map(_expanded, launch.command)
    home = Path.home()
    parameters = StdioServerParameters(
        command=program,
        args=arguments,
        env={"PATH": os.pathsep.join(folders)} | {k: _expanded(v) for k, v in launch.env.items()},
        cwd=_expanded(launch.cwd) or (home if home.is_dir() else None),
    )
    async with stdio_client(parameters, log) as streams:
        yield streams


async def _refuse_strangers(response: httpx2.Response) -> None:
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
    name: str, launch: McpServerConfig, error: BaseException, seconds: float, said: str
) -> HomespunError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    problem, remedy = f"failed ({error})", "Check its settings on the Tools page."
    if isinstance(error, TimeoutError):
        problem, remedy = (
            f"did not answer within {seconds:g} s",
            "It starts afresh at the next call.",
        )
    elif isinstance(error, FileNotFoundError):
        problem = f"cannot start: {error.filename or launch.command[0]} was not found"
        remedy = "Install it, or give its whole path."
    elif isinstance(error, httpx2.HTTPStatusError):
        problem = f"refused us ({error.response.status_code})"
        remedy = "Give its key as a header, such as Authorization=Bearer KEY."
    elif isinstance(error, httpx2.TransportError):
        problem, remedy = "cannot be reached", "Check that it is running, and its address."
    elif isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
        problem = f"stopped ({said.splitlines()[-1][:200]})" if said else "stopped"
    return HomespunError("network", f"The server {name} {problem}.", remedy, said or repr(error))
