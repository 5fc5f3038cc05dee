"""Where a server may listen."""

import ipaddress

LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = "0.0.0.0"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
