"""The messages inside TLS. The worker sends a greeting, and the coordinator one request.

Each message is its length in four bytes, and then JSON. Tags and field names are the wire format,
which released versions must still understand.
"""

import ssl
from typing import Annotated, Literal, TypeVar

import msgspec

from backends.protocol.failure import Failure, HomespunError
from backends.protocol.options import EngineName, Split
from backends.protocol.results import Device

VERSION = 1
HEARTBEAT_S = 1.0
SILENCE_S = 6.0  # after which the other computer counts as gone
CHECKING_S = 20.0  # between heartbeats, while a worker checks its cached files
LONGEST_MESSAGE = 1 << 18

Endpoint = Literal["engine", "ring_in", "ring_out"]
# Never a path, nor anything that could be run.
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+-]{0,200}\.(safetensors|json)\Z")]


class PeerMessage(msgspec.Struct, frozen=True, tag=True):
    pass


class Greeting(PeerMessage, frozen=True, tag="Welcome"):
    version: int
    name: str


class Pair(PeerMessage, frozen=True):
    secret: bytes
    name: str
    certificate: bytes


class Describe(PeerMessage, frozen=True):
    """Answered by a `Description`."""

    engine: EngineName


class Description(PeerMessage, frozen=True):
    version: str  # of the engine; empty if it cannot split a model there
    devices: Annotated[list[Device], msgspec.Meta(min_length=1)]
    leased_to: str = msgspec.field(default="", name="lent_to")  # another coordinator, if any


class LeaseRequest(PeerMessage, frozen=True, tag="Borrow"):
    """Answered by a `LeaseGrant`, after heartbeats if that takes long.

    The lease lasts for as long as both sides send heartbeats.
    """

    engine: EngineName
    version: str
    model: str
    key: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{8,64}\Z")]  # of its cached weights
    split: Split
    rank: int
    files: dict[FileName, int] = {}


class LeaseGrant(PeerMessage, frozen=True, tag="Granted"):
    token: str
    missing: list[FileName]


class Upload(PeerMessage, frozen=True):
    """The file's bytes follow."""

    token: str
    name: FileName


class Tunnel(PeerMessage, frozen=True):
    """The rest of the connection is the engine's own."""

    token: str
    endpoint: Endpoint = msgspec.field(name="door")


class Heartbeat(PeerMessage, frozen=True, tag="Beat"):
    pass


class Done(PeerMessage, frozen=True):
    pass


class Refused(PeerMessage, frozen=True):
    """Its message lacks a subject: the coordinator puts its own name for the worker in front."""

    failure: Failure


_Request = Pair | Describe | LeaseRequest | Upload | Tunnel | Heartbeat
_Response = Greeting | Description | LeaseGrant | Done | Refused
_decode = msgspec.json.Decoder(_Request | _Response).decode
M = TypeVar("M", bound=PeerMessage)


class PeerError(HomespunError):
    def __init__(self, what: str, remedy: str, details: str = "") -> None:
        super().__init__("peer", what, remedy, details)

    def by(self, name: str) -> HomespunError:
        failure = self.failure
        return HomespunError("peer", f"{name} {failure.message}", failure.remedy, failure.details)


class RemoteError(PeerError):
    """A `Refused` that arrived. The other computer chose its text, so it is never logged."""


def send(link: ssl.SSLSocket, message: PeerMessage) -> None:
    data = msgspec.json.encode(message)
    link.sendall(len(data).to_bytes(4, "big") + data)


def receive(link: ssl.SSLSocket, kind: type[M]) -> M:
    """Raises `OSError` or `PeerError`. It reads no byte past the message."""
    length = int.from_bytes(_exactly(link, 4), "big")
    try:
        message = _decode(_exactly(link, length)) if length <= LONGEST_MESSAGE else None
    except (ValueError, RecursionError):
        message = None
    if isinstance(message, Refused):
        raise RemoteError(message.failure.message, message.failure.remedy, message.failure.details)
    return _as_kind(message, kind)


def receive_grant(link: ssl.SSLSocket) -> LeaseGrant:
    while isinstance(message := receive(link, PeerMessage), Heartbeat):
        pass
    return _as_kind(message, LeaseGrant)


def _as_kind(message: object, kind: type[M]) -> M:
    if not isinstance(message, kind):
        raise PeerError("did not follow the conversation.", "Update Homespun on both computers.")
    return message


def _exactly(link: ssl.SSLSocket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := link.recv(count - len(data))):
            raise ConnectionResetError("the connection was closed")
        data += more
    return data
