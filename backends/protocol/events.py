"""What an engine process answers. Every request ends in exactly one `Finished` or `Failed`."""

from collections.abc import Callable
from typing import Literal

import msgspec

from backends.protocol.failure import Failure
from backends.protocol.messages import CallPart
from backends.protocol.requests import EngineName, Rates, Share, SplitMode, TemplateName

Stage = Literal[
    "find", "download", "verify", "convert", "load", "read", "move", "import", "index", "send"
]
FinishReason = Literal["stop", "length", "cancelled", "tool_calls"]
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
    """The model's own odds for a token, before any setting."""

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


class ModelInfo(msgspec.Struct, frozen=True, tag=True):
    engine: EngineName
    device: str
    device_name: str
    context: int
    layers: int
    gpu_layers: int
    threads: int
    quantisation: str
    sampling: dict[str, float]
    can_think: bool
    thinks_by_default: bool
    fallback_template: TemplateName | None
    gpu_bytes: int  # as planned
    unplanned_bytes: int | None  # held beyond the plan, where the process's size shows that
    prompt_threads: int
    batch: int
    end_tokens: list[int]
    supports_vision: bool = False
    shares: tuple[Share, ...] = ()  # if it is split


class Candidates(msgspec.Struct, frozen=True):
    """What the model thought might come at one place in a reply, before any setting."""

    position: int
    tokens: list[int]  # the likeliest first, then any others that a penalty would touch
    logits: list[float]
    pieces: list[str]
    rest: list[tuple[float, int]]  # every other token, as (logit, how many) in narrow bins
    recent: list[int]  # which of `tokens` the repetition penalty sees, by index
    uses: dict[int, int]  # how often the reply had used each, by index


class Trace(msgspec.Struct, frozen=True, rename={"probs": "odds"}):
    """A reply token by token. It is stored, so fields are never renamed."""

    tokens: list[int]
    texts: list[str]  # a character that spans tokens belongs to the last of them
    probs: list[float | None]  # the model's own; None for a token that it did not draw

    def __post_init__(self) -> None:
        if not len(self.tokens) == len(self.texts) == len(self.probs):
            raise ValueError("a trace's lists differ in length")


class Completion(msgspec.Struct, frozen=True, tag=True):
    finish_reason: FinishReason
    prompt_tokens: list[int]
    tokens: list[int]
    cached_tokens: int
    dropped_messages: int
    context_full: bool
    first_token_s: float
    reasoning_s: float
    tokens_per_s: float
    pieces: dict[int, str] = {}
    trace: Trace | None = None
    closest_call: Candidates | None = None  # where the model was least sure
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    drawn_tokens: int = 0  # with the one that ended the turn, and without a given start
    reasoning_tokens: int = 0
    stop_text: str | None = None


class Device(msgspec.Struct, frozen=True):
    """A GPU that an engine can use. `shared` memory is the computer's own."""

    kind: str
    name: str
    free: int
    total: int
    shared: bool


class EngineReport(msgspec.Struct, frozen=True, tag=True):
    version: str
    backends: list[str]
    devices: list[Device]
    knows_architecture: bool | None = None
    cpu_variant: str = ""
    gpu_problems: dict[str, str] = {}  # for each back end that was tried and gave no device
    split_version: str = ""  # what two computers must have alike; empty if it cannot take part
    split_modes: list[SplitMode] = []  # for the architecture that was asked about


class Vectors(msgspec.Struct, frozen=True, tag=True):
    data: bytes  # float32, a row of length 1 for each text
    tokens: int


Result = ModelInfo | Vectors | Completion | EngineReport | Rates | int | None


class Finished(msgspec.Struct, frozen=True, tag=True):
    result: Result = None


class Failed(msgspec.Struct, frozen=True, tag=True):
    failure: Failure


Event = Progress | Notice | TryingGpu | Started | Delta | Finished | Failed
Listener = Callable[[Event], None]
