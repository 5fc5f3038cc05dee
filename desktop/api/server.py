"""Runs the HTTP server on a thread of its own."""

import asyncio
import errno
import socket
import sys
import threading
from collections.abc import Callable

import uvicorn
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from backends.common.addresses import is_loopback
from backends.protocol.failure import Failure, HomespunError
from desktop.api.access import OLLAMA_PORT, Access
from desktop.api.access_log import AccessLogEntry
from desktop.api.dialect import ErrorHandler
from desktop.api.errors import ApiError
from desktop.api.exchange import ServerState
from desktop.api.middleware import AccessMiddleware
from desktop.api.routes import DIALECTS, make_app
from desktop.api.served_models import ServedModels

_SHUTDOWN_TIMEOUT_S = 2


class ApiServer:
    """Binds its port at once, and serves from `start`. `note` is called on the server's thread."""

    def __init__(
        self, access: Access, served: ServedModels, note: Callable[[AccessLogEntry], object]
    ) -> None:
        if access.secret and not access.key:
            raise HomespunError("access", "The API's key has not been read.", "Try again.")
        if not (access.key or is_loopback(access.host)):
            message = f"Other computers can reach {access.host}, so it needs a key."
            raise HomespunError("usage", message, "Give `--key`, or set HOMESPUN_API_KEY.")
        self._sockets = [_bind(access.host, access.port)]
        self.port: int = self._sockets[0].getsockname()[1]
        self.address = _address(access.host, self.port)
        self.ollama_address: str | None = None
        self.ollama_failure: Failure | None = None  # the main port serves all the same
        if access.as_ollama:
            self._bind_as_ollama(access.host)
        self._state = ServerState(served, note)
        errors = ErrorHandler(DIALECTS, note)
        app: ASGIApp = AccessMiddleware(make_app(self._state, errors), access, errors)
        if access.origins:
            app = CORSMiddleware(app, access.origins, ["GET", "HEAD", "POST", "DELETE"], ["*"])
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                app,
                http="h11",
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=75,  # longer than clients', so that they close first
                timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S - 1,
            )
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def _bind_as_ollama(self, host: str) -> None:
        try:
            if self.port != OLLAMA_PORT:
                self._sockets.append(_bind(host, OLLAMA_PORT))
            self.ollama_address = _address(host, self._sockets[-1].getsockname()[1])
        except HomespunError as error:
            self.ollama_failure = error.failure

    @property
    def open_requests(self) -> int:
        return len(self._state.open)

    def start(self) -> None:
        for listener in self._sockets:
            listener.listen()
        self._thread.start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._uvicorn.serve(self._sockets))

    def close(self) -> None:
        def end_all() -> None:
            self._uvicorn.should_exit = True
            for exchange in self._state.open:
                exchange.abort(ApiError("Homespun's API was switched off.", 503))

        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(end_all)
            self._thread.join(_SHUTDOWN_TIMEOUT_S)
        else:
            self._loop.close()
        for listener in self._sockets:
            listener.close()


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # Unless TCP is named, asyncio leaves Nagle's delay on, which costs each response 40 ms.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if sys.platform == "win32":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
    else:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, UnicodeError, TypeError) as error:
        listener.close()
        in_use = getattr(error, "errno", None) == errno.EADDRINUSE
        reason = "another program has it" if in_use else getattr(error, "strerror", error)
        remedy = "Choose another port or address."
        if in_use and port == OLLAMA_PORT:
            reason, remedy = f"{reason}, so Ollama is probably running", "Quit it, then try again."
        message = f"Could not listen on port {port} of {host}: {reason}."
        raise HomespunError("network", message, remedy) from None
    return listener


def _address(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
