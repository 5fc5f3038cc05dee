"""The load plan: how much context, and how many layers on the GPU, for the memory that is free."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from backends.events import Device
from backends.failure import HomespunError
from backends.hardware import Memory
from backends.metadata import Layer, ModelFacts
from backends.units import size_text

SLOTS = 3  # one for each priority
BATCH = 512
CPU_BATCH = 128  # larger ones read no faster there, and their operations outlast Stop
LARGEST_AUTOMATIC_CONTEXT = 32768  # beyond this, reading a chat takes minutes on most computers
COMFORTABLE_CONTEXT = 8192  # worth keeping even if some layers then leave the GPU
SMALLEST_AUTOMATIC_CONTEXT = 2048
_GPU_RESERVE = 600 << 20  # for the driver's own allocations and the desktop
_PROCESS_BYTES = 200 << 20
_LARGEST_CHECKPOINT_BUDGET = 2 << 30


@dataclass(frozen=True)
class Plan:
    context: int
    slots: int
    gpu_layers: int  # counted from the end; the output layer is one more than the model's layers
    checkpoint_bytes: int
    warnings: tuple[str, ...] = ()


def cache_bytes(layers: Sequence[Layer], context: int, slots: int, batch: int = BATCH) -> int:
    """The attention cache and recurrent state, as llama.cpp lays them out."""

    def cells(layer: Layer) -> int:
        held = min(context, layer.window * slots + batch) if layer.window else context
        return -(-held // 256) * 256

    return sum(layer.token_bytes * cells(layer) + layer.state_bytes * slots for layer in layers)


def working_bytes(facts: ModelFacts, context: int) -> int:
    """One batch's activations and attention mask, and the logits. A deliberate overestimate."""
    return 4 * (BATCH * (16 * facts.width + 2 * context) + 2 * SLOTS * facts.vocabulary_size)


def plan_load(
    facts: ModelFacts, memory: Memory, gpus: Sequence[Device], context: int | None = None
) -> Plan:
    """Choose the best plan that fits, or refuse with the numbers before anything is allocated."""
    planner = _Planner(facts, gpus)
    contexts = [context] if context else list(_automatic_contexts(facts))
    warnings = []
    if context and context > facts.trained_context:
        warnings.append(
            f"This model was trained on {facts.trained_context:,} tokens of context; "
            "replies may degrade beyond that."
        )

    options = [(size, SLOTS) for size in contexts] + [(contexts[-1], 1)]
    for size, slots in options:
        if planner.system_bytes(size, slots) > memory.available:
            continue
        if size == contexts[-1] or size <= COMFORTABLE_CONTEXT:
            break
        # A larger context is not worth a slower model, nor most of the computer's memory.
        modest = cache_bytes(facts.layers, size, slots) <= memory.total // 6
        if planner.all_on_gpu(size, slots) if gpus else modest:
            break
    else:
        needed = planner.system_bytes(size, slots)
        if needed > memory.total:
            raise _too_large(planner, memory, size)
        warnings.append(
            f"This model needs about {size_text(needed)} of memory and "
            f"{size_text(memory.available)} is free, so it may be slow. Closing other programs "
            "will help."
        )
    spare = max(0, memory.available - planner.system_bytes(size, slots))
    checkpoints = min(_LARGEST_CHECKPOINT_BUDGET, spare // 4)
    return Plan(size, slots, planner.gpu_layers(size, slots), checkpoints, tuple(warnings))


def _automatic_contexts(facts: ModelFacts) -> Iterator[int]:
    size = min(facts.trained_context, LARGEST_AUTOMATIC_CONTEXT)
    yield size
    while size > SMALLEST_AUTOMATIC_CONTEXT:
        size = max(size // 2, SMALLEST_AUTOMATIC_CONTEXT)
        yield size


@dataclass(frozen=True)
class _Planner:
    facts: ModelFacts
    gpus: Sequence[Device]

    def _costs(self, context: int, slots: int) -> list[int]:
        """Bytes for each layer, in the order in which llama.cpp moves them to the GPU."""
        batch = BATCH if self.gpus else CPU_BATCH
        return [self.facts.other_bytes] + [
            layer.weight_bytes + cache_bytes([layer], context, slots, batch)
            for layer in reversed(self.facts.layers)
        ]

    def gpu_layers(self, context: int, slots: int) -> int:
        overhead = _GPU_RESERVE + working_bytes(self.facts, context)
        room = sum(max(0, gpu.free - overhead) for gpu in self.gpus)
        count = 0
        for cost in self._costs(context, slots):
            room -= cost
            if room < 0 or not self.gpus:
                break
            count += 1
        return count

    def all_on_gpu(self, context: int, slots: int) -> bool:
        return self.gpu_layers(context, slots) > len(self.facts.layers)

    def system_bytes(self, context: int, slots: int) -> int:
        shared = any(gpu.shared for gpu in self.gpus)
        elsewhere = 0 if shared else self.gpu_layers(context, slots)
        held = sum(self._costs(context, slots)[elsewhere:])
        return held + working_bytes(self.facts, context) + _PROCESS_BYTES


def _too_large(planner: _Planner, memory: Memory, context: int) -> HomespunError:
    facts = planner.facts
    smaller = context // 2
    while smaller >= 512 and planner.system_bytes(smaller, 1) > memory.available:
        smaller //= 2
    return HomespunError(
        "memory",
        f"This model needs about {size_text(planner.system_bytes(context, 1))} of memory "
        f"({size_text(facts.weight_bytes)} of weights, and "
        f"{size_text(cache_bytes(facts.layers, context, 1))} for a context of {context:,} tokens), "
        f"but this computer has {size_text(memory.total)}.",
        f"Use a context of {smaller:,} tokens or fewer."
        if smaller >= 512
        else "Choose a smaller model, or a smaller quantisation of this one.",
    )
