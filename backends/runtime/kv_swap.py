"""Swap space: a program's conversation waits in main memory while another request has its cells.

Such conversations never go to disk, so without this a side request could cost an agent its whole
prefill.
"""

import logging

from backends.engines.base import Engine
from backends.hardware import system
from backends.runtime import snapshots
from backends.runtime.slots import Slot, long_length
from backends.runtime.snapshots import Snapshot

_MOST_HELD = 8
_MOST_CONTEXTS = 2  # worth of tokens
_SHARE_OF_FREE_MEMORY = 1 / 4
_logger = logging.getLogger(__name__)


class SwapSpace:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._held: list[Snapshot] = []  # the oldest first

    def has_room_for(self, slot: Slot) -> bool:
        engine, length = self._engine, len(slot.tokens)
        is_wanted = slot.swaps and engine.persists_caches and length >= long_length(engine)
        return is_wanted and snapshots.size_of(engine, length) <= self._budget()

    def add(self, slot: Slot, kept: int) -> bool:
        """Takes a copy of a slot that is about to be cut to `kept` tokens, if that is worth it."""
        length = len(slot.tokens)
        if not (snapshots.is_worth_copying(length - kept, length) and self.has_room_for(slot)):
            return False
        self._make_room(length)
        try:
            self._held.append(snapshots.export(self._engine, slot))
        except Exception:  # MLX cannot write every kind of cache
            _logger.exception("Swapping a KV cache out failed.")
            return False
        return True

    def best_for(self, tokens: list[int], room: int) -> tuple[Snapshot | None, int]:
        """With how many of `tokens` it would spare."""
        best: tuple[Snapshot | None, int] = None, 0
        for each in self._held:
            shared = snapshots.shared_length(each.tokens, tokens)
            spared = snapshots.usable_length(self._engine, shared, each.lengths)
            is_useful = snapshots.is_worth_copying(spared, len(each.tokens))
            if is_useful and len(each.tokens) <= room and spared >= best[1]:
                best = each, spared
        return best

    def discard(self, snapshot: Snapshot) -> None:
        self._held = [each for each in self._held if each is not snapshot]

    def _budget(self) -> float:
        held = sum(each.size for each in self._held)
        return (system.memory().available + held) * _SHARE_OF_FREE_MEMORY

    def _make_room(self, length: int) -> None:
        most_bytes = self._budget() - snapshots.size_of(self._engine, length)
        most_tokens = _MOST_CONTEXTS * self._engine.plan.context - length
        while self._held and (
            len(self._held) >= _MOST_HELD
            or sum(each.size for each in self._held) > most_bytes
            or sum(len(each.tokens) for each in self._held) > most_tokens
        ):
            del self._held[0]
