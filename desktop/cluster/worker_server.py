"""The worker: it serves shards to paired coordinators, through one TLS listener."""

import contextlib
import errno
import hmac
import logging
import secrets
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError, failure_from
from desktop.cluster import codes, identity, protocol, trust, tunnel
from desktop.cluster.node_resources import NodeResources
from desktop.cluster.protocol import (
    Describe,
    Done,
    Greeting,
    Heartbeat,
    LeaseGrant,
    LeaseRequest,
    Pair,
    PeerError,
    PeerMessage,
    Refused,
    RemoteError,
    Tunnel,
    Upload,
    receive,
    send,
)
from desktop.cluster.settings import Sharing
from desktop.cluster.shard_lease import ShardLease
from desktop.cluster.throttled_log import ThrottledLog
from desktop.cluster.trust import COORDINATORS, PairedCoordinator

_logger = logging.getLogger(__name__)
MOST_CONNECTIONS = 64
_WATCH_S = 0.1
_SHARE_AGAIN = "Share it again, and then try again."
_PAIR_AGAIN = "Get a new code there, and pair again."


class WorkerServer:
    """Any thread may call it. `report` is told of each change, on any thread."""

    def __init__(self, sharing: Sharing, report: Callable[[str], object]) -> None:
        self.sharing, self._report = sharing, report
        self.name = trust.tidy_name(sharing.name or trust.own_name())
        self.lease: ShardLease | None = None
        self._fingerprint = bytes.fromhex(trust.fingerprint_of(identity.certificate()))
        self._resources, self._closed = NodeResources(), CancelToken()
        self._lock, self._lease_lock = threading.Lock(), threading.Lock()
        self._slots, self._log = threading.Semaphore(MOST_CONNECTIONS), ThrottledLog(__name__)
        self._code: codes.PairingCode | None = None
        self._code_ends = 0.0
        self._listener = _listen(sharing)
        self.port = tunnel.port_of(self._listener)
        _logger.info("Listening for coordinators on port %d.", self.port)
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()
        tunnel.in_background(self._resources.report, "llama.cpp", self._closed)

    @property
    def code(self) -> codes.PairingCode | None:
        # The wall clock, because the other kind stands still while a computer sleeps.
        return self._code if 0 < self._code_ends - time.time() <= codes.LIFE_S else None

    def new_code(self) -> codes.PairingCode:
        """The one before stops working."""
        secret, hosts = secrets.token_bytes(codes.SECRET_BYTES), codes.hosts_for(self.sharing.host)
        with self._lock:
            self._code = code = codes.PairingCode(self._fingerprint, secret, self.port, hosts)
            self._code_ends = time.time() + codes.LIFE_S
        return code

    def end_lease(self) -> None:
        if lease := self.lease:
            _logger.info("Ending the lease of %s, as the user asked.", lease.coordinator.name)
            lease.end(PeerError("was taken back by its owner.", "Try again when it is free."))

    def close(self) -> None:
        self._code = None
        if lease := self.lease:
            lease.end(PeerError("is no longer shared.", _SHARE_AGAIN))
            # Its thread holds the lock until it has told the coordinator why.
            if self._lease_lock.acquire(timeout=protocol.HEARTBEAT_S):
                self._lease_lock.release()
        self._closed.cancel()
        self._server.join()
        _logger.info("Stopped listening for coordinators.")

    def _serve(self) -> None:
        with tunnel.held(self._listener, self._closed), contextlib.suppress(Cancelled):
            while True:
                self._dispatch(tunnel.accept(self._listener, self._closed))

    def _dispatch(self, connection: socket.socket) -> None:
        if not self._slots.acquire(blocking=False):
            self._log.warning(f"Refused a connection: {MOST_CONNECTIONS} are open already.")
            connection.close()
            return
        try:
            tunnel.in_background(self._handle, connection)
        except RuntimeError:
            self._log.exception("Could not start a thread for a connection")
            self._slots.release()
            connection.close()

    def _handle(self, connection: socket.socket) -> None:
        address = ""
        try:
            address = connection.getpeername()[0]
            with tunnel.held(self._handshake(connection), self._closed) as link:
                self._converse(link, address)
        except Cancelled:
            pass
        except OSError as error:
            if not self._closed.cancelled:
                self._log.warning(f"Refused a connection ({tunnel.error_name(error)}).", address)
        except Exception:
            self._log.exception("Could not serve a connection", address)
        finally:
            connection.close()
            self._slots.release()

    def _handshake(self, connection: socket.socket) -> ssl.SSLSocket:
        connection.settimeout(protocol.SILENCE_S)
        trusted = [each.certificate for each in COORDINATORS.all()]
        context = identity.server_context(trusted, self.code is not None)
        return context.wrap_socket(connection, server_side=True)

    def _converse(self, link: ssl.SSLSocket, address: str) -> None:
        try:
            send(link, Greeting(protocol.VERSION, self.name))
            self._answer(link, receive(link, PeerMessage))
            return
        except (ConnectionError, ssl.SSLEOFError):
            return  # hanging up is how a coordinator ends a lease, or drops a spare address
        except RemoteError:
            self._log.warning("Got a refusal in place of a request.", address)
            return
        except PeerError as error:
            self._log.warning(f"Refused a request: this computer {error.failure.message}", address)
            refusal = error
        except (HomespunError, OSError) as error:
            failure = failure_from(error)
            name = tunnel.error_name(error) if isinstance(error, OSError) else failure.kind
            self._log.warning(f"A request failed ({name}).", address)
            refusal = PeerError(f"had a problem. {failure.message}", failure.remedy)
        with contextlib.suppress(OSError):  # the fault may be the connection itself
            send(link, Refused(refusal.failure))

    def _answer(self, link: ssl.SSLSocket, request: PeerMessage) -> None:
        if isinstance(request, Pair):
            self._pair(request)
            return send(link, Done())
        shown = link.getpeercert(binary_form=True) or b""
        if not (coordinator := COORDINATORS.with_fingerprint(trust.fingerprint_of(shown))):
            raise PeerError("is not paired with this computer.", _PAIR_AGAIN)
        lease = self.lease
        if isinstance(request, Describe):
            limit = self.sharing.limit
            send(link, self._resources.describe(request.engine, limit, coordinator, lease))
        elif isinstance(request, LeaseRequest):
            self._hold_lease(link, coordinator, request)
        elif not (
            isinstance(request, Upload | Tunnel) and lease and lease.coordinator == coordinator
        ):
            raise PeerError("has no such loan.", "Try again.")
        elif request.token != lease.token:
            raise PeerError("has ended that loan.", "Try again.")
        elif isinstance(request, Upload):
            with lease.over.on_cancel(lambda: tunnel.sever(link)):
                lease.receive_file(request.name, link)
            send(link, Done())
        else:
            with (
                tunnel.held(link, lease.over),
                tunnel.held(lease.open(request.endpoint), lease.over) as own,
            ):
                tunnel.relay(link, own)
        return None

    def _pair(self, request: Pair) -> None:
        with self._lock:
            if not ((code := self.code) and hmac.compare_digest(code.secret, request.secret)):
                raise PeerError("no longer takes that code: it is used or too old.", _PAIR_AGAIN)
            identity.server_context([request.certificate], False)  # a bad one would lock all out
            self._code = None
        fingerprint = trust.fingerprint_of(request.certificate)
        added = COORDINATORS.add(PairedCoordinator(request.name, fingerprint, request.certificate))
        self._tell(f"Paired with {added.name}.")

    def _hold_lease(
        self, link: ssl.SSLSocket, coordinator: PairedCoordinator, request: LeaseRequest
    ) -> None:
        keep_waiting = self._keeps_waiting(link)
        self._resources.check(request, self.sharing.limit)
        before = self.lease
        # Its own last lease may have been cut off, and not yet have run out.
        patience = protocol.SILENCE_S + 2 if before and before.coordinator == coordinator else 1
        if not self._lease_lock.acquire(timeout=patience):
            user = before.coordinator.name if before else "another computer"
            raise PeerError(f"is in use by {user}.", "Try again when that model is unloaded.")
        try:
            self.lease = lease = ShardLease(
                coordinator, request, self.sharing.threads, keep_waiting
            )
            try:
                self._tell(f"{coordinator.name} is running {lease.model} here.")
                send(link, LeaseGrant(lease.token, lease.missing))
                self._answer_heartbeats(link, lease)
            finally:
                lease.end()
                self.lease = None
                self._resources.forget_gpus()
                self._tell(f"{coordinator.name} has stopped using this computer.")
        finally:
            self._lease_lock.release()

    def _keeps_waiting(self, link: ssl.SSLSocket) -> Callable[[], None]:
        """A call that sends a heartbeat when one is due, and raises if the coordinator has left."""
        told = time.monotonic()

        def beat() -> None:
            nonlocal told
            if select.select([link], [], [], 0)[0]:  # it says nothing until it has the grant
                raise Cancelled
            if time.monotonic() - told >= protocol.CHECKING_S:
                told = time.monotonic()
                send(link, Heartbeat())

        return beat

    def _answer_heartbeats(self, link: ssl.SSLSocket, lease: ShardLease) -> None:
        """Answers each heartbeat after a pause, or sooner with why the lease has ended."""
        while receive(link, Heartbeat):
            if not COORDINATORS.with_fingerprint(lease.coordinator.fingerprint):
                _logger.info("Ending the lease of %s, which was revoked.", lease.coordinator.name)
                lease.end(PeerError("has revoked this computer.", _PAIR_AGAIN))
            for _ in range(round(protocol.HEARTBEAT_S / _WATCH_S)):
                if lease.over.cancelled or select.select([link], [], [], _WATCH_S)[0]:
                    break
            if lease.over.cancelled:
                ended = lease.reason or PeerError("has ended the loan.", "Try again.")
                return send(link, Refused(ended.failure))
            send(link, Heartbeat())
        return None

    def _tell(self, text: str) -> None:
        _logger.info(text)
        self._report(text)


def _listen(sharing: Sharing) -> socket.socket:
    family = socket.AF_INET6 if ":" in sharing.host else socket.AF_INET
    try:
        return socket.create_server((sharing.host, sharing.port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        if getattr(error, "errno", 0) in (errno.EADDRINUSE, errno.EACCES):
            message = f"Port {sharing.port} is in use, or is not open to you."
            raise HomespunError("network", message, "Choose another port.") from None
        message = f"{sharing.host} is not an address of this computer."
        raise HomespunError("network", message, "Leave the host out, to use them all.") from None
