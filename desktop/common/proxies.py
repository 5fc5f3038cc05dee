"""The proxy variables, checked and spelt as the HTTP clients want them."""

import os
import re
from urllib.request import getproxies, proxy_bypass

import httpx2

from backends.protocol.failure import HomespunError

_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_SCHEMES = "http://, https://, socks://, socks5:// or socks5h://"


def prepare_proxies() -> None:
    """Call before making a client, which refuses a bad proxy even where it would not use it."""
    # In the environment itself, because huggingface_hub renews a token with a client of its own.
    for name, address in list(os.environ.items()):
        if name.lower() in _VARIABLES and address.lower().startswith("socks://"):
            os.environ[name] = "socks5://" + address.partition("://")[2]
    proxies = getproxies()
    if "*" in re.split(r"[,\s]+", proxies.get("no", "")):
        return
    for variable in _VARIABLES:
        if (address := proxies.get(variable.removesuffix("_proxy"), "")) and not _usable(address):
            raise _unusable(variable, address)


def proxy_for(scheme: str, host: str) -> str | None:
    """For a request that is sent to an IP address, where a client could not match NO_PROXY."""
    prepare_proxies()
    proxies = getproxies()
    if not (address := proxies.get(scheme) or proxies.get("all")) or proxy_bypass(host):
        return None
    if not _usable(address):
        raise _unusable(f"{scheme}_proxy", address)
    return address if "://" in address else f"http://{address}"


def _usable(address: str) -> bool:
    try:
        url = httpx2.Proxy(address if "://" in address else f"http://{address}").url
    except (ValueError, httpx2.InvalidURL):
        return False
    return bool(url.host) and (url.port or 0) < 1 << 16


def _unusable(variable: str, address: str) -> HomespunError:
    """The address is not quoted, since it may hold a password."""
    names = [name for name in (variable, variable.upper()) if os.environ.get(name) == address]
    place = names[-1] if names else "the system's proxy settings"
    scheme = re.match(r"\w+://", address)
    is_unknown = scheme and not _usable(f"{scheme[0]}localhost")
    problem = f"{scheme[0]} is not supported" if scheme and is_unknown else "it is malformed"
    return HomespunError(
        "network",
        f"The proxy's address in {place} cannot be used: {problem}.",
        f"Give a host and a port after {_SCHEMES}, or remove it.",
    )
