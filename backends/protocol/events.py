"""What an engine process answers. Every request ends in exactly one `Finished` or `Failed`."""

from collections.abc import Callable
from typing import Literal

import msgspec

from backends.protocol.failure import Failure
from backends.protocol.messages import CallPart
from backends.protocol.results import Result

Stage = Literal[
    "find",
    "download",
    "verify",
    "convert",
    "load",
    "read",
    "move",
    "import",
    "index",
    "notes",
    "search",
    "send",
    "summary",
    "history",
    "tool",
    "transcribe",
]
Topic = Literal["general", "gpu_failed", "template", "split", "unsplit"]


class Progress(msgspec.Struct, frozen=True, tag=True):
    """`total` is 0 when it is not known. `note` says why the work is waiting, if it is."""

    stage: Stage
    done: int = 0
    total: int = 0
    per_second: float = 0
    note: str = ""
    model: str = ""  # the name that a download will be installed under


class Notice(msgspec.Struct, frozen=True, tag=True):
    """Something the person should know, though the work goes on."""

    text: str
    topic: Topic = "general"


class TryingGpu(msgspec.Struct, frozen=True, tag=True):
    """Sent before a GPU driver is touched, so that a crash after it can fall back to the CPU."""


class Started(msgspec.Struct, frozen=True, tag=True):
    """The prompt fits, and the reply is on its way."""

    prompt_length: int
    dropped_messages: int


class Logprob(msgspec.Struct, frozen=True, array_like=True):
    """A token's log probability, before any sampling setting."""

    piece: bytes
    value: float
    likeliest: list["Logprob"] = []


class Delta(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    """In the order of the reply: reasoning, then text, then calls. A call comes whole."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[CallPart, ...] = ()
    calling: int = 0  # characters so far of a call that is being written
    logprobs: tuple[Logprob, ...] = ()


class Finished(msgspec.Struct, frozen=True, tag=True):
    result: Result = None


class Failed(msgspec.Struct, frozen=True, tag=True):
    failure: Failure


Event = Progress | Notice | TryingGpu | Started | Delta | Finished | Failed
Listener = Callable[[Event], None]
