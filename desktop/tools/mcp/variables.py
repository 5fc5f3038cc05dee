"""Fills in `~` and `${NAME}`, and keeps what was filled in out of every message."""

import contextlib
import os
import re
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec
from msgspec.structs import replace

from backends.protocol.failure import HomespunError
from desktop.common import redaction
from desktop.common.text_input import well_formed
from desktop.tools.mcp.servers import McpServerConfig

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_EDIT = "Edit it on the Tools page."


def expanded(text: str) -> str:
    """A variable that is not set stays as it is, since a shell may be meant to fill it in."""
    text = _VARIABLE.sub(_value, text)
    return str(Path.home()) + text[1:] if re.match(r"~($|[/\\])", text) else text


def filled_in(name: str, launch: McpServerConfig) -> McpServerConfig:
    if not launch.url:
        return replace(
            launch,
            command=tuple(map(expanded, launch.command)),
            env={key: expanded(value) for key, value in launch.env.items()},
            cwd=expanded(launch.cwd),
        )
    for found in _VARIABLE.finditer(repr(launch)):
        if found[1] not in os.environ and found[2] is None:
            message = f"The server {name} needs the variable {found[1]}, which is not set."
            remedy = "Set it and start Homespun again, or put its value in on the Tools page."
            raise HomespunError("input", message, remedy)
    if not _host_of(url := _VARIABLE.sub(_in_address, launch.url)):
        raise HomespunError("input", f"The address of {name} is not a web address.", _EDIT)
    headers = {key: _VARIABLE.sub(_value, value).strip() for key, value in launch.headers.items()}
    for key, value in headers.items():
        if not (value.isascii() and value.isprintable()):  # the HTTP client's error would quote it
            message = f"The header {key} of {name} has a character that cannot be sent."
            raise HomespunError("input", message, _EDIT)
    client = (_VARIABLE.sub(_value, each) for each in msgspec.structs.astuple(launch.oauth))
    return replace(launch, url=url, headers=headers, oauth=type(launch.oauth)(*client))


class Scrubber:
    """An error may quote a key, and it is shown to the model and saved with the chat."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def learn(self, entered: McpServerConfig, filled: McpServerConfig) -> None:
        for launch in (filled, entered):
            for name, key in redaction.split(msgspec.to_builtins(launch))[1].items():
                self.add(name, key)
        self.add("client_secret", filled.oauth.client_secret)
        if (host := _host_of(filled.url)) not in entered.url.lower():
            self.add("host", host)
        for found in _VARIABLE.finditer(repr(entered)):
            value = os.environ.get(found[1], "")
            # A folder's name helps to find a fault. `Path.is_dir` raises for a long value.
            if entered.url or not os.path.isdir(value):  # noqa: PTH112
                for form in (value, quote(value, safe="%"), quote(value)):
                    self.add(found[1], form)

    def add(self, name: str, key: str) -> None:
        self._names[key] = name

    def __call__(self, text: str) -> str:
        # A name can have several values, and `scrubbed` must see all at once to take the longest.
        keys = {f"{name}#{at}": key for at, (key, name) in enumerate(self._names.items())}
        scrubbed = redaction.scrubbed(well_formed(text), keys)
        return re.sub(r"(\$\{secret:[\w.-]+)#\d+", r"\1", scrubbed)


def _value(found: re.Match[str]) -> str:
    if found[2] is None:
        return os.environ.get(found[1], found[0])
    return os.environ.get(found[1]) or found[2]


def _in_address(found: re.Match[str]) -> str:
    """A query's value or a password may hold characters that would end it."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    is_one_value = before.endswith("=") or (before.endswith(":") and after.startswith("@"))
    value = well_formed(_value(found)).strip()
    return quote(value, safe="%") if is_one_value else value


def _host_of(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable():
            return parts.hostname or ""
    return ""
