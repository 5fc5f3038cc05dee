"""The coordinator's workers: pairing, connecting, and asking for their status."""

import contextlib
import logging
import queue
import socket
import ssl
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, Failure, HomespunError, failure_from
from backends.protocol.options import EngineName
from backends.protocol.results import Device
from desktop.cluster import codes, identity, protocol, trust, tunnel
from desktop.cluster.protocol import Describe, Description, Done, Pair, PeerError, receive, send
from desktop.cluster.trust import PEERS, Peer

PeerState = Literal["ready", "busy", "offline", "refused"]

_logger = logging.getLogger(__name__)
_CONNECT_S = 3.0
_HEAD_START_S = 0.25  # for each address over the next
_ANSWER_S = 20.0  # a worker's first answer waits for its engine to start
_PAIR_AGAIN = "Get a new code there, and pair again."
CHECK_IT = "Check that it is awake, shared and on the same network, and that its firewall is open."


@dataclass(frozen=True)
class PeerStatus:
    peer: Peer  # with the address that answered first
    state: PeerState
    problem: Failure | None = None
    version: str = ""
    devices: Sequence[Device] = ()
    latency_s: float | None = None

    @property
    def free(self) -> int:
        return sum(device.free for device in self.devices)


@dataclass(frozen=True)
class PeerConnection:
    link: ssl.SSLSocket
    host: str
    name: str  # as it calls itself
    latency_s: float


def pair(text: str, name: str, cancel: CancelToken) -> Peer:
    code = codes.parse(text)
    peer = Peer("That computer", code.fingerprint.hex(), code.hosts, code.port)
    try:
        reached = dial(peer, cancel, identity.anonymous_context())
    except PeerError:  # with no valid code, it accepts only paired certificates
        raise HomespunError("peer", "That code is used or too old.", _PAIR_AGAIN) from None
    except OSError:
        message = f"Could not reach {', '.join(code.hosts)} on port {code.port}."
        raise HomespunError("network", message, CHECK_IT) from None
    try:
        with tunnel.held(reached.link, cancel) as link:
            send(link, Pair(code.secret, trust.own_name(), identity.certificate()))
            receive(link, Done)
    except (PeerError, OSError) as error:
        cancel.check()
        raise explained(trust.tidy_name(reached.name), error) from None
    named = msgspec.structs.replace(_preferring(peer, reached.host), name=name or reached.name)
    added = PEERS.add(named, renames=bool(name))
    _logger.info("Paired with the worker %s.", added.name)
    return added


def explained(name: str, error: Exception) -> HomespunError:
    if isinstance(error, PeerError):
        return error.by(name)
    return HomespunError("peer", f"{name} cannot be reached.", CHECK_IT, repr(error))


def survey(peers: Sequence[Peer], engine: EngineName, cancel: CancelToken) -> list[PeerStatus]:
    """Asks them all at once."""
    identity.certificate()  # so that a fault here is not put down to them
    found: dict[str, PeerStatus] = {}
    answers: queue.SimpleQueue[PeerStatus | None] = queue.SimpleQueue()
    for peer in peers:
        tunnel.in_background(lambda each: answers.put(_ask(each, engine, cancel)), peer)
    with cancel.on_cancel(lambda: answers.put(None)):
        for _ in peers:
            if not (status := answers.get()):
                raise Cancelled
            found[status.peer.name] = status
    return [found[peer.name] for peer in peers]


def _ask(peer: Peer, engine: EngineName, cancel: CancelToken) -> PeerStatus:
    try:
        reached = dial(peer, cancel)
        with tunnel.held(reached.link, cancel) as link:
            link.settimeout(_ANSWER_S)
            send(link, Describe(engine))
            description = receive(link, Description)
    except (HomespunError, OSError) as error:
        state: PeerState = "refused" if isinstance(error, PeerError) else "offline"
        return PeerStatus(peer, state, explained(peer.name, error).failure)
    except Exception as error:  # or `survey` would wait for this answer for ever
        cancel.check()
        _logger.exception("Could not ask %s for its status.", peer.name)
        return PeerStatus(peer, "offline", failure_from(error))
    peer, busy = _preferring(peer, reached.host), None
    if description.leased_to:
        message = f"{peer.name} is in use by {trust.tidy_name(description.leased_to)}."
        busy = Failure("peer", message, "Try again when that model is unloaded.")
    state = "busy" if busy else "ready"
    return PeerStatus(
        peer, state, busy, description.version, description.devices, reached.latency_s
    )


def dial(peer: Peer, cancel: CancelToken, context: ssl.SSLContext | None = None) -> PeerConnection:
    """The first of its addresses to answer as that computer. Raises `OSError` or `PeerError`."""
    secure = context or identity.client_context()
    outcomes: queue.SimpleQueue[PeerConnection | Exception] = queue.SimpleQueue()
    settled = CancelToken()

    def attempt(place: int, host: str) -> None:
        settled.sleep(place * _HEAD_START_S)
        try:
            outcomes.put(_connect(peer, host, secure))
        except (OSError, UnicodeError, PeerError) as error:
            outcomes.put(error)
        if settled.cancelled:
            _close_unused(outcomes)

    for place, host in enumerate(peer.hosts):
        tunnel.in_background(attempt, place, host)
    errors: list[Exception] = []
    deadline = time.monotonic() + protocol.SILENCE_S  # a name lookup has no limit of its own
    try:
        with cancel.on_cancel(lambda: outcomes.put(Cancelled())), contextlib.suppress(queue.Empty):
            while len(errors) < len(peer.hosts):
                outcome = outcomes.get(timeout=max(0, deadline - time.monotonic()))
                cancel.check()
                if isinstance(outcome, PeerConnection):
                    return outcome
                if isinstance(outcome, PeerError):
                    raise outcome
                errors.append(outcome)
    finally:
        settled.cancel()
        _close_unused(outcomes)
    raise ConnectionError("; ".join(map(str, errors)) or "no answer")


def _connect(peer: Peer, host: str, context: ssl.SSLContext) -> PeerConnection:
    address = socket.getaddrinfo(host, peer.port, type=socket.SOCK_STREAM)
    number = str(min(address, key=lambda each: each[0] != socket.AF_INET)[4][0])
    began = time.perf_counter()
    with socket.create_connection((number, peer.port), _CONNECT_S) as connection:
        latency_s = time.perf_counter() - began
        connection.settimeout(protocol.SILENCE_S)
        link = context.wrap_socket(tunnel.kept_alive(tunnel.without_delay(connection)))
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(link)
        if trust.fingerprint_of(link.getpeercert(binary_form=True) or b"") != peer.fingerprint:
            raise ConnectionError(f"another computer answers at {host}")
        try:
            greeting = receive(link, protocol.Greeting)
        except (ssl.SSLError, ConnectionError):  # TLS 1.3 refuses a client only at this point
            raise PeerError("is no longer paired with this computer.", _PAIR_AGAIN) from None
        if greeting.version != protocol.VERSION:
            raise PeerError("has another version of Homespun.", "Install the same one on both.")
        on_failure.pop_all()
    return PeerConnection(link, number, greeting.name, latency_s)


def _close_unused(outcomes: queue.SimpleQueue[PeerConnection | Exception]) -> None:
    with contextlib.suppress(queue.Empty):
        while True:
            if isinstance(late := outcomes.get_nowait(), PeerConnection):
                late.link.close()


def _preferring(peer: Peer, host: str) -> Peer:
    return msgspec.structs.replace(peer, hosts=tuple(dict.fromkeys([host, *peer.hosts])))
