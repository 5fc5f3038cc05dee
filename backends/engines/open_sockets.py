"""The sockets that an engine's library has opened in this process, and does not hand out."""

import contextlib
import os
import socket
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path


def numbers() -> Iterable[int]:
    """Every descriptor that may be open."""
    if sys.platform == "win32":  # handles cannot be listed, but are small multiples of four
        return range(4, 1 << 20, 4)
    return [int(path.name) for path in Path("/dev/fd").iterdir()]


@contextlib.contextmanager
def borrowed(number: int) -> Iterator[socket.socket]:
    """It is left open. Raises `OSError` if that is not a socket."""
    view = socket.socket(fileno=number)
    try:
        yield view
    finally:
        view.detach()


def on_port(port: int) -> Iterator[int]:
    """The connections that the listener on `port` has accepted, unless they have been reset."""
    for number in numbers():
        try:
            with borrowed(number) as view:
                if view.family != socket.AF_INET or view.getsockname()[1] != port:
                    continue
                view.getpeername()
        except OSError:
            continue
        yield number


def cut_off(number: int) -> None:
    """Nothing more can be read from it or written to it. The library still has to close it."""
    if sys.platform == "win32":
        with borrowed(number) as view, contextlib.suppress(ConnectionError):
            view.shutdown(socket.SHUT_RDWR)
    else:  # `shutdown` leaves what has arrived, and macOS refuses it on a half-closed socket
        dead, other = socket.socketpair()
        with dead, other:
            os.dup2(dead.fileno(), number, inheritable=False)
