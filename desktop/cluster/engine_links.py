"""Connections on loopback to an engine of ours.

Any account can call a port there, or listen on one. So no byte is relayed until the system has
said that the other end is that engine.
"""

import contextlib
import os
import socket
import time
from collections.abc import Callable

from backends.common.addresses import LOOPBACK
from backends.common.socket_owner import SocketOwner
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.cluster import tunnel
from desktop.cluster.throttled_log import ThrottledLog

_log = ThrottledLog(__name__)
_RETRY_S = 0.05
_FIRST_LOOK_S = 0.002
_CALL_S = 5.0


class EngineLinks:
    """Any thread may call it. Each method waits for the engine, until `over` is cancelled."""

    def __init__(self, over: CancelToken) -> None:
        _require_socket_tables()
        self._over = over
        self._engine: SocketOwner | None = None

    def admit(self, pid: int) -> None:
        """Call it before the engine is told any port."""
        self._engine = SocketOwner(pid)

    def accept(
        self, listener: socket.socket, meanwhile: Callable[[], object] | None = None
    ) -> socket.socket:
        while True:
            connection = tunnel.accept(listener, self._over, meanwhile)
            if self._is_engine(connection):
                return connection
            connection.close()
            _log.warning("Refused a connection to an engine's port from another process.")

    def accept_ring(self, listener: socket.socket) -> socket.socket:
        """A rank of MLX calls for its incoming link only once its own port has had a caller."""
        return self.accept(listener, self._knock)

    def call(self) -> socket.socket:
        """To llama.cpp's server."""
        while True:
            with contextlib.ExitStack() as on_failure:
                if connection := self._connect(_CALL_S):
                    on_failure.enter_context(connection)
                    if self._is_accepted(connection):
                        on_failure.pop_all()
                        return tunnel.without_delay(connection)
            self._over.sleep(_RETRY_S)

    def _is_engine(self, connection: socket.socket) -> bool:
        return bool(self._engine and self._engine.is_peer_of(connection))

    def _is_accepted(self, connection: socket.socket) -> bool:
        deadline, pause = time.monotonic() + _CALL_S, _FIRST_LOOK_S
        while time.monotonic() < deadline:
            self._over.sleep(pause)
            if self._is_engine(connection):
                return True
            pause = min(2 * pause, _RETRY_S)
        return False

    def _knock(self) -> None:
        if connection := self._connect(_RETRY_S):
            connection.close()

    def _connect(self, timeout_s: float) -> socket.socket | None:
        # The engine lets the system choose its port, since one chosen here could be taken first.
        if port := self._engine and self._engine.listening_port():
            with contextlib.suppress(OSError):
                return socket.create_connection((LOOPBACK, port), timeout_s)
        return None


def _require_socket_tables() -> None:
    """Without them our own engine would be refused, and the load would wait for ever."""
    with tunnel.local_listener():
        if not SocketOwner(os.getpid()).listening_port():
            message = "The system does not say whose a connection is, so a split cannot be private."
            remedy = "Run Homespun outside its sandbox, or on WSL 2 in place of WSL 1."
            raise HomespunError("unsupported", message, remedy)
