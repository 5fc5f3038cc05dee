"""A model that is on this computer and ready to load, and which engine takes it."""

from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from backends.hardware.gpus import is_apple_silicon
from backends.protocol.options import EngineName, LoadOptions, ModelKind

EngineChoice = Literal["auto", "llama.cpp", "mlx"]


class ModelChoice(msgspec.Struct, frozen=True):
    """A model as a person asked for it, which may not be on this computer yet."""

    text: str
    engine: EngineChoice = "auto"


class Starter(NamedTuple):
    """A search or speech model that is offered."""

    name: str
    title: str
    size: int  # of the download


OURS = "Homespun"


class ModelDefaults(msgspec.Struct, frozen=True, omit_defaults=True):
    """What another app keeps with a model. The person's own settings go over these."""

    system_prompt: str = ""
    sampling: tuple[tuple[str, float], ...] = ()
    stop: tuple[str, ...] = ()
    max_tokens: int | None = None
    load: LoadOptions = LoadOptions()


class Model(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    path: str  # the file or folder that the engine loads
    engine: EngineName
    size: int = 0
    repository: str | None = None
    revision: str | None = None
    quantisation: str | None = None
    converted_from: str | None = None  # the repository, or a fingerprint of the local folder
    source: str = OURS  # whose folder it lies in
    problem: str | None = None  # why it will not load, if a glance shows that
    kind: ModelKind = "chat"
    projector: str | None = None  # if another app names one
    defaults: ModelDefaults = ModelDefaults()

    @property
    def identity(self) -> tuple[str, ModelDefaults]:
        """Ollama's models share a file of weights when they differ only in their defaults."""
        return self.path, self.defaults

    @property
    def choice(self) -> ModelChoice:
        return ModelChoice(self.name)

    @property
    def title(self) -> str:
        return title_of(self.name)


def title_of(name: str) -> str:
    """`unsloth/Qwen3.5-4B-GGUF:Q4_K_M` as `Qwen3.5-4B`."""
    if name.startswith("ollama/"):  # its tag tells the sizes of one family apart
        return name.rpartition("/")[2].removesuffix(":latest")
    last = Path(name.replace("\\", "/")).name.partition(":")[0]
    return last.removesuffix(".gguf").removesuffix("-GGUF").removesuffix("-gguf") or name


def default_engine() -> EngineName:
    return "mlx" if is_apple_silicon() else "llama.cpp"
