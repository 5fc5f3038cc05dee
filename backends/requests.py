"""What the app asks of an engine process."""

from enum import IntEnum
from typing import Literal

import msgspec

from backends.messages import Message
from backends.sampling import Sampling

EngineName = Literal["llama.cpp", "mlx", "dummy"]
DeviceChoice = Literal["auto", "cpu", "cuda", "metal", "vulkan"]
TemplateName = Literal["chatml", "llama3", "gemma", "mistral", "plain"]


class Priority(IntEnum):
    WINDOW = 0
    API = 1
    IDLE = 2


class Load(msgspec.Struct, frozen=True, tag=True):
    """Ends in a `ModelInfo`. A process loads one model."""

    path: str
    engine: EngineName
    device: DeviceChoice = "auto"
    context: int | None = None
    threads: int | None = None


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


class Convert(msgspec.Struct, frozen=True, tag=True):
    """Write a safetensors folder as a GGUF file."""

    source: str
    target: str
    quantisation: str


class Probe(msgspec.Struct, frozen=True, tag=True):
    """Ends in an `EngineReport`."""

    engine: EngineName


class Cancel(msgspec.Struct, frozen=True, tag=True):
    """Stop the request that was sent under the same id."""


Request = Load | Generate | Convert | Probe | Cancel
