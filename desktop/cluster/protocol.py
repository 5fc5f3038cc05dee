"""What two computers say to each other, inside TLS. The lender greets, and the borrower asks once.

Each message is its length in four bytes, and then JSON.
"""

import ssl
from typing import Annotated, Literal, TypeVar

import msgspec

from backends.events import Device
from backends.failure import Failure, HomespunError
from backends.requests import EngineName, Split

VERSION = 1
BEAT_S = 1.0
SILENCE_S = 6.0  # after which the other computer counts as gone
LONGEST_MESSAGE = 1 << 18

Door = Literal["engine", "ring_in", "ring_out"]
# Never a path, nor anything that could be run.
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+-]{0,200}\.(safetensors|json)\Z")]


class Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Welcome(Message, frozen=True):
    version: int
    name: str


class Pair(Message, frozen=True):
    secret: bytes
    name: str
    certificate: bytes


class Describe(Message, frozen=True):
    """Answered by a `Description`."""

    engine: EngineName


class Description(Message, frozen=True):
    version: str  # of the engine; empty if it cannot split a model there
    devices: Annotated[list[Device], msgspec.Meta(min_length=1)]
    lent_to: str = ""  # another computer, if one is using it


class Borrow(Message, frozen=True):
    """Answered by a `Granted`. The loan then lasts for as long as both sides `Beat`."""

    engine: EngineName
    version: str
    model: str
    key: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{8,64}\Z")]  # of its cached weights
    split: Split
    rank: int
    files: dict[FileName, int] = {}


class Granted(Message, frozen=True):
    token: str
    missing: list[FileName]


class Upload(Message, frozen=True):
    """The file's bytes follow."""

    token: str
    name: FileName


class Tunnel(Message, frozen=True):
    """The rest of the connection is the engine's own."""

    token: str
    door: Door


class Beat(Message, frozen=True):
    pass


class Done(Message, frozen=True):
    pass


class Refused(Message, frozen=True):
    """Its sentence goes on from the lender's name, which only the borrower knows."""

    failure: Failure


Asked = Pair | Describe | Borrow | Upload | Tunnel | Beat
_decode = msgspec.json.Decoder(Asked | Welcome | Description | Granted | Done | Refused).decode
M = TypeVar("M", bound=Message)


class Refusal(HomespunError):
    def __init__(self, what: str, remedy: str, details: str = "") -> None:
        super().__init__("peer", what, remedy, details)

    def by(self, name: str) -> HomespunError:
        failure = self.failure
        return HomespunError("peer", f"{name} {failure.message}", failure.remedy, failure.details)


def send(link: ssl.SSLSocket, message: Message) -> None:
    data = msgspec.json.encode(message)
    link.sendall(len(data).to_bytes(4, "big") + data)


def receive(link: ssl.SSLSocket, kind: type[M]) -> M:
    """Raises `OSError` or `Refusal`. It reads no byte past the message."""
    length = int.from_bytes(_exactly(link, 4), "big")
    try:
        message = _decode(_exactly(link, length)) if length <= LONGEST_MESSAGE else None
    except (ValueError, RecursionError):
        message = None
    if isinstance(message, Refused):
        raise Refusal(message.failure.message, message.failure.remedy, message.failure.details)
    if not isinstance(message, kind):
        raise Refusal("did not follow the conversation.", "Update Homespun on both computers.")
    return message


def _exactly(link: ssl.SSLSocket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := link.recv(count - len(data))):
            raise ConnectionResetError("the connection was closed")
        data += more
    return data
