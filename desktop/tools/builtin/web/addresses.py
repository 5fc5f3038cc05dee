"""Which addresses are on the public web. Nothing here resolves a name."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2

from backends.protocol.failure import HomespunError

LONGEST = 2000  # characters
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.I)  # and not a host with its port
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)+(?!(?:\d+|0x[0-9a-f]*)$)[a-z0-9-]{1,63}")
_LOCAL_NAMES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".arpa", ".onion")
_UNICAST, _NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")
# `is_global` passes some of these, and which ones depends on Python's version.
_NOT_PUBLIC = tuple(
    map(
        ip_network,
        (
            "168.63.129.16/32",  # how a machine in Azure reaches its host
            "192.0.0.0/24",
            "192.88.99.0/24",
            "224.0.0.0/4",
            "2001::/23",  # with Teredo
            "2002::/16",  # 6to4
            "3fff::/20",
        ),
    )
)
_ISATAP = (b"\x00\x00\x5e\xfe", b"\x02\x00\x5e\xfe")


def parse(text: str) -> httpx2.URL:
    """As it will be asked for: with a scheme and a path, and without its fragment."""
    text = text.strip().partition("#")[0]
    if len(text) > LONGEST:
        raise _unusable(f"is over {LONGEST:,} characters long")
    try:
        url = httpx2.URL(text if _SCHEME.match(text) else f"https://{text}")
        if url.scheme not in ("http", "https"):
            raise _unusable("is not an http or https address")
        if url.userinfo:
            raise _unusable("has a user name or a password")
        if not url.host or (url.port is not None and not 0 < url.port < 1 << 16):
            raise _unusable("is malformed")
        return url.copy_with(raw_path=url.raw_path)
    except (httpx2.InvalidURL, ValueError):
        raise _unusable("is malformed") from None


def public_url(text: str) -> httpx2.URL:
    """Refuses what can be told from its spelling, such as 0x7f.1, which systems read variously."""
    host = host_of(url := parse(text))
    if literal(host):
        require_public(host, [host])
    elif not _NAME.fullmatch(name := host.lower().removesuffix(".")) or name.endswith(_LOCAL_NAMES):
        raise _not_public(host)
    return url


def host_of(url: httpx2.URL) -> str:
    return url.raw_host.decode("ascii")


def literal(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def require_public(host: str, found: list[str]) -> None:
    if not all(map(is_public, found)):
        raise _not_public(host)


def is_public(text: str) -> bool:
    if (address := literal(text)) is None:
        return False
    if isinstance(address, IPv6Address):
        inner = str(IPv4Address(address.packed[12:]))
        if address.scope_id:
            return False
        if address in _NAT64:  # the only way to IPv4 from some networks
            return is_public(inner)
        if address not in _UNICAST or (address.packed[8:12] in _ISATAP and not is_public(inner)):
            return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)


def _unusable(problem: str) -> HomespunError:
    return HomespunError("input", f"The address {problem}.", "Use one like https://example.com/.")


def _not_public(host: str) -> HomespunError:
    message = f"{host} is not on the public web, so it was not contacted."
    return HomespunError("access", message, "To use a private page, save it and attach it.")
