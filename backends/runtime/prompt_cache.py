"""When a slot's cache is written to disk, and when one is taken from there."""

from concurrent.futures import Future, ThreadPoolExecutor

from backends.engines.base import Engine
from backends.hardware import system
from backends.planning.memory_plan import cache_bytes
from backends.runtime.kv_cache_files import KvCacheFiles, KvCacheHeader
from backends.runtime.slots import Slot, Slots, shared_length

# A file holds the whole chat, and may be a gigabyte. Writing it after every turn would wear the
# disk, so until the chat is left it waits for this share to be new.
_NEW_SHARE = 1 / 8
_MOST_CHECKPOINTS = 3


class PromptCache:
    def __init__(self, engine: Engine, slots: Slots, snapshots: KvCacheFiles) -> None:
        self._engine, self._slots, self._snapshots = engine, slots, snapshots
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def unsaved(self, share: float = _NEW_SHARE) -> list[Slot]:
        return [
            slot
            for slot in self._slots
            if self._engine.keeps_caches
            if slot.cache and not slot.busy and len(slot.tokens) * (1 - share) > slot.saved
        ]

    def save(self, slot: Slot) -> None:
        """Copies the cache now, and writes it in the background."""
        engine, cache, length = self._engine, slot.cache, len(slot.tokens)
        slot.saved = length
        # At least this much. A cache is laid out in blocks of 256 tokens, and a file is not.
        size = cache_bytes(engine.config.layers, length // 256 * 256, 1, 0, engine.plan.cache_type)
        if not cache or size > min(cache.budget, system.memory().available // 2):
            return
        kept = [each for each in slot.checkpoints if each.length in slot.landmarks]
        kept = kept[-_MOST_CHECKPOINTS:]
        self.wait()  # so that memory holds one copy at most
        try:
            data = engine.export(slot.index, kept)
        except (MemoryError, ValueError, RuntimeError):  # MLX cannot write every kind of cache
            return
        parts = list(zip([length, *(each.length for each in kept)], data, strict=True))
        self._writing = self._writer.submit(self._snapshots.write, cache, list(slot.tokens), parts)

    def wait(self) -> None:
        if self._writing:
            self._writing.exception()

    def restore(self, slot: Slot, tokens: list[int], room: int) -> None:
        """Refill a slot that was just claimed, if the disk has more of `tokens` than it does."""
        if not self._engine.keeps_caches:
            return
        if not slot.cache or not (header := self._snapshots.header(slot.cache)):
            return
        shared = min(shared_length(header.tokens, tokens), len(tokens) - 1)
        slot.saved = max(slot.saved, min(shared, len(slot.tokens)))
        if self._usable(header, shared) <= len(slot.tokens) or len(header.tokens) > room:
            return
        if not (parts := self._snapshots.read(slot.cache, header)):
            return
        self._slots.rewind(slot, 0)
        self._slots.shrink_idle(room - len(header.tokens))
        if (checkpoints := self._engine.restore(slot.index, parts)) is None:
            self._snapshots.remove(slot.cache)
            return
        slot.tokens, slot.checkpoints, slot.saved = header.tokens, checkpoints, len(header.tokens)
        self._engine.positions.add(slot.index, 0, header.tokens)
        slot.landmarks = tuple(each.length for each in checkpoints)
        self._slots.rewind(slot, shared)

    def _usable(self, header: KvCacheHeader, shared: int) -> int:
        if not self._engine.needs_checkpoints:
            return shared
        return max((part.length for part in header.parts if part.length <= shared), default=0)
