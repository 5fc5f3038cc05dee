"""The MCP servers that the person has added. Their setting is part of the stored format."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from backends.protocol.messages import Tool
from desktop.store.settings import Setting, Settings


class McpServerConfig(msgspec.Struct, frozen=True, omit_defaults=True):
    """A program to start, or an address."""

    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}


class McpServer(msgspec.Struct, frozen=True):
    launch: McpServerConfig
    tools: tuple[Tool, ...] = ()  # as last listed, so that a reply need not wait for it to start
    always: tuple[str, ...] = ()  # the tools that run without asking


SERVERS = Setting[dict[str, McpServer]]("tools.servers", dict[str, McpServer], {})


def add(stored: Settings, name: str, launch: McpServerConfig) -> None:
    """Leave to run without asking was given to a program, and does not pass to another."""

    def added(servers: dict[str, McpServer]) -> dict[str, McpServer]:
        is_known = name in servers and servers[name].launch == launch
        return servers if is_known else servers | {name: McpServer(launch)}

    stored.update(SERVERS, added, must_save=True)


def change(stored: Settings, name: str, **fields: object) -> None:
    _update(stored, name, lambda server: replace(server, **fields))


def set_always(stored: Settings, name: str, tool: str, always: bool) -> None:
    def changed(server: McpServer) -> McpServer:
        others = tuple(each for each in server.always if each != tool)
        return replace(server, always=others + (tool,) * always)

    _update(stored, name, changed)


def remove(stored: Settings, name: str) -> None:
    stored.put(SERVERS, name, None)


def _update(stored: Settings, name: str, change: Callable[[McpServer], McpServer]) -> None:
    stored.update(SERVERS, lambda old: old | {name: change(old[name])} if name in old else old)
