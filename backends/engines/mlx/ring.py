"""Joining MLX's ring so that each of a rank's two links ends at the app, and at nobody else.

MLX calls the next rank, and takes whoever first calls its own port for the one before. It sends
nothing until the first collective. So that caller is dropped, and a connection that we make to
the app takes its descriptor.
"""

import contextlib
import json
import os
import socket
import tempfile
from pathlib import Path
from typing import Any

import mlx.core as mx

from backends.common.addresses import LOOPBACK
from backends.engines import open_sockets
from backends.protocol.failure import HomespunError
from backends.protocol.options import Split


def call_app(port: int) -> socket.socket:
    connection = socket.create_connection((LOOPBACK, port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def join(split: Split, rank: int) -> Any:
    """Returns the group. MLX holds the GIL while it waits for a caller, so the app has to knock."""
    previous, following = split.ring
    # A rank listens at its own entry and calls the next one's. It never uses the others.
    hosts = [[f"{LOOPBACK}:{0 if at == rank else following}"] for at in range(len(split.shares))]
    before = _tcp_sockets()
    with tempfile.TemporaryDirectory(prefix="homespun-") as folder:
        Path(folder, "hosts").write_text(json.dumps(hosts))
        os.environ |= {"MLX_HOSTFILE": str(Path(folder, "hosts")), "MLX_RANK": str(rank)}
        group = mx.distributed.init(strict=True, backend="ring")
    opened = {number: peer for number, peer in _tcp_sockets().items() if number not in before}
    accepted = [number for number, peer in opened.items() if peer != (LOOPBACK, following)]
    if (len(opened), len(accepted)) != (2, 1):
        message = "MLX's ring could not be closed to other accounts."
        raise HomespunError("engine", message, "Try again. If it comes back, reinstall Homespun.")
    with call_app(previous) as link:
        link.setblocking(False)  # as MLX made its own
        os.dup2(link.fileno(), accepted[0], inheritable=False)
    return group


def _tcp_sockets() -> dict[int, object]:
    """Each one's peer, or None if it has been reset."""
    found: dict[int, object] = {}
    for number in open_sockets.numbers():
        with contextlib.suppress(OSError), open_sockets.borrowed(number) as view:
            if view.family == socket.AF_INET:
                found[number] = None
                found[number] = view.getpeername()
    return found
