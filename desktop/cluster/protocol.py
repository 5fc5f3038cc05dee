"""What two computers say to each other, inside TLS. The lender greets, and the borrower asks once.

Each message is its length in four bytes, and then JSON.
"""

import ssl
from typing import Annotated, Literal, TypeVar

import msgspec

from backends.protocol.failure import Failure, HomespunError
from backends.protocol.options import EngineName, Split
from backends.protocol.results import Device

VERSION = 1
BEAT_S = 1.0
SILENCE_S = 6.0  # after which the other computer counts as gone
LONGEST_MESSAGE = 1 << 18

Door = Literal["engine", "ring_in", "ring_out"]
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
    lent_to: str = ""  # another computer, if one is using it


class Borrow(PeerMessage, frozen=True):
    """Answered by a `Granted`. The loan then lasts for as long as both sides `Beat`."""

    engine: EngineName
    version: str
    model: str
    key: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{8,64}\Z")]  # of its cached weights
    split: Split
    rank: int
    files: dict[FileName, int] = {}


class Granted(PeerMessage, frozen=True):
    token: str
    missing: list[FileName]


class Upload(PeerMessage, frozen=True):
    """The file's bytes follow."""

    token: str
    name: FileName


class Tunnel(PeerMessage, frozen=True):
    """The rest of the connection is the engine's own."""

    token: str
    door: Door


class Beat(PeerMessage, frozen=True):
    pass


class Done(PeerMessage, frozen=True):
    pass


class Refused(PeerMessage, frozen=True):
    """Its sentence goes on from the lender's name, which only the borrower knows."""

    failure: Failure


Asked = Pair | Describe | Borrow | Upload | Tunnel | Beat
_decode = msgspec.json.Decoder(Asked | Greeting | Description | Granted | Done | Refused).decode
M = TypeVar("M", bound=PeerMessage)


class PeerError(HomespunError):
    def __init__(self, what: str, remedy: str, details: str = "") -> None:
        super().__init__("peer", what, remedy, details)

    def by(self, name: str) -> HomespunError:
        failure = self.failure
        return HomespunError("peer", f"{name} {failure.message}", failure.remedy, failure.details)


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
        raise PeerError(message.failure.message, message.failure.remedy, message.failure.details)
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
