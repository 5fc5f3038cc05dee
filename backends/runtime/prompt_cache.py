"""The prompt cache on disk: when a slot's KV cache is saved, and when one is restored."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

from backends.engines.base import Buffer, Engine
from backends.hardware import system
from backends.planning.memory_plan import cache_bytes
from backends.protocol.failure import Failure, HomespunError, failure_from
from backends.protocol.requests import ChatCache
from backends.runtime.kv_cache_files import KvCacheFiles, KvCacheHeader
from backends.runtime.slots import Slot, Slots, common_prefix_length

# A file holds the whole chat, and may be a gigabyte. To spare the disk, an open chat is saved only
# once this share of its tokens is new.
_NEW_SHARE = 1 / 8
_MOST_CHECKPOINTS = 3
_logger = logging.getLogger(__name__)


class PromptCache:
    def __init__(self, engine: Engine, slots: Slots, files: KvCacheFiles) -> None:
        self._engine, self._slots, self._files = engine, slots, files
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._failures: dict[Slot, Failure] = {}

    def unsaved(self, share: float = _NEW_SHARE) -> list[Slot]:
        return [
            slot
            for slot in self._slots
            if self._engine.persists_caches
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
        kept = [each for each in slot.checkpoints if each.length in slot.boundaries]
        kept = kept[-_MOST_CHECKPOINTS:]
        self._wait()  # so that memory holds one copy at most
        self._failures.pop(slot, None)
        try:
            data = engine.export(slot.index, kept)
        except Exception as error:  # MLX cannot write every kind of cache
            self._note_failure(slot, error)
            return
        parts = list(zip([length, *(each.length for each in kept)], data, strict=True))
        self._writing = self._writer.submit(self._write, slot, cache, list(slot.tokens), parts)

    def save_all(self) -> None:
        """Write every unsaved slot, retrying those that failed before. Raises if any fails."""
        self._wait()
        while self._failures:
            self._failures.popitem()[0].saved = 0
        for slot in self.unsaved(share=0):
            self.save(slot)
        self._wait()
        if failure := next(iter(self._failures.values()), None):
            raise HomespunError.of(failure)

    def _write(
        self, slot: Slot, cache: ChatCache, tokens: list[int], parts: list[tuple[int, Buffer]]
    ) -> None:
        try:
            self._files.write(cache, tokens, parts)
        except Exception as error:
            self._note_failure(slot, error)

    def _note_failure(self, slot: Slot, error: Exception) -> None:
        """No reply fails for it. The slot still counts as saved, or idle time would retry it."""
        self._failures[slot] = failure_from(error)
        _logger.error("Saving a KV cache failed.", exc_info=error)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def restore(self, slot: Slot, tokens: list[int], room: int) -> None:
        """Refill a slot that was just claimed, if the disk has more of `tokens` than it does."""
        if not self._engine.persists_caches:
            return
        if not slot.cache or not (header := self._files.header(slot.cache)):
            return
        shared = min(common_prefix_length(header.tokens, tokens), len(tokens) - 1)
        slot.saved = max(slot.saved, min(shared, len(slot.tokens)))
        if self._usable(header, shared) <= len(slot.tokens) or len(header.tokens) > room:
            return
        if not (parts := self._files.read(slot.cache, header)):
            return
        self._slots.rewind(slot, 0)
        self._slots.shrink_idle(room - len(header.tokens))
        if (checkpoints := self._engine.restore(slot.index, parts)) is None:
            self._files.remove(slot.cache)
            return
        slot.tokens, slot.checkpoints, slot.saved = header.tokens, checkpoints, len(header.tokens)
        self._engine.positions.add(slot.index, 0, header.tokens)
        slot.boundaries = tuple(each.length for each in checkpoints)
        self._slots.rewind(slot, shared)

    def _usable(self, header: KvCacheHeader, shared: int) -> int:
        if not self._engine.needs_checkpoints:
            return shared
        return max((part.length for part in header.parts if part.length <= shared), default=0)
