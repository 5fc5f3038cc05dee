"""A pairing code: where a computer is, how to recognise it, and a secret that works once."""

import base64
import ipaddress
import re
import socket
import zlib
from typing import Annotated

import msgspec
import psutil

from backends.common.addresses import EVERY_ADDRESS, LOOPBACK
from backends.protocol.failure import HomespunError

LIFE_S = 600
SECRET_BYTES = 16
_PREFIX = "homespun1"
_LONGEST, _MOST_HOSTS = 2000, 6
_VIRTUAL_INTERFACES = "docker|br-|veth|virbr|vmnet|vEthernet"
_Host = Annotated[str, msgspec.Meta(pattern=r"^[\w.:%-]{1,253}$")]


class PairingCode(msgspec.Struct, frozen=True, array_like=True):
    fingerprint: bytes
    secret: bytes
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    hosts: Annotated[tuple[_Host, ...], msgspec.Meta(min_length=1, max_length=_MOST_HOSTS)]

    @property
    def text(self) -> str:
        """One word, so that a double click selects it and no chat app restyles it."""
        data = msgspec.msgpack.encode(self)
        checked = data + zlib.crc32(data).to_bytes(4, "big")
        return _PREFIX + base64.b32encode(checked).decode().rstrip("=").lower()


def parse(text: str) -> PairingCode:
    """Forgives case, line breaks, quotation marks and words before it."""
    found = re.search(f"{_PREFIX}([a-z2-7]*)", re.sub(r"[\s\u200b-]", "", text[:_LONGEST]).lower())
    if not found:
        remedy = f"A code starts with {_PREFIX}. Share the other computer to see one."
        raise HomespunError("input", "That is not a pairing code.", remedy)
    # Words that follow have run into it, so the checksum says where it ends.
    for end in range(len(found[1]), 0, -1):
        try:
            checked = base64.b32decode(found[1][:end].upper() + "=" * (-end % 8))
            if zlib.crc32(checked[:-4]).to_bytes(4, "big") == checked[-4:]:
                return msgspec.msgpack.decode(checked[:-4], type=PairingCode)
        except ValueError:
            continue
    remedy = "Copy all of it again from the other computer."
    raise HomespunError("input", "That pairing code is cut short or mistyped.", remedy)


def hosts_for(listening_at: str) -> tuple[str, ...]:
    """Likeliest first. The names come last, and still work after an address has changed."""
    if listening_at not in (EVERY_ADDRESS, "::"):
        return (listening_at,)
    down = {interface for interface, state in psutil.net_if_stats().items() if not state.isup}
    addresses = [
        (interface in down or bool(re.match(_VIRTUAL_INTERFACES, interface)), address.address)
        for interface, found in psutil.net_if_addrs().items()
        for address in found
        if address.family == socket.AF_INET
        if not ipaddress.ip_address(address.address).is_loopback
    ]
    numbers = [address for _, address in sorted(addresses, key=lambda each: each[0])]
    name = socket.gethostname().partition(".")[0]
    names = [f"{name}.local", name] if numbers and re.fullmatch(r"[A-Za-z\d-]{1,63}", name) else []
    return (*numbers[: _MOST_HOSTS - len(names)], *names) or (LOOPBACK,)
