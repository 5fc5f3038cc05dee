"""The worker's side of a lease: an engine process that holds a shard, and its endpoints."""

import os
import secrets
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from typing import get_args

import msgspec

from backends.client import EngineProcess, environment_for
from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import failure_from
from backends.protocol.requests import ServeShard
from desktop.cluster import awake, tunnel, weights
from desktop.cluster.engine_links import EngineLinks
from desktop.cluster.protocol import Endpoint, LeaseRequest, PeerError
from desktop.cluster.trust import PairedCoordinator
from desktop.common import log


class ShardLease:
    """Any thread may call it. `over` is cancelled when it ends, and `reason` then says why."""

    def __init__(
        self,
        coordinator: PairedCoordinator,
        request: LeaseRequest,
        threads: int | None,
        while_checking: Callable[[], object],
    ) -> None:
        self.coordinator, self.model = coordinator, " ".join(request.model.split())[:80]
        self.share = request.split.shares[request.rank]
        self.token, self.over = secrets.token_hex(16), CancelToken()
        self.reason: PeerError | None = None
        self._request, self._threads = request, threads
        size = sum(request.files.values()) or self.share.size
        self._folder = weights.folder_for(request.key, size)
        if request.files and not self._folder:  # llama.cpp can do without its cache
            what = f"lacks the {size_text(size)} of disk that this model's files need."
            raise PeerError(what, "Free some space there, and try again.")
        self.missing = [
            name
            for name, size in request.files.items()
            if not (self._folder and weights.is_intact(self._folder / name, size, while_checking))
        ]
        self._lock = threading.Lock()
        self._process: EngineProcess | None = None
        self._engine = EngineLinks(self.over)
        # llama.cpp's server is called. A rank of MLX calls us, for each of its links.
        endpoints = get_args(Endpoint) if request.engine == "mlx" else ()
        self._listeners = {endpoint: tunnel.local_listener() for endpoint in endpoints}
        self._start_if_ready()
        tunnel.in_background(awake.stay_awake_until, self.over)

    def receive_file(self, name: str, link: ssl.SSLSocket) -> None:
        if not self._folder or name not in self.missing:
            raise PeerError("did not ask for that file.", "Try again.")
        weights.store(self._folder / name, _pieces(link, self._request.files[name]))
        self.missing.remove(name)
        self._start_if_ready()

    def open(self, endpoint: Endpoint) -> socket.socket:
        """Waits for the engine."""
        if not (listener := self._listeners.get(endpoint)):
            return self._engine.call()
        if endpoint == "ring_in":
            return self._engine.accept_ring(listener)
        return self._engine.accept(listener)

    def end(self, reason: PeerError | None = None) -> None:
        """Returns once the memory is free."""
        with self._lock:
            if not self.over.cancelled:
                self.reason = reason
            self.over.cancel()
            if self._process:
                self._process.close()
            for listener in self._listeners.values():
                listener.close()

    def _start_if_ready(self) -> None:
        with self._lock:
            if not (self.missing or self._process or self.over.cancelled):
                self._process = EngineProcess(environment_for(bool(self.share.gpu_layers)))
                self._engine.admit(self._process.pid)
                tunnel.in_background(self._run, self._process, self._shard_request())

    def _shard_request(self) -> ServeShard:
        request, folder = self._request, str(self._folder or "")
        ports = {endpoint: tunnel.port_of(each) for endpoint, each in self._listeners.items()}
        ring = (ports.get("ring_in", 0), ports.get("ring_out", 0))
        split, port = msgspec.structs.replace(request.split, ring=ring), ports.get("engine", 0)
        return ServeShard(
            request.engine, split, request.rank, os.getpid(), port, folder, self._threads
        )

    def _run(self, process: EngineProcess, serve: ServeShard) -> None:
        reason = None
        try:
            process.run(serve, lambda _: None, CancelToken())
        except Exception as error:
            failure = failure_from(error)
            if not self.over.cancelled:  # or `end` killed the engine, which is no fault
                log.failure(failure)
            what = f"could not run its share. {failure.message}"
            reason = PeerError(what, failure.remedy, failure.details[-8000:])
        self.end(reason)


def _pieces(link: ssl.SSLSocket, left: int) -> Iterator[bytes]:
    while left > 0:
        if not (data := link.recv(min(left, tunnel.PIECE))):
            raise ConnectionResetError("the connection was closed")
        left -= len(data)
        yield data
