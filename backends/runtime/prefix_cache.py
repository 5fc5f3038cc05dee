"""Prefixes that conversations share, saved on disk: a project's, and those that programs repeat.

A file is exported at the moment that a slot holds the prefix and nothing more, so it has nothing of
any conversation, whatever kind of cache the model has.
"""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from backends.engines.base import Engine
from backends.hardware import system
from backends.protocol.requests import ChatCache, ChatPrompt
from backends.runtime import sightings, snapshots
from backends.runtime.kv_cache_files import KvCacheFile, KvCacheFiles, KvCacheHeader
from backends.runtime.reply import Reply
from backends.runtime.slots import Slot, Slots
from backends.runtime.snapshots import Snapshot, is_worth_copying

SHORTEST = 256  # tokens
_SHORTEST_DECLARED = 32  # a project's is sure to be used again
_MOST_REWOUND = 128  # tokens of a chat, for the sake of saving its project's prefix
_VARYING_END = 192  # tokens of a preamble, where agents put the date and the folder
_logger = logging.getLogger(__name__)


def checkpoint_before_end(preamble: int) -> list[int]:
    """For a later conversation whose preamble ends otherwise."""
    at = (preamble - _VARYING_END) // sightings.BLOCK * sightings.BLOCK
    return [at] if at >= 4 * SHORTEST else []


class PrefixCache:
    def __init__(self, engine: Engine, slots: Slots, files: KvCacheFiles) -> None:
        self._engine, self._slots, self._files = engine, slots, files
        self._headers: dict[Path, KvCacheHeader] = {}  # a file's name follows from its tokens
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def begin(self, slot: Slot, reply: Reply, room: int) -> None:
        """Refills a slot that was just claimed, and decides whether to save its preamble."""
        cache, shared = reply.request.prefix_cache, reply.prompt.shared
        prompt = reply.request.prompt
        is_declared = isinstance(prompt, ChatPrompt) and prompt.shared_parts > 0
        preamble = reply.tokens[: shared if is_declared else reply.prompt.preamble]
        shortest = _SHORTEST_DECLARED if is_declared else SHORTEST
        if not cache or len(preamble) < shortest or not self._engine.persists_caches:
            return
        saved = 0
        if found := self._best(cache, reply.tokens, shortest):
            saved, file, header = found
            file.touch()
            if is_worth_copying(saved - len(slot.tokens), saved) and len(header.tokens) <= room:
                self._restore(slot, file, header, saved, room)
        if not is_worth_copying(len(preamble) - saved, len(preamble)):
            return
        if is_declared:
            if self._fits(cache, shared) and len(slot.tokens) <= shared + _MOST_REWOUND:
                self._save_at(shared, slot, reply)
            return
        path = self._files.sightings_in(cache)
        messages = prompt.messages if isinstance(prompt, ChatPrompt) else ()
        questions = (each.text for each in messages if each.role == "user")
        opening = reply.prompt.first_turn
        repeated, is_new = sightings.note(path, cache.key, preamble, opening, questions)
        is_wanted = repeated >= SHORTEST and is_worth_copying(repeated - saved, repeated)
        if is_wanted and self._fits(cache, repeated) and (is_new or len(slot.tokens) <= repeated):
            self._save_at(repeated, slot, reply)

    def _save_at(self, length: int, slot: Slot, reply: Reply) -> None:
        self._slots.rewind(slot, length)
        slot.export_at = length
        self.save_if_due(slot, reply)

    def save_if_due(self, slot: Slot, reply: Reply) -> None:
        cache = reply.request.prefix_cache
        if not (cache and slot.export_at and slot.export_at == len(slot.tokens)):
            return
        slot.export_at = 0
        if self._engine.needs_checkpoints:
            self._slots.checkpoint(slot)
        if self._writing and not self._writing.done():  # memory holds one copy at most
            return
        try:
            snapshot = snapshots.export(self._engine, slot, is_prefix=True)
        except Exception:  # MLX cannot write every kind of cache
            _logger.exception("Saving a prompt prefix failed.")
            return
        self._writing = self._writer.submit(self._write, cache, snapshot)

    def wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _fits(self, cache: ChatCache, length: int) -> bool:
        size = snapshots.size_of(self._engine, length)
        return size <= min(cache.budget, system.memory().available // 2)

    def _best(
        self, cache: ChatCache, tokens: list[int], shortest: int
    ) -> tuple[int, KvCacheFile, KvCacheHeader] | None:
        """The file that spares most of `tokens`, with how many."""
        known, self._headers, found = self._headers, {}, []
        for file in self._files.of_prefixes(cache):
            if header := known.get(file.path) or file.header():
                self._headers[file.path] = header
                shared = snapshots.shared_length(header.tokens, tokens)
                usable = snapshots.usable_length(self._engine, shared, header.lengths)
                if usable >= shortest:
                    found.append((usable, file, header))
        return max(found, key=lambda each: (each[0], -len(each[2].tokens)), default=None)

    def _restore(
        self, slot: Slot, file: KvCacheFile, header: KvCacheHeader, usable: int, room: int
    ) -> None:
        if not (snapshot := file.read(header)):
            return
        if not snapshots.restore(self._engine, self._slots, slot, snapshot, room):
            file.remove()
            return
        self._slots.rewind(slot, usable)
        if self._engine.needs_checkpoints and slot.tokens:
            self._slots.checkpoint(slot)

    def _write(self, cache: ChatCache, snapshot: Snapshot) -> None:
        try:
            self._files.of_prefix(cache, snapshot.tokens).write(snapshot)
        except Exception:
            _logger.exception("Saving a prompt prefix failed.")
