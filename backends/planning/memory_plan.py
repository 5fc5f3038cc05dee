"""The memory plan: context size, KV cache type and GPU offload, for the memory that is free."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from backends.common.units import size_text
from backends.formats.model_config import Layer, ModelConfig
from backends.hardware.system import Memory
from backends.protocol.failure import HomespunError
from backends.protocol.options import CacheType, LoadOptions
from backends.protocol.results import Device

SLOTS = 4
LONGEST_DRAFT = 15
BATCH = 512
CPU_BATCH = 128  # larger ones prefill no faster there, and delay Stop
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
    experts_on_cpu: bool
    usage: MemoryUsage
    system_bytes: int
    batch: int = BATCH
    cache_type: CacheType | None = None
    fit: Fit = "fits"  # tight: more than is free now, but no more than the computer has
    checkpoint_bytes: int = 0
    warnings: tuple[str, ...] = ()


def cache_bytes(
    layers: Sequence[Layer],
    context: int,
    slots: int,
    batch: int = BATCH,
    cache_type: CacheType | None = None,
) -> int:
    """The KV cache and recurrent state, as llama.cpp lays them out."""

    def cells(layer: Layer) -> int:
        held = min(context, layer.window * slots + batch) if layer.window else context
        return -(-held // 256) * 256

    attention = sum(layer.token_bytes * cells(layer) for layer in layers)
    return round(attention * _CACHE_SCALES[cache_type]) + slots * sum(n.state_bytes for n in layers)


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


def best_plan(
    config: ModelConfig,
    memory: Memory,
    gpus: Sequence[Device],
    options: LoadOptions,
    process_bytes: int = PROCESS_BYTES,
) -> Plan:
    """The best plan that fits, else the smallest."""
    plan = _largest_plan(_Planner(config, gpus, options, process_bytes), memory)
    cramped = plan.context < min(COMFORTABLE_CONTEXT, config.trained_context)
    if cramped and not (options.context or options.cache_type or options.flash_attention is False):
        # An 8-bit KV cache loses almost no quality, and far less than half of the context does.
        quantised_kv = LoadOptions(cache_type="q8_0").over(options)
        other = _largest_plan(_Planner(config, gpus, quantised_kv, process_bytes), memory)
        if other.context > plan.context:
            return other
    return plan


def _largest_plan(planner: "_Planner", memory: Memory) -> Plan:
    config, gpus, options = planner.config, planner.gpus, planner.options
    contexts = [options.context] if options.context else list(automatic_contexts(config))
    free = memory.available - SYSTEM_RESERVE
    for size, slots in [*((size, SLOTS) for size in contexts), (contexts[-1], 1)]:
        plan = planner.plan(size, slots)
        # A larger context is not worth a slower model, nor most of the computer's memory.
        whole = plan.gpu_layers > len(config.layers) and not plan.experts_on_cpu
        cheap = whole if gpus else plan.usage.cache <= memory.total // 6
        if plan.system_bytes <= free and (cheap or size <= max(COMFORTABLE_CONTEXT, contexts[-1])):
            return replace(plan, checkpoint_bytes=checkpoint_budget(free - plan.system_bytes))
    return replace(plan, fit="tight" if plan.system_bytes <= memory.total else "too_large")


def plan_load(
    config: ModelConfig, memory: Memory, gpus: Sequence[Device], options: LoadOptions
) -> Plan:
    """`best_plan` with its warnings, or a refusal with the numbers before anything is allocated."""
    plan = best_plan(config, memory, gpus, options)
    if plan.fit == "too_large":
        raise _too_large(_Planner(config, gpus, options), plan, memory)
    warnings = []
    if plan.context > config.trained_context:
        warnings.append(
            f"This model was trained on {config.trained_context:,} tokens of context; "
            "replies may degrade beyond that."
        )
    if plan.fit == "tight":
        warnings.append(
            f"This model needs about {size_text(plan.system_bytes)} of memory and "
            f"{size_text(max(0, memory.available - SYSTEM_RESERVE))} can be spared, so it may be "
            "slow. Closing other programs will help."
        )
    return replace(plan, warnings=tuple(warnings))


def automatic_contexts(config: ModelConfig) -> Iterator[int]:
    size = min(config.trained_context, LARGEST_AUTOMATIC_CONTEXT)
    yield size
    while size > SMALLEST_AUTOMATIC_CONTEXT:
        size = max(size // 2, SMALLEST_AUTOMATIC_CONTEXT)
        yield size


@dataclass(frozen=True)
class _Planner:
    config: ModelConfig
    gpus: Sequence[Device]
    options: LoadOptions
    process_bytes: int = PROCESS_BYTES

    def plan(self, context: int, slots: int) -> Plan:
        wanted = self.options.experts_on_cpu
        has_experts = bool(self.gpus) and any(layer.expert_bytes for layer in self.config.layers)
        plan = self._placed(context, slots, experts_on_cpu=has_experts and bool(wanted))
        # Few experts are active for each token, so they cost least to leave on the CPU.
        split = plan.gpu_layers <= len(self.config.layers) and self.options.gpu_layers is None
        if has_experts and wanted is None and split and not self._shared:
            return self._placed(context, slots, experts_on_cpu=True)
        return plan

    @property
    def _shared(self) -> bool:
        return any(gpu.shared for gpu in self.gpus)

    def _placed(self, context: int, slots: int, experts_on_cpu: bool) -> Plan:
        config, batch = self.config, self.options.batch or (BATCH if self.gpus else CPU_BATCH)
        caches = [
            cache_bytes([layer], context, slots, batch, self.options.cache_type)
            for layer in config.layers
        ]
        scratch = scratch_bytes(config, context, slots, batch, self.options)
        # In the order in which llama.cpp moves them: the output layer, then from the last.
        costs = [config.other_bytes - config.lookup_bytes] + [
            layer.weight_bytes - layer.expert_bytes * experts_on_cpu + cache
            for layer, cache in zip(config.layers[::-1], caches[::-1], strict=True)
        ]
        count = self._gpu_layers(costs, scratch)
        on_gpu = sum(costs[:count]) + scratch if count else 0
        working = scratch + self.process_bytes + tokenizer_bytes(config)
        usage = MemoryUsage(config.weight_bytes, sum(caches), working, on_gpu)
        system = usage.total - (0 if self._shared else on_gpu)
        return Plan(
            context, slots, count, experts_on_cpu, usage, system, batch, self.options.cache_type
        )

    def _gpu_layers(self, costs: list[int], scratch: int) -> int:
        if not self.gpus:
            return 0
        if (wanted := self.options.gpu_layers) is not None:
            return min(wanted + 1, len(costs)) if wanted else 0
        room = sum(max(0, gpu.free - GPU_RESERVE - scratch) for gpu in self.gpus)
        for count, cost in enumerate(costs):
            if (room := room - cost) < 0:
                return count
        return len(costs)


def _too_large(planner: _Planner, plan: Plan, memory: Memory) -> HomespunError:
    smaller = plan.context // 2
    while smaller >= 512 and planner.plan(smaller, 1).system_bytes > memory.available:
        smaller //= 2
    return HomespunError(
        "memory",
        f"This model needs about {size_text(plan.system_bytes)} of memory "
        f"({size_text(plan.usage.weights)} of weights, and {size_text(plan.usage.cache)} for a "
        f"context of {plan.context:,} tokens), but this computer has {size_text(memory.total)}.",
        f"Use a context of {smaller:,} tokens or fewer."
        if smaller >= 512
        else "Choose a smaller model or quantisation, or pair another computer to split it with.",
    )


def choose_gpus(available: Sequence[Device], wanted: str) -> list[Device]:
    """GPUs of one back end, since two back ends may list one card; discrete ones if any."""
    preferred = ["cuda", "metal", "vulkan", *(gpu.kind for gpu in available)]
    for kind in preferred if wanted == "auto" else [wanted]:
        if matching := [gpu for gpu in available if gpu.kind == kind]:
            return [gpu for gpu in matching if not gpu.shared] or matching[:1]
    return []
