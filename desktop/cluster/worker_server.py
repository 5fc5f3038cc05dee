"""Lends this computer to those that are paired with it, through one TLS port."""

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
from backends.protocol.failure import HomespunError, failure_from
from desktop.cluster import codes, identity, protocol, trust, tunnel
from desktop.cluster.node_resources import NodeResources
from desktop.cluster.protocol import (
    Beat,
    Borrow,
    Describe,
    Done,
    Granted,
    Greeting,
    Pair,
    PeerError,
    PeerMessage,
    Refused,
    Tunnel,
    Upload,
    receive,
    send,
)
from desktop.cluster.settings import Sharing
from desktop.cluster.shard_lease import ShardLease
from desktop.cluster.trust import BORROWERS, Borrower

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
        self.loan: ShardLease | None = None
        self._fingerprint = bytes.fromhex(trust.fingerprint_of(identity.certificate()))
        self._stock, self._closed = NodeResources(), CancelToken()
        self._lock, self._lending = threading.Lock(), threading.Lock()
        self._code: codes.Code | None = None
        self._code_ends = 0.0
        self._door = _listen(sharing)
        self.port = tunnel.port_of(self._door)
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()
        tunnel.in_background(self._stock.report, "llama.cpp", self._closed)

    @property
    def code(self) -> codes.Code | None:
        # The wall clock, because the other kind stands still while a computer sleeps.
        return self._code if 0 < self._code_ends - time.time() <= codes.LIFE_S else None

    def new_code(self) -> codes.Code:
        """The one before stops working."""
        secret, hosts = secrets.token_bytes(codes.SECRET_BYTES), codes.hosts_for(self.sharing.host)
        with self._lock:
            self._code = code = codes.Code(self._fingerprint, secret, self.port, hosts)
            self._code_ends = time.time() + codes.LIFE_S
        return code

    def end_loan(self) -> None:
        if loan := self.loan:
            loan.end(PeerError("was taken back by its owner.", "Try again when it is free."))

    def close(self) -> None:
        self._code = None
        if loan := self.loan:
            loan.end(PeerError("is no longer shared.", _SHARE_AGAIN))
            if self._lending.acquire(timeout=protocol.BEAT_S):  # so that the borrower hears why
                self._lending.release()
        self._closed.cancel()
        self._server.join()

    def _serve(self) -> None:
        places = threading.Semaphore(MOST_CONNECTIONS)

        def attend(connection: socket.socket) -> None:
            try:
                self._attend(connection)
            finally:
                places.release()

        with tunnel.held(self._door, self._closed):
            while not self._closed.cancelled:
                with contextlib.suppress(Exception):  # which is `Cancelled`, or a lack of threads
                    connection = tunnel.accept(self._door, self._closed)
                    if places.acquire(blocking=False):
                        tunnel.in_background(attend, connection)
                    else:
                        connection.close()

    def _attend(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, HomespunError):
            connection.settimeout(protocol.SILENCE_S)
            trusted = [each.certificate for each in BORROWERS.all()]
            context = identity.server_context(trusted, self.code is not None)
            with tunnel.held(
                context.wrap_socket(connection, server_side=True), self._closed
            ) as link:
                send(link, Greeting(protocol.VERSION, self.name))
                try:
                    self._answer(link, receive(link, PeerMessage))
                except PeerError as refusal:
                    send(link, Refused(refusal.failure))
                except (HomespunError, OSError) as error:
                    failure = failure_from(error)
                    said = PeerError(f"had a problem. {failure.message}", failure.remedy)
                    send(link, Refused(said.failure))

    def _answer(self, link: ssl.SSLSocket, asked: PeerMessage) -> None:
        if isinstance(asked, Pair):
            self._pair(asked)
            return send(link, Done())
        shown = link.getpeercert(binary_form=True) or b""
        if not (borrower := BORROWERS.with_fingerprint(trust.fingerprint_of(shown))):
            raise PeerError("is not paired with this computer.", _PAIR_AGAIN)
        loan = self.loan
        if isinstance(asked, Describe):
            send(link, self._stock.describe(asked.engine, self.sharing.limit, borrower, loan))
        elif isinstance(asked, Borrow):
            self._lend(link, borrower, asked)
        elif not (isinstance(asked, Upload | Tunnel) and loan and loan.borrower == borrower):
            raise PeerError("has no such loan.", "Try again.")
        elif asked.token != loan.token:
            raise PeerError("has ended that loan.", "Try again.")
        elif isinstance(asked, Upload):
            with loan.over.on_cancel(lambda: tunnel.sever(link)):
                loan.take_file(asked.name, link)
            send(link, Done())
        else:
            with tunnel.held(link, loan.over), tunnel.held(loan.open(asked.door), loan.over) as own:
                tunnel.relay(link, own)
        return None

    def _pair(self, asked: Pair) -> None:
        with self._lock:
            if not ((code := self.code) and hmac.compare_digest(code.secret, asked.secret)):
                raise PeerError("no longer takes that code: it is used or too old.", _PAIR_AGAIN)
            identity.server_context([asked.certificate], False)  # a bad one would lock all out
            self._code = None
        fingerprint = trust.fingerprint_of(asked.certificate)
        added = BORROWERS.add(Borrower(asked.name, fingerprint, asked.certificate))
        self._tell(f"Paired with {added.name}.")

    def _lend(self, link: ssl.SSLSocket, borrower: Borrower, asked: Borrow) -> None:
        self._stock.check(asked, self.sharing.limit)
        before = self.loan
        # Its own last loan may have been cut off, and not yet have run out.
        patience = protocol.SILENCE_S + 2 if before and before.borrower == borrower else 1
        if not self._lending.acquire(timeout=patience):
            user = before.borrower.name if before else "another computer"
            raise PeerError(f"is in use by {user}.", "Try again when that model is unloaded.")
        try:
            self.loan = loan = ShardLease(borrower, asked, self.sharing.threads)
            try:
                self._tell(f"{borrower.name} is running {loan.model} here.")
                send(link, Granted(loan.token, loan.missing))
                self._keep(link, loan)
            finally:
                loan.end()
                self.loan = None
                self._stock.forget_gpus()
                self._tell(f"{borrower.name} has stopped using this computer.")
        finally:
            self._lending.release()

    def _keep(self, link: ssl.SSLSocket, loan: ShardLease) -> None:
        """Answers each beat after a pause, or sooner with why the loan has ended."""
        while receive(link, Beat):
            if not BORROWERS.with_fingerprint(loan.borrower.fingerprint):
                loan.end(PeerError("has revoked this computer.", _PAIR_AGAIN))
            for _ in range(round(protocol.BEAT_S / _WATCH_S)):
                if loan.over.cancelled or select.select([link], [], [], _WATCH_S)[0]:
                    break
            if loan.over.cancelled:
                ended = loan.reason or PeerError("has ended the loan.", "Try again.")
                return send(link, Refused(ended.failure))
            send(link, Beat())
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
