"""Who may reach the API. Its setting is part of the stored format."""

import re
import secrets
from collections.abc import Iterable

import msgspec

from backends.common.addresses import LOOPBACK
from backends.protocol.failure import HomespunError
from desktop.store.settings import Setting

DEFAULT_PORT = 8484


class Access(msgspec.Struct, frozen=True):
    host: str = LOOPBACK
    port: int = DEFAULT_PORT
    key: str = ""
    origins: tuple[str, ...] = ()  # web pages and editor plug-ins that are allowed


ACCESS = Setting("api.access", Access, Access())
SWITCHED_ON = Setting("api.on", bool, False)


def new_key() -> str:
    return f"hs-{secrets.token_urlsafe(24)}"


def tidied_origins(typed: Iterable[str]) -> tuple[str, ...]:
    """As a browser sends them: a scheme, a host and perhaps a port."""
    origins = []
    for text in filter(None, map(str.strip, typed)):
        if not (found := re.match(r"[a-z][a-z0-9+.-]*://[^/?#*\s]+(?=[/?#]|$)", text.lower())):
            remedy = "Give one page's address, such as http://localhost:3000."
            raise HomespunError("usage", f"“{text}” is not an origin.", remedy)
        origins.append(found[0])
    return tuple(origins)
