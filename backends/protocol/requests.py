"""What the app asks of an engine process."""

from enum import IntEnum
from typing import Literal

import msgspec

from backends.protocol.messages import ImagePart, Message, TextPart, Tool
from backends.protocol.sampling_params import Sampling

EngineName = Literal["llama.cpp", "mlx", "dummy"]
DeviceChoice = Literal["auto", "cpu", "cuda", "metal", "vulkan"]
CacheType = Literal["f16", "q8_0", "q4_0"]
TemplateName = Literal["chatml", "llama3", "gemma", "mistral", "plain"]
SplitMode = Literal["pipeline", "tensor"]

MAX_CONTEXT = 1 << 24
MAX_THREADS = 512
SMALLEST_BATCH, LARGEST_BATCH = 128, 4096


def reply_room(context: int) -> int:
    """What a prompt leaves free, if it can."""
    return min(context // 4, 4096)


class Priority(IntEnum):
    WINDOW = 0
    API = 1
    IDLE = 2


class LoadOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    """None leaves a choice to the load plan. These are stored for each model."""

    device: DeviceChoice = "auto"
    context: int | None = None
    threads: int | None = None
    gpu_layers: int | None = None
    experts_on_cpu: bool | None = None
    cache_type: CacheType | None = None
    adapter: str | None = None  # a LoRA: a GGUF file for llama.cpp, a folder for MLX
    draft_model: str | None = None  # a small model with the same vocabulary, by its path
    prompt_threads: int | None = None
    batch: int | None = None  # the most prompt tokens in one pass
    flash_attention: bool | None = None
    peers: tuple[str, ...] | None = None  # to split it with; none keeps it on this computer
    split_mode: SplitMode | None = None  # for MLX

    def over(self, base: "LoadOptions") -> "LoadOptions":
        """`base`, with whatever is set here in its place."""
        return msgspec.structs.replace(base, **msgspec.to_builtins(self))

    def changes_from(self, base: "LoadOptions") -> "LoadOptions | None":
        before = msgspec.to_builtins(base)
        changes = {k: v for k, v in msgspec.to_builtins(self).items() if before.get(k) != v}
        return LoadOptions(**changes) if changes else None


class Share(msgspec.Struct, frozen=True):
    """One computer's part of a split model."""

    name: str
    gpu_layers: tuple[int, ...]  # on each of its GPUs
    cpu_layers: int
    size: int
    port: int = 0  # on loopback, where the app carries it on to that computer's engine

    @property
    def layers(self) -> int:
        return sum(self.gpu_layers) + self.cpu_layers


class Split(msgspec.Struct, frozen=True):
    shares: tuple[Share, ...]  # the borrower's first
    mode: SplitMode
    context: int
    slots: int
    batch: int
    cache_type: CacheType | None
    checkpoint_bytes: int
    widens: bool  # whether MLX works in float32, which its ranks must agree on
    ring: tuple[int, int] = (0, 0)  # the ports where a rank of MLX listens, and calls the next


class ServeShard(msgspec.Struct, frozen=True, tag=True):
    """Hold a share of another computer's model, for as long as the process lives."""

    engine: EngineName
    split: Split
    rank: int
    port: int
    folder: str  # MLX's model, or llama.cpp's cache if it has one
    threads: int | None


class Load(msgspec.Struct, frozen=True, tag=True):
    """Ends in a `ModelInfo`. A process loads one model."""

    path: str
    engine: EngineName
    options: LoadOptions = LoadOptions()
    split: Split | None = None


class ChatCache(msgspec.Struct, frozen=True):
    """Where a chat's cache is kept on disk. The engine never makes the folder, so once the app
    has removed it, nothing more is written."""

    folder: str
    budget: int  # bytes, for this folder and those beside it together


class RawPrompt(msgspec.Struct, frozen=True):
    """Text to go on from, with no template. Control tokens in it count as such."""

    start: str | list[int]
    suffix: str = ""  # for a model that fills in the middle


class Generate(msgspec.Struct, frozen=True, tag=True):
    """Ends in a `Completion`, also when cancelled."""

    messages: tuple[Message, ...]
    sampling: Sampling
    seed: int
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    think: bool | None = None
    template: TemplateName | None = None
    priority: Priority = Priority.WINDOW
    with_pieces: bool = False
    with_odds: bool = False  # costs a pass over the vocabulary for each token
    # How the reply begins: tokens that this model drew before, or text. It is streamed again first.
    start: list[int] | Message | None = None
    cache: ChatCache | None = None
    # Only read the prompt, whose last message is still being typed. Any other request ends it.
    reads_ahead: bool = False
    speculates: bool = True
    # Timings must not shape the steps, because another shape can round differently.
    repeatable: bool = False
    raw: RawPrompt | None = None  # in place of the messages
    drops_messages: bool = True  # else a chat that outgrows the context is refused
    repeats_start: bool = True
    schema: str | None = None  # a JSON Schema that the answer must fit
    tools: tuple[Tool, ...] = ()
    must_call: tuple[str, ...] = ()  # the reply is a call of one of these
    one_call: bool = False
    logprobs: int | None = None  # how many alternatives to give with each token of the answer


class Count(msgspec.Struct, frozen=True, tag=True):
    """Ends in the length of a request's prompt, whether or not that fits."""

    request: Generate


class Measure(msgspec.Struct, frozen=True, tag=True):
    """Ends in how much of the context a text or a picture takes."""

    part: TextPart | ImagePart


class LoadEmbedder(msgspec.Struct, frozen=True, tag=True):
    path: str
    on_gpu: bool


class Embed(msgspec.Struct, frozen=True, tag=True):
    """Ends in `Vectors`."""

    texts: list[str]
    truncates: bool  # else a text that is too long is refused


class SaveCaches(msgspec.Struct, frozen=True, tag=True):
    """Ends once every chat's cache is on disk."""


class Convert(msgspec.Struct, frozen=True, tag=True):
    """Write a safetensors folder as a GGUF file."""

    source: str
    target: str
    quantisation: str


class Probe(msgspec.Struct, frozen=True, tag=True):
    """Ends in an `EngineReport`."""

    engine: EngineName
    architecture: str | None = None
    with_gpus: bool = True


class Rates(msgspec.Struct, frozen=True, tag=True):
    """Seconds that a step takes on one device."""

    byte_s: dict[str, float]  # for each byte of weights, by number format
    layer_s: float  # for each layer, whatever its size
    attention_s: float  # for each multiplication in attention


class Calibrate(msgspec.Struct, frozen=True, tag=True):
    """Ends in `Rates` for these number formats."""

    engine: EngineName
    formats: tuple[str, ...]
    on_gpu: bool
    earlier: Rates | None = None  # added to, so that nothing is timed twice


class Cancel(msgspec.Struct, frozen=True, tag=True):
    """Stop the request that was sent under the same id."""


Request = (
    Load
    | ServeShard
    | Generate
    | Count
    | Measure
    | LoadEmbedder
    | Embed
    | SaveCaches
    | Convert
    | Probe
    | Calibrate
    | Cancel
)
