"""The MCP servers that the person has added. Their setting is part of the stored format."""

import contextlib
from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec.structs import replace

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Tool
from desktop.common import redaction
from desktop.store import secrets
from desktop.store.settings import Setting, Settings
from desktop.tools.mcp.offers import Offer

DEFAULT_REDIRECT_URI = "http://127.0.0.1:24817/callback"  # people register it, so it never changes


class OAuthClient(msgspec.Struct, frozen=True, omit_defaults=True):
    """With no `client_id`, Homespun registers itself."""

    client_id: str = ""
    client_secret: str = ""
    redirect_uri: str = ""
    scopes: str = ""


class McpServerConfig(msgspec.Struct, frozen=True, omit_defaults=True):
    """A program to start, or an address."""

    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    secret: str = ""  # the id of its keys, which have placeholders in the other fields
    sse: bool = False  # the older HTTP transport is tried first
    oauth: OAuthClient = OAuthClient()


class McpServer(msgspec.Struct, frozen=True):
    launch: McpServerConfig
    tools: tuple[Tool, ...] = ()  # as last listed, so that a reply need not wait for it to start
    always: tuple[str, ...] = ()  # the tools that run without asking
    prompts: tuple[Offer, ...] = ()  # as last listed, for "/" in the composer
    needs_sign_in: bool = False


SERVERS = Setting[dict[str, McpServer]]("tools.servers", dict[str, McpServer], {})
Undo = Callable[[], object]


def add(stored: Settings, name: str, launch: McpServerConfig) -> Undo | None:
    """Returns what brings back a server that it replaced. It may wait for the keychain.

    Leave to run without asking was given to a program, and does not pass to another.
    """
    if known := stored.get(SERVERS).get(name):
        with contextlib.suppress(HomespunError):  # which is why its keys are entered again
            if with_keys(name, known.launch) == launch:
                return None
    public = secrets.launch_moved_out(msgspec.to_builtins(launch))
    server = McpServer(msgspec.convert(public, McpServerConfig))
    try:
        return _swap(stored, name, server)
    except HomespunError:
        if server.launch.secret != launch.secret:
            _remove_keys(server)
        raise


def remove(stored: Settings, name: str) -> Undo | None:
    """Its keys and tokens go too. It may wait for the keychain."""
    return _swap(stored, name, None)


def with_keys(name: str, launch: McpServerConfig) -> McpServerConfig:
    """As it was entered. It may wait for the keychain."""
    if not launch.secret:
        return launch
    try:
        found = secrets.read(launch.secret)
    except HomespunError as error:
        message = f"The keys of {name} cannot be read. {error.failure.message}"
        raise HomespunError.of(replace(error.failure, message=message)) from None
    if found is None:
        names = ", ".join(redaction.PLACEHOLDER.findall(repr(launch)))
        message = f"The server {name} needs keys that are not stored here: {names}."
        remedy = "Edit it on the Tools page, and enter them again."
        raise HomespunError("access", message, remedy)
    keys = msgspec.json.decode(found, type=dict[str, str])
    whole = redaction.filled(msgspec.to_builtins(replace(launch, secret="")), keys)
    if secret := keys.get(secrets.CLIENT_SECRET):
        whole["oauth"]["client_secret"] = secret
    return msgspec.convert(whole, McpServerConfig)


def slot_of(name: str, launch: McpServerConfig, what: Literal["tokens", "issuer"]) -> str:
    """Named after the stored settings, so a sign-in never passes to changed ones."""
    return secrets.slot_for(name, launch, what)


def is_signed_in(name: str, launch: McpServerConfig) -> bool:
    with contextlib.suppress(HomespunError):
        return bool(launch.url and secrets.held_in(slot_of(name, launch, "tokens")))
    return False


def forget_sign_in(name: str, launch: McpServerConfig) -> list[Undo]:
    with contextlib.suppress(HomespunError):  # the row has changed, whatever becomes of these
        return [secrets.clear(slot_of(name, launch, what)) for what in ("tokens", "issuer")]
    return []


def change(stored: Settings, name: str, **fields: object) -> None:
    _update(stored, name, lambda server: replace(server, **fields))


def set_always(stored: Settings, name: str, tool: str, always: bool) -> None:
    def changed(server: McpServer) -> McpServer:
        others = tuple(each for each in server.always if each != tool)
        return replace(server, always=others + (tool,) * always)

    _update(stored, name, changed)


def _swap(stored: Settings, name: str, new: McpServer | None) -> Undo | None:
    old: McpServer | None = None

    def swapped(servers: dict[str, McpServer]) -> dict[str, McpServer]:
        nonlocal old
        old = servers.get(name)
        others = {key: each for key, each in servers.items() if key != name}
        return servers | {name: new} if new else others

    stored.update(SERVERS, swapped, must_save=True)  # or the row on the disk would lose its keys
    if old is None:
        return None
    is_shared = new and new.launch.secret == old.launch.secret
    restore_keys = None if is_shared else _remove_keys(old)
    restore_sign_in = forget_sign_in(name, old.launch)

    def undo() -> None:
        for restore in filter(None, [restore_keys, *restore_sign_in]):
            restore()
        _swap(stored, name, old)

    return undo


def _remove_keys(server: McpServer) -> Undo | None:
    with contextlib.suppress(HomespunError):  # the row has changed, whatever becomes of these
        return secrets.remove(server.launch.secret) if server.launch.secret else None
    return None


def _update(stored: Settings, name: str, change: Callable[[McpServer], McpServer]) -> None:
    stored.update(SERVERS, lambda old: old | {name: change(old[name])} if name in old else old)
