"""What the app asks of an engine process."""

from enum import IntEnum
from typing import Literal

import msgspec

from backends.messages import Message
from backends.sampling import Sampling

EngineName = Literal["llama.cpp", "mlx", "dummy"]
DeviceChoice = Literal["auto", "cpu", "cuda", "metal", "vulkan"]
CacheType = Literal["f16", "q8_0", "q4_0"]
TemplateName = Literal["chatml", "llama3", "gemma", "mistral", "plain"]

MAX_CONTEXT = 1 << 24
MAX_THREADS = 512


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

    def over(self, base: "LoadOptions") -> "LoadOptions":
        """`base`, with whatever is set here in its place."""
        return msgspec.structs.replace(base, **msgspec.to_builtins(self))


class Load(msgspec.Struct, frozen=True, tag=True):
    """Ends in a `ModelInfo`. A process loads one model."""

    path: str
    engine: EngineName
    options: LoadOptions = LoadOptions()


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


Request = Load | Generate | Convert | Probe | Calibrate | Cancel
