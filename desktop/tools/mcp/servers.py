"""The MCP servers that the person has added. Their setting is part of the stored format."""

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
    servers = stored.get(SERVERS)
    if name not in servers or servers[name].launch != launch:
        stored.save(SERVERS, servers | {name: McpServer(launch)})


def change(stored: Settings, name: str, **fields: object) -> None:
    if name in (servers := stored.get(SERVERS)):
        stored.set(SERVERS, servers | {name: replace(servers[name], **fields)})


def set_always(stored: Settings, name: str, tool: str, always: bool) -> None:
    if server := stored.get(SERVERS).get(name):
        others = tuple(each for each in server.always if each != tool)
        change(stored, name, always=others + (tool,) * always)


def remove(stored: Settings, name: str) -> None:
    stored.set(SERVERS, {key: each for key, each in stored.get(SERVERS).items() if key != name})
