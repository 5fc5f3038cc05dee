"""The prompt cache on disk: when a slot's KV cache is saved, and when one is restored."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

from backends.engines.base import Engine
from backends.hardware import system
from backends.protocol.failure import Failure, HomespunError, failure_from
from backends.runtime import snapshots
from backends.runtime.kv_cache_files import KvCacheFile, KvCacheFiles
from backends.runtime.slots import Slot, Slots
from backends.runtime.snapshots import Snapshot

# A file holds the whole chat, and may be a gigabyte. To spare the disk, an open chat is saved only
# once this share of its tokens is new.
_NEW_SHARE = 1 / 8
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
        size = snapshots.size_of(engine, length)
        if not cache or size > min(cache.budget, system.memory().available // 2):
            return
        self._wait()  # so that memory holds one copy at most
        self._failures.pop(slot, None)
        try:
            snapshot = snapshots.export(engine, slot)
        except Exception as error:  # MLX cannot write every kind of cache
            self._note_failure(slot, error)
            return
        self._writing = self._writer.submit(self._write, slot, self._files.of_chat(cache), snapshot)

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

    def _write(self, slot: Slot, file: KvCacheFile, snapshot: Snapshot) -> None:
        try:
            file.write(snapshot)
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
        if not (self._engine.persists_caches and slot.cache):
            return
        if not (header := (file := self._files.of_chat(slot.cache)).header()):
            return
        shared = snapshots.shared_length(header.tokens, tokens)
        slot.saved = max(slot.saved, min(shared, len(slot.tokens)))
        usable = snapshots.usable_length(self._engine, shared, header.lengths)
        if usable <= len(slot.tokens) or len(header.tokens) > room:
            return
        if not (snapshot := file.read(header)):
            return
        if not snapshots.restore(self._engine, self._slots, slot, snapshot, room):
            file.remove()
            return
        slot.saved = len(header.tokens)
        self._slots.rewind(slot, shared)
