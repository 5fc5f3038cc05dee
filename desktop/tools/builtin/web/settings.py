"""Which provider searches the web, and what the user is told about it. Quick to import."""

from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from backends.protocol.failure import HomespunError
from desktop.store import secrets
from desktop.store.settings import Setting, Settings

Provider = Literal["", "searxng", "brave", "tavily"]
NAMES: dict[Provider, str] = {"searxng": "SearXNG", "brave": "Brave Search", "tavily": "Tavily"}
WHY_ASKED = {
    "fetch_page": (
        "Neither you nor a search gave this address, and all of it goes to the site. "
        "Allow it only if it holds nothing private."
    ),
    "web_search": (
        "You did not write all of this search, and a page may have suggested it. "
        "Allow it only if it holds nothing private."
    ),
}


class SearchProvider(msgspec.Struct, frozen=True):
    provider: Provider = ""
    address: str = ""  # SearXNG's
    secret: str = ""  # the id of the API's key, or of SearXNG's user:password


class _Typed(NamedTuple):
    address: str
    secret: str


SEARCH = Setting("tools.web_search", SearchProvider, SearchProvider())


def is_set_up(settings: Settings) -> bool:
    return bool(settings.get(SEARCH).provider)


def what_leaves(settings: Settings) -> str:
    chosen = settings.get(SEARCH)
    pages = "A site whose page is read sees that page's address and your IP address."
    if not chosen.provider:
        return f"{pages} Nothing is searched until you choose a search provider."
    to = NAMES[chosen.provider]
    if chosen.provider == "searxng":
        to = f"your SearXNG at {chosen.address}, and on to its search engines"
    return f"The model's searches, which may use words from the chat, go to {to}. {pages}"


def choose(settings: Settings, provider: Provider, address_or_key: str = "") -> None:
    """With no key, a provider keeps the one that it has. It may wait for the keychain."""
    old, text = settings.get(SEARCH), address_or_key.strip()
    typed = _searxng(text) if provider == "searxng" else _Typed("", text if provider else "")
    if not typed.secret and (old.provider, old.address) == (provider, typed.address):
        return
    is_key = typed.secret.isascii() and typed.secret.isprintable() and len(text.split()) == 1
    if provider not in ("", "searxng") and not is_key:
        message = f"{NAMES[provider]} needs an API key, which has no spaces or accents."
        raise HomespunError("input", message, "Copy it from your account there.")
    new = SearchProvider(provider, typed.address, typed.secret and secrets.store(typed.secret))
    unused = new.secret
    try:
        settings.save(SEARCH, new)
        unused = old.secret
    finally:
        if unused:
            secrets.remove(unused)


def _searxng(text: str) -> _Typed:
    """People paste the address of a search, too."""
    try:
        url = urlsplit(text)
        is_usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_usable = False
    if not (is_usable and text.isprintable() and " " not in text):
        remedy = "Give it with http:// or https://, such as http://localhost:8080."
        raise HomespunError("input", "That is not the address of a SearXNG.", remedy)
    login, _, host = url.netloc.rpartition("@")
    path = url.path.rstrip("/").removesuffix("/search")
    return _Typed(f"{url.scheme}://{host}{path}", unquote(login))
