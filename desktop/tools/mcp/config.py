"""Reads a server's settings from the form, or from the JSON that other apps use."""

import re
import shlex
import subprocess
import sys
from typing import Any
from urllib.parse import urlsplit

import msgspec

from backends.protocol.failure import HomespunError
from desktop.common import loose_json, redaction
from desktop.tools.mcp.servers import DEFAULT_REDIRECT_URI, McpServerConfig, OAuthClient
from desktop.tools.mcp.variables import expanded

MOST_SERVERS = 50
_SHAPE = 'It should look like {"mcpServers": {"name": {"command": "npx", "args": ["..."]}}}.'
_LISTS = ("mcp", "mcpServers", "servers", "context_servers")
_NOTHING = McpServerConfig()
_Value = str | int | float | bool


class _Entry(msgspec.Struct):
    command: str | list[str] = ""
    args: list[_Value] | None = None
    env: dict[str, _Value] | None = None
    environment: dict[str, _Value] | None = None
    cwd: str | None = None
    url: str = ""
    server_url: str = msgspec.field(default="", name="serverUrl")
    http_url: str = msgspec.field(default="", name="httpUrl")
    headers: dict[str, _Value] | None = None
    type: str = ""
    transport: Any = ""
    oauth: dict[str, Any] | bool | None = None
    auth: Any = None
    disabled: bool = False
    enabled: bool = True


def from_json(text: str) -> dict[str, McpServerConfig]:
    if len(text) > loose_json.LONGEST_LOOSE:
        raise _refusal(f"That is over {loose_json.LONGEST_LOOSE:,} characters long.")
    is_fragment = re.match(r'\s*"[^"]*"\s*:', text)  # copied from the middle of a file
    found: Any = loose_json.parse(f"{{{text}\n}}" if is_fragment else text, "That")
    for key in _LISTS:
        if isinstance(found, dict) and isinstance(found.get(key), dict) and _holds_all(found[key]):
            found = found[key]
    if not isinstance(found, dict) or not _holds_all(found):
        raise _refusal("That holds no list of named servers.")
    if len(found) > MOST_SERVERS:
        raise _refusal(f"That holds over {MOST_SERVERS} servers.")
    launches = {}
    for name, value in found.items():
        try:
            entry = msgspec.convert(value, _Entry)
        except msgspec.ValidationError as error:
            raise _refusal(f"“{name}” cannot be read: {error}.") from None
        if entry.enabled and not entry.disabled:
            launches[name] = _checked(name, _launch(entry))
    if not launches:
        raise _refusal("That holds no server that is switched on.")
    return launches


def _holds_all(found: dict[str, Any]) -> bool:
    return any(isinstance(value, dict) for value in found.values()) and not any(
        isinstance(found.get(key), str) for key in ("command", "url")
    )


def _launch(entry: _Entry) -> McpServerConfig:
    program = [entry.command] if isinstance(entry.command, str) else entry.command
    return McpServerConfig(
        (*program, *map(_text, entry.args or ())) if entry.command else (),
        {key: _text(value) for key, value in (entry.env or entry.environment or {}).items()},
        entry.cwd or "",
        (entry.url or entry.server_url or entry.http_url).strip(),
        {key: _text(value) for key, value in (entry.headers or {}).items()},
        sse="sse" in (entry.type.lower(), entry.transport),
        oauth=_oauth_client(entry.oauth or entry.auth),
    )


def _oauth_client(given: object) -> OAuthClient:
    """Each app spells these its own way: `clientId`, `client_id` or `CLIENT_ID`."""
    fields = {
        key.lower().replace("_", ""): " ".join(map(str, value if type(value) is list else [value]))
        for key, value in (given.items() if isinstance(given, dict) else ())
        if value
    }
    port = fields.get("callbackport")
    return OAuthClient(
        fields.get("clientid", ""),
        fields.get("clientsecret", ""),
        fields.get("redirecturi", f"http://localhost:{port}/callback" if port else ""),
        fields.get("scopes") or fields.get("scope", ""),
    )


def _text(value: _Value) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def is_address(target: str, rest: McpServerConfig) -> bool:
    """`${NAME}/mcp` could be a program too, so it goes by the variable's value."""
    target = target.strip()
    return bool(re.match(r"\w+://", expanded(target))) or bool(target and target == rest.url)


def from_form(
    name: str, target: str, lines: str, rest: McpServerConfig = _NOTHING
) -> McpServerConfig:
    """`target` is a command line or an address, and `lines` its variables or its headers."""
    pairs = {}
    for line in filter(None, map(str.strip, lines.splitlines())):
        if not (found := re.fullmatch(r"([\w.-]+)\s*[=:]\s*(.*)", line)):
            raise HomespunError("input", f"“{line[:60]}” has no name.", "Write NAME=value.")
        pairs[found[1]] = found[2]
    if is_address(target := target.strip(), rest):
        launch = McpServerConfig(url=target, headers=pairs, sse=rest.sse, oauth=rest.oauth)
        return _checked(name, launch)
    words = shlex.shlex(target, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape, words.quotes = "", '"'
    try:
        return _checked(name, McpServerConfig(tuple(words), pairs, rest.cwd))
    except ValueError:
        raise HomespunError("input", "A quote is not closed.", "Mend the command.") from None


def as_form(launch: McpServerConfig) -> tuple[str, str]:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    pairs = launch.headers if launch.url else launch.env
    return launch.url or join(launch.command), "\n".join(f"{k}={v}" for k, v in pairs.items())


def _checked(name: str, launch: McpServerConfig) -> McpServerConfig:
    if not name.strip():
        raise HomespunError("input", "A server has no name.", "Give it one.")
    if bool(launch.command) == bool(launch.url):
        raise HomespunError("input", f"“{name}” needs a command or an address.", "Give just one.")
    if launch.url and not re.match(r"(https?://|\$\{)\S+$", launch.url):
        raise HomespunError("input", f"“{name}” has no web address.", "Start it with https://.")
    _check_client(name, launch.oauth)
    values = (*launch.command, *launch.env.values(), launch.cwd)
    if any(re.match(r"[A-Za-z]:.*[\t\n\r\b\f]", value) for value in values):
        remedy = "In JSON, each backslash must be written twice."
        raise HomespunError("input", f"A path of “{name}” has lost a backslash.", remedy)
    if found := re.search(r"\$\{(input:[^}]*|workspace\w*)\}", repr(launch)):
        message = f"“{name}” has {found[0]}, which only an editor can fill in."
        raise HomespunError("input", message, "Put the real value in its place.")
    if found := redaction.PLACEHOLDER.search(repr(launch)):
        message = f"“{name}” has {found[0]} where a key should be."
        raise HomespunError("input", message, "Put the real value in its place.")
    return launch


def _check_client(name: str, client: OAuthClient) -> None:
    if client.client_secret and not client.client_id:
        raise HomespunError("input", f"“{name}” has a client secret but no ID.", "Give both.")
    if client.redirect_uri and not _can_listen_at(client.redirect_uri):
        message = f"The redirect address of “{name}” is not a port on this computer."
        raise HomespunError("input", message, f"Write it like {DEFAULT_REDIRECT_URI}.")


def _can_listen_at(address: str) -> bool:
    try:
        parts = urlsplit(address)
        is_local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
        return is_local and bool(parts.port) and "{" not in address
    except ValueError:
        return False


def _refusal(message: str) -> HomespunError:
    return HomespunError("input", message, _SHAPE)
