"""Which process is at the other end of a connection on loopback, by the system's own tables."""

import contextlib
import socket
import sys
from collections.abc import Iterator
from typing import Any

import psutil

from backends.common.addresses import LOOPBACK

_LOOKS = 3  # a table that changes while it is read can skip a row


class SocketOwner:
    """One of our own processes. Once it has ended, it owns nothing."""

    def __init__(self, pid: int) -> None:
        self._process: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(pid)

    def is_peer_of(self, connection: socket.socket) -> bool:
        """For a connection that we made, this holds only once the process has accepted it."""
        try:
            ends = (connection.getpeername(), connection.getsockname())
            found = any(
                (row.laddr, row.raddr) == ends and row.status == psutil.CONN_ESTABLISHED
                for row in self._rows()
            )
            # No two live connections have the same ends, but one that was reset meanwhile may.
            connection.getpeername()
        except OSError:
            return False
        return found

    def listening_port(self) -> int | None:
        listeners = (row.laddr for row in self._rows() if row.status == psutil.CONN_LISTEN)
        return next((port for host, port in listeners if host == LOOPBACK), None)

    def _rows(self) -> Iterator[Any]:
        for _ in range(_LOOKS):
            yield from self._sockets()

    def _sockets(self) -> list[Any]:
        if not self._process:
            return []
        try:
            processes = [self._process]
            if sys.platform == "win32":  # a virtual environment's python.exe starts the real one
                processes += self._process.children()
            rows = [row for process in processes for row in process.net_connections("tcp4")]
            return rows if self._process.is_running() else []  # its number may have been reused
        except (psutil.Error, OSError):
            return []
