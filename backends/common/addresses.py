"""Where a server may listen."""

LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = "0.0.0.0"
