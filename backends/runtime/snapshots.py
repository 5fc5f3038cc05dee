"""A copy of a slot's KV cache outside the engine, for swap space or for a file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from backends.engines.base import Buffer, Engine
from backends.planning.memory_plan import cache_bytes
from backends.runtime.slots import Slot, Slots, common_prefix_length

_COPIES_FOR_A_PREFILL = 32  # a token is copied at least this many times as fast as it is prefilled
_MOST_CHECKPOINTS = 3


@dataclass(frozen=True, eq=False)
class Snapshot:
    tokens: list[int]
    parts: list[tuple[int, Buffer]]  # the whole cache and then checkpoints, each with its length
    prompt_length: int = 0

    @property
    def lengths(self) -> list[int]:
        return [length for length, _ in self.parts]

    @property
    def size(self) -> int:
        return sum(len(data) for _, data in self.parts)


def export(engine: Engine, slot: Slot, is_prefix: bool = False) -> Snapshot:
    """A prefix needs no checkpoint at its end, because one is taken when it is restored."""
    ends = set(slot.boundaries) - ({len(slot.tokens)} if is_prefix else set())
    kept = [each for each in slot.checkpoints if each.length in ends][-_MOST_CHECKPOINTS:]
    lengths = [len(slot.tokens), *(each.length for each in kept)]
    parts = zip(lengths, engine.export(slot.index, kept), strict=True)
    return Snapshot(list(slot.tokens), list(parts), slot.prompt_length)


def restore(engine: Engine, slots: Slots, slot: Slot, snapshot: Snapshot, room: int) -> bool:
    """Replaces what a claimed slot holds. `room` is the context that running replies leave."""
    slots.rewind(slot, 0)
    slots.shrink_idle(room - len(snapshot.tokens))
    if (checkpoints := engine.restore(slot.index, snapshot.parts)) is None:
        return False
    slot.tokens, slot.checkpoints = list(snapshot.tokens), checkpoints
    engine.positions.add(slot.index, 0, snapshot.tokens)
    slot.boundaries = tuple(each.length for each in checkpoints)
    return True


def size_of(engine: Engine, length: int) -> int:
    """At least this much. A cache is laid out in blocks of 256 tokens, and a snapshot is not."""
    return cache_bytes(engine.config.layers, length // 256 * 256, 1, 0, engine.plan.cache_type)


def shared_length(held: Sequence[int], tokens: Sequence[int]) -> int:
    """A prompt's last token is always fed."""
    return min(common_prefix_length(held, tokens), len(tokens) - 1)


def usable_length(engine: Engine, shared: int, lengths: Iterable[int]) -> int:
    """How much of a shared prefix is spared by a cache that can go back to each of `lengths`."""
    if not engine.needs_checkpoints:
        return shared
    return max((length for length in lengths if length <= shared), default=0)


def is_worth_copying(spared: int, length: int) -> bool:
    return spared > 0 and spared * _COPIES_FOR_A_PREFILL >= length
