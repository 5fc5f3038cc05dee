"""What requests end in. Each request type names its own."""

from typing import Literal

import msgspec

from backends.protocol.options import EngineName, Share, SplitMode, TemplateName
from backends.protocol.speech import Recognised

FinishReason = Literal["stop", "length", "cancelled", "tool_calls"]
UNFINISHED = "\ufffd"  # ends a candidate's piece if the token stops within a character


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
    system_bytes: int  # as planned
    gpu_bytes: int  # as planned
    prompt_threads: int
    batch: int
    end_tokens: list[int]
    supports_vision: bool = False
    shares: tuple[Share, ...] = ()  # if it is split
    experts_on_cpu: int = 0  # layers


class AuxiliaryInfo(msgspec.Struct, frozen=True, tag=True):
    """Of a search or speech model."""

    on_gpu: bool


class Candidates(msgspec.Struct, frozen=True):
    """The next-token logits at one position of a reply, before any sampling setting."""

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
    probs: list[float | None]  # the model's own; None for a token that was not sampled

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
    sampled_tokens: int = 0  # with the one that ended the turn, and without a given start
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
    lacks_kernels: bool = False


class Vectors(msgspec.Struct, frozen=True, tag=True):
    data: bytes  # float32, a row of length 1 for each text
    tokens: int


class Scores(msgspec.Struct, frozen=True, tag=True):
    logits: list[float]  # that each text answers the query
    tokens: int


class Rates(msgspec.Struct, frozen=True, tag=True):
    """Seconds that a step takes on one device."""

    byte_s: dict[str, float]  # for each byte of weights, by number format
    layer_s: float  # for each layer, whatever its size
    attention_s: float  # for each multiplication in attention
    cache_byte_s: float = 0  # and for each byte of the KV cache that it reads


Result = (
    ModelInfo
    | Vectors
    | Scores
    | Completion
    | EngineReport
    | Rates
    | AuxiliaryInfo
    | Recognised
    | list[float]
    | int
    | None
)
