"""The coordinator of a split model: its shard leases, their tunnels, and noticing a lost worker."""

import contextlib
import hashlib
import itertools
import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from backends.client import EngineProcess
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import Cancelled, Failure, HomespunError, failure_from
from backends.protocol.options import Split
from desktop.cluster import protocol, tunnel
from desktop.cluster.engine_links import EngineLinks
from desktop.cluster.peers import dial, explained
from desktop.cluster.placement import SplitPlan
from desktop.cluster.protocol import (
    Done,
    Endpoint,
    Heartbeat,
    LeaseRequest,
    PeerError,
    receive,
    send,
)
from desktop.cluster.trust import Peer
from desktop.models.catalogue import friendly_title
from desktop.models.model import Model

_logger = logging.getLogger(__name__)
_RETRY = "Try again when it is back, or run the model on this computer alone."
_GRANT_S = 30.0  # a worker may first have to start its engine, or end a lease that was cut off
_REASON_S = 1.5  # how long a tunnel that has closed waits to hear why
_PROGRESS_S = 0.1
_PATIENCE = 5  # our engine rests while a worker loads or computes its shard
_RANK_FILES = ("config.json", "tokenizer.json", "model.safetensors.index.json")


@dataclass(frozen=True)
class _RemoteLease:
    peer: Peer
    token: str


class Coordinator:
    """Any thread may call `close`. Losing one worker ends every lease, as no rank can go on."""

    def __init__(self, model: Model, arrangement: SplitPlan) -> None:
        self._model, self._arrangement = model, arrangement
        self._over, self._lock = CancelToken(), threading.Lock()
        self._engine = EngineLinks(self._over)
        self._failure: Failure | None = None
        self._on_loss: Callable[[Failure], object] = lambda _: None
        self.sent_bytes = 0

    def start(self, listener: Listener, cancel: CancelToken) -> Split:
        """The split, with the ports at which the engine finds the workers."""
        files = _files_for(self._model)
        try:
            with cancel.on_cancel(self.close):
                granted = [self._acquire(rank, files) for rank in self._ranks()]
                missing = [(lease, name) for lease, names in granted for name in names]
                self._upload(missing, files, listener)
                return self._with_tunnels([lease for lease, _ in granted])
        except BaseException as error:
            self.close()
            cancel.check()
            if isinstance(error, Cancelled) and self._failure:
                raise HomespunError.of(self._failure) from None
            raise

    def attach(self, process: EngineProcess) -> None:
        """Opens the ports to this engine alone, and ends it if a worker is lost."""
        self._engine.admit(process.pid)
        process.patience = _PATIENCE
        with self._lock:
            self._on_loss = process.close
            if self._failure:
                process.close(self._failure)

    def close(self) -> None:
        self._over.cancel()

    def _ranks(self) -> range:
        return range(1, len(self._arrangement.split.shares))

    def _lose(self, peer: Peer, error: Exception) -> None:
        failure = Failure("peer", f"Lost {peer.name}: it stopped answering.", _RETRY, repr(error))
        with self._lock:
            if not self._over.cancelled:
                _logger.warning("Lost the worker %s (%s).", peer.name, tunnel.error_name(error))
                self._failure = (
                    error.by(peer.name).failure if isinstance(error, PeerError) else failure
                )
                # Before the tunnels close, or the engine would abort and be reported as a crash.
                self._on_loss(self._failure)
                self.close()

    @contextlib.contextmanager
    def _connection_to(self, peer: Peer) -> Iterator[ssl.SSLSocket]:
        try:
            with tunnel.held(dial(peer, self._over).link, self._over) as link:
                yield link
        except (OSError, PeerError) as error:
            self._lose_unless_told_why(peer, error)

    def _lose_unless_told_why(self, peer: Peer, error: Exception) -> None:
        self._over.sleep(_REASON_S)
        self._lose(peer, error)
        raise Cancelled

    def _acquire(self, rank: int, files: dict[str, Path]) -> tuple[_RemoteLease, list[str]]:
        model, arrangement = self._model, self._arrangement
        peer, sizes = arrangement.peers[rank - 1], {n: f.stat().st_size for n, f in files.items()}
        key = _key_of(files or {"": Path(model.path)})
        request = LeaseRequest(
            model.engine,
            arrangement.version,
            friendly_title(model.name),
            key,
            arrangement.split,
            rank,
            sizes,
        )
        try:
            with contextlib.ExitStack() as on_failure:
                link = on_failure.enter_context(
                    tunnel.held(dial(peer, self._over).link, self._over)
                )
                link.settimeout(_GRANT_S)
                send(link, request)
                granted = protocol.receive_grant(link)
                tunnel.in_background(self._send_heartbeats, peer, link, on_failure.pop_all())
        except (OSError, PeerError) as error:
            self._over.check()
            raise explained(peer.name, error) from None
        return _RemoteLease(peer, granted.token), [
            name for name in granted.missing if name in files
        ]

    def _send_heartbeats(
        self, peer: Peer, link: ssl.SSLSocket, holding: contextlib.ExitStack
    ) -> None:
        with holding:
            try:
                link.settimeout(protocol.SILENCE_S)
                while True:
                    send(link, Heartbeat())
                    receive(link, Heartbeat)
            except (OSError, PeerError) as error:
                self._lose(peer, error)

    def _upload(
        self, wanted: list[tuple[_RemoteLease, str]], files: dict[str, Path], listener: Listener
    ) -> None:
        total = sum(files[name].stat().st_size for _, name in wanted)
        began = told = time.monotonic()
        for lease, name in wanted:
            with self._connection_to(lease.peer) as link:
                link.settimeout(None)  # its disk may be slow, and heartbeats tell if it has gone
                send(link, protocol.Upload(lease.token, name))
                for data in _pieces(files[name]):
                    link.sendall(data)
                    self._count(len(data))
                    if (now := time.monotonic()) - told > _PROGRESS_S:
                        told, rate = now, self.sent_bytes / (now - began)
                        listener(Progress("send", self.sent_bytes, total, rate))
                receive(link, Done)

    def _count(self, size: int) -> None:
        self.sent_bytes += size

    def _with_tunnels(self, leases: list[_RemoteLease]) -> Split:
        split, replace = self._arrangement.split, msgspec.structs.replace
        own, *others = split.shares
        ports = [self._forward(lease, "engine") for lease in leases]
        shares = [replace(share, port=port) for share, port in zip(others, ports, strict=True)]
        split = replace(split, shares=(own, *shares))
        if self._model.engine != "mlx":
            return split
        # Workers are not paired with each other, so every link of the ring passes through here.
        ring_in = tunnel.local_listener()
        ring = (tunnel.port_of(ring_in), self._forward(leases[0], "ring_in"))
        for lease, following in itertools.pairwise(leases):
            tunnel.in_background(self._link_workers, lease, following)
        tunnel.in_background(self._close_ring, leases[-1], ring_in)
        return replace(split, ring=ring)

    def _forward(self, lease: _RemoteLease, endpoint: Endpoint) -> int:
        """A loopback port whose connections are tunnelled to the worker's endpoint."""
        local = tunnel.local_listener()
        port = tunnel.port_of(local)

        def carry(connection: socket.socket) -> None:
            with tunnel.held(connection, self._over), self._tunnel(lease, endpoint) as link:
                self._relay(connection, link, {link: lease.peer})

        def accept_all() -> None:
            with tunnel.held(local, self._over):
                while True:
                    tunnel.in_background(carry, self._engine.accept(local))

        tunnel.in_background(accept_all)
        return port

    def _link_workers(self, lease: _RemoteLease, following: _RemoteLease) -> None:
        with self._tunnel(lease, "ring_out") as link, self._tunnel(following, "ring_in") as onward:
            self._relay(link, onward, {link: lease.peer, onward: following.peer})

    def _close_ring(self, last: _RemoteLease, listener: socket.socket) -> None:
        with (
            tunnel.held(listener, self._over),
            self._tunnel(last, "ring_out") as link,
            tunnel.held(self._engine.accept_ring(listener), self._over) as own,
        ):
            self._relay(own, link, {link: last.peer})

    @contextlib.contextmanager
    def _tunnel(self, lease: _RemoteLease, endpoint: Endpoint) -> Iterator[ssl.SSLSocket]:
        with self._connection_to(lease.peer) as link:
            send(link, protocol.Tunnel(lease.token, endpoint))
            yield link

    def _relay(
        self, one: socket.socket, other: socket.socket, peers: dict[socket.socket, Peer]
    ) -> None:
        """Only our own engine may hang up."""
        if peer := peers.get(tunnel.relay(one, other, self._count)):
            self._lose_unless_told_why(peer, ConnectionResetError("its engine hung up"))


def _files_for(model: Model) -> dict[str, Path]:
    """llama.cpp sends its own tensors. Each rank of MLX reads the files."""
    if model.engine != "mlx":
        return {}
    folder = Path(model.path)
    wanted = [*(folder / name for name in _RANK_FILES), *sorted(folder.glob("model*.safetensors"))]
    return {file.name: file for file in wanted if file.is_file()}


def _pieces(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from iter(partial(file.read, tunnel.PIECE), b"")
    except OSError as error:  # or it would pass for a fault of the network
        raise HomespunError.of(failure_from(error)) from None


def _key_of(files: dict[str, Path]) -> str:
    """Changes whenever a file does."""
    # A copy can keep the size and the modification time of the file that it replaces.
    found = {str(file): file.stat() for file in files.values()}
    stats = [(name, at.st_size, at.st_mtime_ns, at.st_ctime_ns) for name, at in found.items()]
    return hashlib.sha256(ascii(stats).encode()).hexdigest()[:24]
