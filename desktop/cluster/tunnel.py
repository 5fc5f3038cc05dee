"""Sockets: relaying an engine's bytes between two of them, and closing them from another thread."""

import contextlib
import errno
import selectors
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from backends.common.addresses import LOOPBACK
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled
from desktop.cluster.throttled_log import ThrottledLog

_log = ThrottledLog(__name__)
S = TypeVar("S", bound=socket.socket)
PIECE = 1 << 18  # more than a TLS record, so none is left where `select` cannot see it
_IDLE_S = 30
_RETRY_S = 0.05
_WAKE_S = 0.5  # only Linux wakes `accept` when its socket is shut
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def in_background(work: Callable[..., object], *arguments: object) -> None:
    def run() -> None:
        try:
            work(*arguments)
        except Cancelled:
            pass
        except Exception:
            _log.exception("A background task failed")
            raise

    threading.Thread(target=run, daemon=True).start()


def error_name(error: Exception) -> str:
    """For the log: from a fixed set of names, unlike the error's own text."""
    if isinstance(error, ssl.SSLError):
        return getattr(error, "reason", None) or type(error).__name__
    return errno.errorcode.get(getattr(error, "errno", 0), type(error).__name__)


def sever(connection: socket.socket) -> None:
    # Not the TLS socket's own, which would let a write on another thread go out unencrypted.
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


@contextlib.contextmanager
def held(connection: S, over: CancelToken) -> Iterator[S]:
    """Closes it afterwards, and breaks off whatever waits on it once `over` is cancelled."""
    with connection, over.on_cancel(lambda: sever(connection)):
        yield connection


def without_delay(connection: S) -> S:
    with contextlib.suppress(OSError):  # macOS refuses once the other end has gone
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def kept_alive(connection: S) -> S:
    """A router forgets a connection that is idle, as a tunnel is between replies."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "darwin":
        idle = socket.TCP_KEEPALIVE
    else:
        idle = socket.TCP_KEEPIDLE
    connection.setsockopt(socket.IPPROTO_TCP, idle, _IDLE_S)
    return connection


def local_listener() -> socket.socket:
    listener = socket.socket()
    if sys.platform == "win32":  # where another socket may otherwise bind the same port
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
    listener.bind((LOOPBACK, 0))
    listener.listen()
    return listener


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def accept(
    listener: socket.socket, over: CancelToken, meanwhile: Callable[[], object] | None = None
) -> socket.socket:
    """Calls `meanwhile` over and over as it waits."""
    while True:
        over.check()
        if meanwhile:
            meanwhile()
        try:
            listener.settimeout(_RETRY_S if meanwhile else _WAKE_S)
            return without_delay(listener.accept()[0])
        except TimeoutError:
            continue
        except OSError as error:  # such as a caller that gave up, or too many open files
            over.sleep(_RETRY_S)  # first, since a listener that is being closed is no fault
            _log.warning(f"Could not accept a connection ({error_name(error)}).")


def relay(
    one: socket.socket, other: socket.socket, count: Callable[[int], object] = lambda _: None
) -> socket.socket:
    """Carries bytes both ways until an end closes, and returns that end.

    One thread does both, because a TLS socket cannot be shared. It never blocks in a write, because
    in a ring both ends write at once. `count` hears of the bytes that come from `one`.
    """
    across = {one: other, other: one}
    pending = dict.fromkeys(across, memoryview(b""))  # to be written to each end
    watched = dict.fromkeys(across, 0)
    for end in across:
        end.setblocking(False)
    with selectors.DefaultSelector() as selector:
        while True:
            for end, far in across.items():
                wanted = selectors.EVENT_READ * (not pending[far])
                wanted |= selectors.EVENT_WRITE * bool(pending[end])
                if wanted != watched[end]:
                    if watched[end]:
                        selector.unregister(end)
                    if wanted:
                        selector.register(end, wanted, end)
                    watched[end] = wanted
            for key, ready in selector.select():
                end = one if key.data is one else other
                far = across[end]
                if ready & selectors.EVENT_READ and not pending[far]:
                    if (data := _read(end)) is None:
                        return end
                    pending[far] = memoryview(data)
                    count(len(data) * (end is one))
                for target in (end, far):
                    if (rest := _write(target, pending[target])) is None:
                        return target
                    pending[target] = rest


def _read(end: socket.socket) -> bytes | None:
    try:
        return end.recv(PIECE) or None
    except _WOULD_BLOCK:
        return b""
    except OSError:
        return None


def _write(end: socket.socket, data: memoryview) -> memoryview | None:
    try:
        while data:
            data = data[end.send(data) :]
    except _WOULD_BLOCK:
        pass
    except OSError:
        return None
    return data
