"""Who may reach the API. Its setting is part of the stored format."""

import contextlib
import re
from collections.abc import Iterable
from secrets import token_urlsafe
from typing import Any

import msgspec
from msgspec.structs import replace

from backends.common.addresses import LOOPBACK
from backends.protocol.failure import HomespunError
from desktop.store import secrets
from desktop.store.settings import Setting, Settings

DEFAULT_PORT = 8484
OLLAMA_PORT = 11434


class Access(msgspec.Struct, frozen=True):
    host: str = LOOPBACK
    port: int = DEFAULT_PORT
    key: str = ""
    origins: tuple[str, ...] = ()  # web pages and editor plug-ins that are allowed
    secret: str = ""  # the id of its key, which is stored apart
    as_ollama: bool = False  # it also listens on Ollama's port

    @property
    def has_key(self) -> bool:
        return bool(self.key or self.secret)


ACCESS = Setting("api.access", Access, Access())
SWITCHED_ON = Setting("api.on", bool, False)
# A row of its own, because a damaged `ACCESS` is reset, and would then let everyone in.
_HAS_KEY = Setting("api.has_key", bool, False)
_LOST = "lost"


def stored_access(stored: Settings) -> Access:
    """Quick: the key itself comes from `key_of`."""
    access = stored.get(ACCESS)
    return replace(access, secret=_LOST) if not access.has_key and stored.get(_HAS_KEY) else access


def key_of(stored: Settings, access: Access) -> str:
    """Empty only if it has none. It may wait for the keychain."""
    if not access.has_key:
        return ""
    with contextlib.suppress(HomespunError):  # the folder may be read-only
        stored.update(_HAS_KEY, lambda _: True, must_save=True)
    try:
        key = access.key or secrets.read(access.secret)
    except HomespunError as error:
        message = f"The API's key cannot be read. {error.failure.message}"
        raise HomespunError.of(replace(error.failure, message=message)) from None
    if not key:
        remedy = "Make a new one on the Local API page, and give it to your programs."
        raise HomespunError("access", "The API's key is not stored here.", remedy)
    return key


def change_key(stored: Settings, key: str, **fields: Any) -> None:
    """An empty key is none. `fields` change with it. It may wait for the keychain."""
    unused = new = secrets.store(key) if key else ""
    old = ""

    def changed(access: Access) -> Access:
        nonlocal old
        old = access.secret
        return replace(access, key="", secret=new, **fields)

    try:
        stored.update(ACCESS, changed, must_save=True)
        unused = old
        stored.set(_HAS_KEY, bool(key))
    finally:
        if unused:
            with contextlib.suppress(HomespunError):  # it opens nothing any more
                secrets.remove(unused)


def new_key() -> str:
    return f"hs-{token_urlsafe(24)}"


def tidied_origins(typed: Iterable[str]) -> tuple[str, ...]:
    """As a browser sends them: a scheme, a host and perhaps a port."""
    origins = []
    for text in filter(None, map(str.strip, typed)):
        if not (found := re.match(r"[a-z][a-z0-9+.-]*://[^/?#*\s]+(?=[/?#]|$)", text.lower())):
            remedy = "Give one page's address, such as http://localhost:3000."
            raise HomespunError("usage", f"“{text}” is not an origin.", remedy)
        origins.append(found[0])
    return tuple(origins)
