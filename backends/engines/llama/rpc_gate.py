"""Keeps every process but one out of llama.cpp's RPC server, which has no authentication.

The server logs a line after it accepts a connection and before it reads from it, on the same
thread. The check runs in the log callback, so it needs no patch and costs a token nothing.
"""

import os
import traceback

import llama_cpp

from backends.common.socket_owner import SocketOwner
from backends.engines import open_sockets
from backends.engines.llama import ggml_backends, library
from backends.protocol.failure import HomespunError

_ACCEPTED = b"Accepted client connection\n"
_KNOWN_VERSION = "0.3.38"  # raise it only if `ggml_backend_rpc_start_server` still works as above
_callbacks: list[object] = []  # llama.cpp keeps only a pointer


def admit_only(pid: int) -> None:
    """Call it before the server starts."""
    if llama_cpp.__version__ != _KNOWN_VERSION or not ggml_backends.mentions("rpc", _ACCEPTED):
        raise HomespunError(
            "unsupported",
            "Its build of llama.cpp cannot be closed to other accounts.",
            f"Reinstall Homespun there, with llama-cpp-python {_KNOWN_VERSION} built from source.",
        )
    caller = SocketOwner(pid)

    def on_log(level: int, text: bytes, _: object) -> None:
        try:
            if text == _ACCEPTED:
                _check(caller)
        except BaseException:  # ctypes would swallow it, and the connection would be served
            traceback.print_exc()
            os._exit(1)
        library.record(level, text, None)

    _callbacks.append(callback := llama_cpp.llama_log_callback(on_log))
    llama_cpp.llama_log_set(callback, None)


def _check(caller: SocketOwner) -> None:
    if not (port := SocketOwner(os.getpid()).listening_port()):
        raise RuntimeError("the system does not list the RPC server's socket")
    # The server has one connection at a time. If that was reset, the server cannot greet it, and
    # it runs no command until it has.
    if (number := next(open_sockets.on_port(port), None)) is not None:
        with open_sockets.borrowed(number) as connection:
            is_caller = caller.is_peer_of(connection)
        if not is_caller:
            open_sockets.cut_off(number)
