"""Reaches a server over stdio, streamable HTTP or SSE, in whichever era of MCP it speaks."""

import math
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.oauth import Challenge
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from backends.common.addresses import is_loopback
from desktop import __version__
from desktop.common.proxies import prepare_proxies
from desktop.store.attachments import LARGEST_FILE
from desktop.tools.mcp.failures import Refused, innermost, is_closed
from desktop.tools.mcp.results import tolerant
from desktop.tools.mcp.servers import McpServerConfig
from desktop.tools.mcp.variables import Scrubber, expanded

SSE_GUESS_S = 10  # a newer server may open the stream, and then send nothing
_LARGEST_EVENT = LARGEST_FILE * 3 // 2  # a file in base64. The SDK's own limit is 1 MB.
_ABOUT = types.Implementation(name="Homespun", version=__version__)
# An app that was double-clicked does not get the PATH of the person's shell.
_USUAL_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin", "~/.local/bin", "~/.volta/bin")


async def connect(
    launch: McpServerConfig,
    auth: httpx2.Auth | None,
    log: TextIO,
    scrub: Scrubber,
    use: Callable[[Client], Awaitable[None]],
) -> None:
    """The old handshake goes first: a new server refuses it, but an old one dies of the new."""
    http = partial(_http_client, launch, auth, scrub)
    usual: Callable[[], Any] = (
        partial(_streamable, launch.url, http) if launch.url else partial(_stdio, launch, log)
    )
    attempts = [(usual, "legacy", math.inf), (usual, "auto", math.inf)]
    if launch.url:
        sse = partial(
            sse_client, launch.url, httpx_client_factory=http, max_sse_event_size=_LARGEST_EVENT
        )
        attempts.append((sse, "legacy", math.inf))
        if launch.sse or "sse" in urlsplit(launch.url).path.split("/"):
            attempts.insert(0, (sse, "legacy", SSE_GUESS_S))
    refusals = []
    for transport, mode, seconds in attempts:
        is_connected = False
        try:
            with anyio.move_on_after(seconds) as limit:
                async with _client(transport(), mode) as client:
                    is_connected, limit.deadline = True, math.inf
                    return await use(client)
        except Exception as error:
            if is_connected or not _is_refusal(innermost(error)):
                raise
            refusals.append(error)
    raise refusals[0]


def plain_http_client(url: str, **options: Any) -> httpx2.AsyncClient:
    if is_remote := not is_loopback(urlsplit(url).hostname or ""):
        prepare_proxies()
    return httpx2.AsyncClient(trust_env=is_remote, **options)


def _client(transport: Any, mode: str) -> Client:
    # The SDK would check results with `re`, where a server's pattern can hang the app.
    return Client(
        transport,
        mode=mode,
        client_info=_ABOUT,
        validate_tool_results=False,
        middleware=[tolerant],
        cache=None,
    )


def _is_refusal(error: BaseException) -> bool:
    """Of this way of talking, so that another is worth trying."""
    kinds = (MCPError, httpx2.HTTPStatusError, httpx2.SSEError)
    return isinstance(error, kinds) and not is_closed(error)


def _http_client(
    launch: McpServerConfig, oauth: httpx2.Auth | None, scrub: Scrubber, /, **_: object
) -> httpx2.AsyncClient:
    async def check(response: httpx2.Response) -> None:
        if token := oauth and response.request.headers.get("Authorization"):
            scrub.add("token", token)
        is_for_oauth = oauth and Challenge.from_response(response, launch.url)
        if response.status_code in (401, 403) and not is_for_oauth:  # the SDK would hide the status
            raise Refused(str(response.status_code))

    return plain_http_client(
        launch.url,
        headers=launch.headers,
        auth=oauth,
        timeout=httpx2.Timeout(None, connect=15),
        event_hooks={"response": [check]},
    )


@asynccontextmanager
async def _streamable(url: str, http: Callable[[], httpx2.AsyncClient]) -> AsyncIterator[Any]:
    async with (
        http() as client,
        streamable_http_client(
            url,
            http_client=client,
            max_sse_event_size=_LARGEST_EVENT,
            keep_open_on_network_error=True,  # or one request's fault would end the others
        ) as streams,
    ):
        yield streams


def _stdio(launch: McpServerConfig, log: TextIO) -> Any:
    folders = [os.environ.get("PATH", "")]
    if sys.platform != "win32":
        folders += map(expanded, _USUAL_FOLDERS)
    home = Path.home()
    parameters = StdioServerParameters(
        command=launch.command[0],
        args=list(launch.command[1:]),
        env={"PATH": os.pathsep.join(folders)} | launch.env,
        cwd=launch.cwd or (home if home.is_dir() else None),
    )
    return stdio_client(parameters, log)
