"""What each of the engine's slots holds, which one a request gets, and their checkpoints."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from backends.engines.base import Checkpoint, Engine
from backends.protocol.requests import ChatCache, Priority

MAX_CHECKPOINTS_PER_SLOT = 12
_LONG = 512  # tokens. Anything shorter is prefilled again in no time.
REPLY_HEADER = 16  # tokens at a prompt's end, which the next turn may render otherwise


@dataclass(eq=False)
class Slot:
    index: int
    tokens: list[int] = field(default_factory=list)
    prompt_length: int = 0
    checkpoints: list[Checkpoint] = field(default_factory=list)
    priority: Priority = Priority.IDLE
    last_used: int = 0
    busy: bool = False
    cache: ChatCache | None = None  # whose chat it holds, if that is kept on disk
    saved: int = 0  # how many of its tokens are on disk
    boundaries: tuple[int, ...] = ()  # the checkpoints that the next prompt is likeliest to need
    swaps: bool = False  # it holds a program's conversation, which may wait in swap space
    export_at: int = 0  # the length of a shared prefix, which is saved when prefill gets there


class Swap(Protocol):
    def has_room_for(self, slot: Slot) -> bool: ...

    def add(self, slot: Slot, kept: int) -> bool: ...


def long_length(engine: Engine) -> int:
    return min(_LONG, engine.plan.context // 4)


def common_prefix_length(first: Sequence[object], second: Sequence[object]) -> int:
    length = min(len(first), len(second))
    if first[:length] == second[:length]:  # the usual case, and far quicker
        return length
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, length)


class Slots:
    """All slots share one context's worth of cache."""

    def __init__(self, engine: Engine, swap: Swap | None = None) -> None:
        self._engine, self._swap = engine, swap
        self._slots = [Slot(index) for index in range(engine.plan.slots)]
        self._clock = itertools.count(1)

    def __iter__(self) -> Iterator[Slot]:
        return iter(self._slots)

    def _keep_rank(self, slot: Slot) -> tuple[bool, int, bool, int]:
        """Lowest for the slot to evict first: empty, then low priority, then a program's side
        request, then least recently used."""
        is_main = slot.priority == Priority.API and len(slot.tokens) >= long_length(self._engine)
        return bool(slot.tokens), -slot.priority, is_main, slot.last_used

    def claim(
        self,
        tokens: Sequence[int],
        priority: Priority,
        prompt_length: int,
        cache: ChatCache | None,
        in_swap: int = 0,
    ) -> Slot:
        """Take a free slot, rewound to what it shares with `tokens`, less the one left to feed.

        `in_swap` is how many of them swap space has. No slot is taken for the sake of fewer.
        """
        free = {
            slot: common_prefix_length(slot.tokens, tokens) for slot in self._slots if not slot.busy
        }
        suited = [
            slot
            for slot, shared in free.items()
            if (cache and slot.cache == cache)
            or (shared >= in_swap and priority <= slot.priority and self._suits(slot, shared))
        ]
        slot = max(suited, key=free.__getitem__) if suited else min(free, key=self._keep_rank)
        kept = min(free[slot], len(tokens) - 1)
        if self._swap and kept < slot.prompt_length - REPLY_HEADER:
            self._swap.add(slot, kept)
        self.rewind(slot, kept)
        slot.busy, slot.priority, slot.prompt_length = True, priority, prompt_length
        slot.cache, slot.saved = cache, slot.saved * (slot.cache == cache)
        slot.swaps, slot.export_at = False, 0
        return slot

    def _suits(self, slot: Slot, shared: int) -> bool:
        # Sharing half of a slot's last prompt means the same chat. The reply does not count,
        # because templates drop its reasoning.
        if shared and 2 * shared >= slot.prompt_length:
            return True
        is_long = shared >= long_length(self._engine)
        return bool(is_long and self._swap and self._swap.has_room_for(slot))

    def has_spare(self, length: int) -> bool:
        """Whether idle work of this length would leave the latest chat's cache as it is."""
        chats = [slot for slot in self._slots if slot.tokens and slot.priority < Priority.IDLE]
        if not chats:
            return True
        latest = max(chats, key=self._keep_rank)
        return len(self._slots) > 1 and len(latest.tokens) + length <= self._engine.plan.context

    def only_window_slot_is_free(self) -> bool:
        """Whether the API has every other slot, and taking this would evict the window's chat."""
        others = [slot for slot in self._slots if not slot.busy or slot.priority != Priority.API]
        if len(others) != 1 or len(self._slots) == 1:
            return False
        return bool(others[0].tokens) and others[0].priority == Priority.WINDOW

    def release(self, slot: Slot) -> None:
        slot.busy, slot.last_used = False, next(self._clock)

    def rewind(self, slot: Slot, length: int, newest: Checkpoint | None = None) -> None:
        """`newest` is a checkpoint that the slot does not keep."""
        usable = [saved for saved in slot.checkpoints if saved.length <= length]
        if not newest or newest.length > length:
            newest = usable[-1] if usable else None
        kept = self._engine.rewind(slot.index, length, newest)
        del slot.tokens[kept:]
        self._engine.positions.trim(slot.index, kept)
        slot.saved = min(slot.saved, kept)
        slot.checkpoints = [saved for saved in usable if saved.length <= kept]

    def shrink_idle(self, allowed: int) -> None:
        """Evict idle slots, by `_keep_rank`, until they hold at most `allowed` tokens."""
        idle = [slot for slot in self._slots if slot.tokens and not slot.busy]
        if (excess := sum(len(slot.tokens) for slot in idle) - allowed) <= 0:
            return
        for slot in sorted(idle, key=self._keep_rank):
            length = len(slot.tokens)
            # A conversation that cannot be swapped out gives up only its end, in a few large steps.
            is_cut = slot.swaps and not (self._swap and self._swap.add(slot, 0))
            self.rewind(slot, max(0, length - excess - long_length(self._engine) // 2) * is_cut)
            if (excess := excess - length + len(slot.tokens)) <= 0:
                return

    def clear(self) -> None:
        for slot in self._slots:
            if slot.tokens:
                self.rewind(slot, 0)

    def checkpoint(self, slot: Slot) -> None:
        if slot.checkpoints and slot.checkpoints[-1].length == len(slot.tokens):
            return
        slot.checkpoints.append(self._engine.checkpoint(slot.index))
        if len(slot.checkpoints) > MAX_CHECKPOINTS_PER_SLOT:
            _drop_one(slot)
        # The newest always stays: without it every turn would prefill the whole chat again.
        others = sorted((other for other in self._slots if other is not slot), key=self._keep_rank)
        for holder, keep in [*((other, 0) for other in others), (slot, 1)]:
            while len(holder.checkpoints) > keep and self._over_budget():
                _drop_one(holder)

    def _over_budget(self) -> bool:
        held = sum(saved.size for slot in self._slots for saved in slot.checkpoints)
        return held > self._engine.plan.checkpoint_bytes


def _drop_one(slot: Slot) -> None:
    """Thin checkpoints out, so that an edit's prefill grows with its distance from the end."""
    lengths = [0, *(saved.length for saved in slot.checkpoints)]

    def loss(index: int) -> tuple[bool, float]:
        before, at, after = lengths[index : index + 3]
        return at in slot.boundaries, (after - before) / (1 + len(slot.tokens) - at)

    del slot.checkpoints[min(range(len(lengths) - 2), key=loss, default=0)]
