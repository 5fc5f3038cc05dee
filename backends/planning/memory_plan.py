"""A load plan, and the arithmetic of the memory that its parts take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from backends.formats.model_config import Layer, ModelConfig
from backends.protocol.options import CacheType, LoadOptions
from backends.protocol.results import Device

SLOTS = 4
LONGEST_DRAFT = 15
BATCH = 512
CPU_BATCH = 128  # larger ones gain under a tenth there, and delay Stop
LARGEST_AUTOMATIC_CONTEXT = 32768  # beyond this, prefill takes minutes on most computers
COMFORTABLE_CONTEXT = 8192  # worth keeping even if some layers then leave the GPU
SMALLEST_AUTOMATIC_CONTEXT = 2048
PROCESS_BYTES = 60_000_000  # Python and the engine's libraries, as measured on Linux
_TOKENIZER_BYTES_PER_TOKEN = 450  # the tokenizer's tables, for each token of the vocabulary
_USUAL_HEAD_DIM = 64
GPU_RESERVE = 600 << 20  # for the driver's own allocations and the desktop
SYSTEM_RESERVE = 200 << 20
_LARGEST_CHECKPOINT_BUDGET = 2 << 30
# Quantised caches keep a 16-bit scale with every 32 values.
_CACHE_SCALES: dict[CacheType | None, float] = {None: 1, "f16": 1, "q8_0": 34 / 64, "q4_0": 18 / 64}

Fit = Literal["fits", "tight", "too_large"]


@dataclass(frozen=True)
class MemoryUsage:
    weights: int
    cache: int
    working: int
    on_gpu: int  # of the three together

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.working


@dataclass(frozen=True)
class Plan:
    context: int
    slots: int
    gpu_layers: int  # counted from the end; the output layer is one more than the model's layers
    experts_on_cpu: int  # of this many layers, from the first
    usage: MemoryUsage
    system_bytes: int
    batch: int = BATCH
    cache_type: CacheType | None = None
    fit: Fit = "fits"  # tight: more than is free now, but no more than the computer has
    checkpoint_bytes: int = 0
    warnings: tuple[str, ...] = ()
    gpu_split: tuple[int, ...] = ()  # `gpu_layers`, for each GPU that it was planned for
    layer_bytes: int = 0  # the weights and cache of those layers
    scratch: int = 0  # a batch's working memory, on each device
    projector_on_gpu: bool = False
    # Both are part of the working memory, and 0 where the model goes without.
    head_bytes: int = 0  # the MTP head
    rollback_bytes: int = 0  # snapshots of recurrent state, which undo a short draft

    def is_all_on_gpu(self, config: ModelConfig) -> bool:
        return self.gpu_layers > len(config.layers) and not self.experts_on_cpu


def cache_bytes(
    layers: Sequence[Layer],
    context: int,
    slots: int,
    batch: int = BATCH,
    cache_type: CacheType | None = None,
    is_mlx: bool = False,
) -> int:
    """The KV cache and recurrent state, as the engine lays them out."""

    def scale(layer: Layer) -> float:
        usual = _CACHE_SCALES[cache_type]
        if is_mlx and usual < 1:  # which keeps a bias too, and never quantises a window
            return 1 if layer.window else usual + 2 / 64
        return usual

    def cells(layer: Layer) -> int:
        held = min(context, layer.window * slots + batch) if layer.window else context
        return -(-held // 256) * 256

    attention = sum(layer.token_bytes * cells(layer) * scale(layer) for layer in layers)
    return round(attention) + slots * sum(n.state_bytes for n in layers)


def scratch_bytes(
    config: ModelConfig, context: int, slots: int, batch: int, options: LoadOptions
) -> int:
    """A batch's activations and attention mask, and a row of logits for each slot."""
    scratch = batch * (56 * config.width + 6 * context) + 8 * slots * config.vocabulary_size
    if options.flash_attention is False:  # every head's scores are then written out
        scratch += 4 * batch * context * (config.width // _USUAL_HEAD_DIM)
    return scratch


def tokenizer_bytes(config: ModelConfig) -> int:
    return _TOKENIZER_BYTES_PER_TOKEN * config.vocabulary_size


def checkpoint_budget(spare: int) -> int:
    return min(_LARGEST_CHECKPOINT_BUDGET, max(0, spare) // 4)


def automatic_contexts(config: ModelConfig) -> Iterator[int]:
    size = min(config.trained_context, LARGEST_AUTOMATIC_CONTEXT)
    yield size
    while size > SMALLEST_AUTOMATIC_CONTEXT:
        size = max(size // 2, SMALLEST_AUTOMATIC_CONTEXT)
        yield size


def choose_gpus(available: Sequence[Device], wanted: str) -> list[Device]:
    """GPUs of one back end, since two back ends may list one card; discrete ones if any."""
    preferred = ["cuda", "metal", "vulkan", *(gpu.kind for gpu in available)]
    for kind in preferred if wanted == "auto" else [wanted]:
        if matching := [gpu for gpu in available if gpu.kind == kind]:
            return [gpu for gpu in matching if not gpu.shared] or matching[:1]
    return []
