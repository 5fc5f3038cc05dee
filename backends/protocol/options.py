"""How a model is loaded: its engine, its settings, and its split across computers."""

from typing import Literal

import msgspec

EngineName = str  # "llama.cpp", "mlx", or one from `common.plugins`
ModelKind = Literal["chat", "embedding", "reranking", "speech"]
DeviceChoice = Literal["auto", "cpu", "cuda", "metal", "vulkan"]
CacheType = Literal["f16", "q8_0", "q4_0"]
TemplateName = Literal["chatml", "llama3", "gemma", "mistral", "plain"]
SplitMode = Literal["pipeline", "tensor"]

MAX_CONTEXT = 1 << 24
MAX_THREADS = 512
SMALLEST_BATCH, LARGEST_BATCH = 128, 4096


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
    port: int = 0  # on loopback; the app tunnels it to that computer's engine

    @property
    def layers(self) -> int:
        return sum(self.gpu_layers) + self.cpu_layers


class Split(msgspec.Struct, frozen=True):
    shares: tuple[Share, ...]  # the coordinator's first
    mode: SplitMode
    context: int
    slots: int
    batch: int
    cache_type: CacheType | None
    checkpoint_bytes: int
    widens: bool  # whether MLX works in float32, which its ranks must agree on
    ring: tuple[int, int] = (0, 0)  # the app's ports for MLX's previous rank, and for its next
