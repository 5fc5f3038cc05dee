"""One forward pass: a prefill chunk, or a decode step for the replies that are ready."""

import time
from collections.abc import Iterator, Mapping, Sequence

from backends.engines.base import DecodeInput, Drafter, Engine
from backends.engines.positions import starts_image_chunk
from backends.protocol.events import Progress
from backends.protocol.failure import Failure
from backends.protocol.requests import Priority
from backends.runtime.chunk_sizer import ChunkSizer
from backends.runtime.images import ImageTokens
from backends.runtime.prefix_cache import checkpoint_before_end
from backends.runtime.reply import Outcome, Reply
from backends.runtime.slots import Slot, Slots
from backends.runtime.speculation import Speculator
from backends.sampling.sampler import BAD_LOGITS

_ATTENTION_TILE = 64  # on the CPU, a smaller chunk prefills more slowly
_CHECKPOINT_EVERY = 1024  # so an edit or a Stop in a long prompt does not lose all of it
_NOT_A_NUMBER = Failure(
    "engine",
    "The model produced invalid numbers (NaN) and cannot go on.",
    "Its file may be damaged: download it again, or try another quantisation or the CPU.",
)


class Prefill:
    def __init__(self, engine: Engine, slots: Slots, images: ImageTokens) -> None:
        self._engine, self._slots, self._images = engine, slots, images
        self._sizer = ChunkSizer(*engine.chunk_range, on_gpu=engine.placement.device != "cpu")

    def run_chunk(self, reply: Reply, slot: Slot, shares_step: bool) -> None:
        start, last, speculative = len(slot.tokens), len(reply.tokens) - 1, reply.prefill_only
        if starts_image_chunk(reply.tokens[start]):
            reply.emit(Progress("read", start, last, note="looking at a picture"))
            cells = self._images.prefill(
                slot.index, start, reply.tokens[start], reply.prompt.images
            )
            slot.tokens += reply.tokens[start : start + cells]
            return
        stops = []
        if self._engine.needs_checkpoints:
            regular = start - start % _CHECKPOINT_EVERY + _CHECKPOINT_EVERY
            stops = [*reply.prompt.checkpoints, regular]
            if reply.request.priority == Priority.API:
                stops += checkpoint_before_end(reply.prompt.preamble)
            stops = [at for at in stops if at > start]
        end = min(start + self._chunk(reply, start, shares_step), last, *stops)
        end = slot.export_at if start < slot.export_at < end else end
        end = next((at for at in range(start, end) if reply.tokens[at] < 0), end)

        began = time.perf_counter()
        # Each keystroke cancels a speculative prefill, but its current chunk is still useful.
        stopped = (lambda: False) if speculative else reply.stop.is_set
        if not self._engine.prefill(slot.index, reply.tokens[start:end], stopped):
            self._slots.rewind(slot, start)
            return
        self._sizer.note(start, end - start, time.perf_counter() - began)
        slot.tokens += reply.tokens[start:end]
        if end in stops:
            self._slots.checkpoint(slot)
        if end < last and not speculative:
            reply.emit(Progress("read", end, last))

    def _chunk(self, reply: Reply, start: int, shares_step: bool) -> int:
        engine = self._engine
        if reply.request.repeatable and engine.fixed_chunk:
            return engine.fixed_chunk
        if shares_step or not engine.interruptible:
            # Idle work is never alone: a request that someone waits for may come at any time.
            alone = not shares_step and reply.request.priority < Priority.IDLE
            return self._sizer.size(start, alone)
        if reply.prefill_only:
            tiles = max(1, self._sizer.size(start, alone=False) // _ATTENTION_TILE)
            return min(tiles * _ATTENTION_TILE, engine.chunk_range[1])
        # Stop can abort the pass, so a fixed size will do, and a seed repeats exactly.
        return engine.chunk_range[1]


class Decode:
    def __init__(self, engine: Engine, slots: Slots, drafter: Drafter | None) -> None:
        self._engine, self._slots = engine, slots
        self._speculator = Speculator(engine, drafter)

    def step(
        self, replies: Sequence[Reply], running: Mapping[Reply, Slot]
    ) -> list[tuple[Reply, Outcome]]:
        """Decode one step, and return the replies that it finished."""
        if len(running) == 1:  # a batched step already costs more, so only a lone reply drafts
            outcome = self._decode_alone(replies[0], running[replies[0]])
            return [(replies[0], outcome)] if outcome else []
        feeds = [_feed(reply, running[reply]) for reply in replies]
        outcomes = [
            (reply, self._take(reply, running[reply], feed, samples))
            for reply, feed, samples in zip(replies, feeds, self._engine.step(feeds), strict=True)
        ]
        return [(reply, outcome) for reply, outcome in outcomes if outcome]

    def _decode_alone(self, reply: Reply, slot: Slot) -> Outcome | None:
        engine, feed, accepted = self._engine, _feed(reply, slot), reply.accepted
        # The first token never waits for a draft, nor do tokens that are being fed again.
        may_draft = reply.request.speculates and reply.sampled and len(feed.tokens) == 1
        if may_draft and (draft := self._speculator.propose(reply, slot.index, self._room(reply))):
            feed = feed._replace(draft=draft)
        began = time.perf_counter()
        needs_undo = len(feed.draft) > engine.rollback and not engine.trims_drafts
        undo = engine.checkpoint(slot.index) if needs_undo else None
        outcome = self._take(reply, slot, feed, engine.step([feed])[0])
        accepted = reply.accepted - accepted
        if may_draft:
            self._speculator.note(reply, len(feed.draft), accepted, time.perf_counter() - began)
        if accepted < len(feed.draft) and outcome is not _NOT_A_NUMBER:
            self._slots.rewind(slot, len(reply.tokens) - 1, undo)
        return outcome

    def _room(self, reply: Reply) -> int:
        free = self._engine.plan.context - sum(len(slot.tokens) for slot in self._slots) - 1
        return max(
            0, min(free, (reply.request.max_tokens or free + reply.sampled) - reply.sampled - 1)
        )

    def _take(
        self, reply: Reply, slot: Slot, feed: DecodeInput, samples: Iterator[int]
    ) -> Outcome | None:
        slot.tokens += (*feed.tokens, *feed.draft)
        reply.drafted += len(feed.draft)
        for place, token in enumerate(samples):
            if token == BAD_LOGITS:
                self._slots.rewind(slot, 0)
                return _NOT_A_NUMBER
            if reason := reply.accept(token):
                return reason
            if place == len(feed.draft) or token != feed.draft[place]:
                break
            reply.accepted += 1
        return None


def _feed(reply: Reply, slot: Slot) -> DecodeInput:
    is_last = reply.sampled + 1 == reply.request.max_tokens
    return DecodeInput(slot.index, reply.tokens[len(slot.tokens) :], reply.sampler, is_last=is_last)
