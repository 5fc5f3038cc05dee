"""The generation loop: continuous batching, chunked prefill, and preemption by priority."""

import threading
import time
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from backends import engines
from backends.hardware import cores
from backends.planning.memory_plan import LONGEST_DRAFT
from backends.protocol.events import Failed, Finished, Listener, Notice, Started
from backends.protocol.failure import Failure, HomespunError, failure_from
from backends.protocol.messages import ImagePart, TextPart
from backends.protocol.requests import ChatPrompt, Generate, Load, PrefillOnly, Priority
from backends.protocol.results import ModelInfo
from backends.runtime import snapshots
from backends.runtime.draft_model import load_draft_model
from backends.runtime.images import ImageTokens
from backends.runtime.kv_cache_files import KvCacheFiles
from backends.runtime.kv_swap import SwapSpace
from backends.runtime.prefix_cache import PrefixCache, checkpoint_before_end
from backends.runtime.prompt import PromptBuilder
from backends.runtime.prompt_cache import PromptCache
from backends.runtime.reply import Outcome, Reply
from backends.runtime.slots import REPLY_HEADER, Slot, Slots
from backends.runtime.stepping import Decode, Prefill

if TYPE_CHECKING:
    from backends.runtime.grammar import Grammars

# Text is sent no faster than a screen shows it. With no core to spare, all of the engine's threads
# wait whenever the window paints.
_UPDATES_A_SECOND, _UPDATES_WITHOUT_SPARE_CORE = 30, 10
# A larger batch slows a step, so API replies join only one in this many of the window's steps.
_API_STEP_INTERVAL = 8


class Scheduler:
    """Call it from the engine's thread, except for `prepare`, `count` and a request's `stop`."""

    def __init__(self, request: Load, emit: Listener) -> None:
        self.engine = engine = engines.load(request, emit)
        self._context = engine.plan.context
        self._shares = request.split.shares if request.split else ()
        images = ImageTokens(engine)
        self._prompts = PromptBuilder(
            engine.vocabulary, engine.config.template, self._context, images
        )
        self._swap = SwapSpace(engine)
        self._slots = Slots(engine, self._swap)
        self._waiting: list[Reply] = []
        self._running: dict[Reply, Slot] = {}
        self.draft_model = load_draft_model(request, engine, emit)
        self._prefill = Prefill(engine, self._slots, images)
        self._decode = Decode(engine, self._slots, self.draft_model or engine.head)
        files = KvCacheFiles(request, engine.state_format)
        self._prompt_cache = PromptCache(engine, self._slots, files)
        self._prefix_cache = PrefixCache(engine, self._slots, files)
        self._owed_s, self._steps = 0.0, 0
        has_spare_core = engine.placement.device != "cpu" or cores.has_spare(
            engine.placement.threads
        )
        self._send_every_s = 1 / (
            _UPDATES_A_SECOND if has_spare_core else _UPDATES_WITHOUT_SPARE_CORE
        )
        if name := self._prompts.fallback_name:
            text = f"{self._prompts.template_problem} Using the built-in {name} template instead."
            emit(Notice(text, "template"))

    @property
    def info(self) -> ModelInfo:
        engine, template = self.engine, self._prompts.template
        layers = len(engine.config.layers)
        return ModelInfo(
            engine=engine.name,
            device=engine.placement.device,
            device_name=engine.placement.device_name,
            context=self._context,
            layers=layers,
            gpu_layers=max(0, engine.plan.gpu_layers - 1),
            experts_on_cpu=engine.plan.experts_on_cpu,
            threads=engine.placement.threads,
            quantisation=engine.config.quantisation,
            sampling=engine.config.sampling,
            can_think=template.can_think,
            thinks_by_default=template.thinks_by_default,
            fallback_template=self._prompts.fallback_name,
            system_bytes=engine.plan.system_bytes,
            gpu_bytes=engine.plan.usage.on_gpu,
            prompt_threads=engine.placement.prompt_threads,
            batch=engine.chunk_range[1],
            end_tokens=sorted(engine.vocabulary.end_tokens),
            supports_vision=engine.supports_vision,
            shares=self._shares,
        )

    @cached_property
    def _grammars(self) -> "Grammars":
        from backends.runtime.grammar import Grammars

        return Grammars(self.engine.vocabulary, self._prompts.escaper)

    def measure(self, part: TextPart | ImagePart) -> int:
        return self._prompts.measure(part)

    def count(self, request: Generate) -> int:
        return self._prompts.count(request)

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    @property
    def has_unsaved_caches(self) -> bool:
        return bool(self._prompt_cache.unsaved())

    def share_cores(self, engines: int) -> None:
        self.engine.share_cores(engines)
        if self.draft_model:
            self.draft_model.engine.share_cores(engines)

    def save_one_cache(self) -> None:
        """For idle time."""
        for slot in self._prompt_cache.unsaved()[:1]:
            self._prompt_cache.save(slot)

    def save_caches(self) -> None:
        for reply in [reply for reply in self._running if reply.prefill_only]:
            self._end(reply, "cancelled")
        self._prefix_cache.wait()
        self._prompt_cache.save_all()

    def submit(
        self, request: Generate | PrefillOnly, emit: Listener, stop: threading.Event
    ) -> None:
        """Queue a reply, or raise if its prompt cannot be made."""
        if not isinstance(request, PrefillOnly):
            self.enqueue(self.prepare(request, emit, stop))
        elif stop.is_set():  # more was typed while it was in the queue
            emit(Finished())
        else:
            idle = replace(request.request, priority=Priority.IDLE)
            self.enqueue(self.prepare(idle, emit, stop, prefill_only=True))

    def prepare(
        self, request: Generate, emit: Listener, stop: threading.Event, prefill_only: bool = False
    ) -> Reply:
        """Render, tokenize, and compile the grammar. With no images, any thread may do this."""
        asked_at = time.perf_counter()
        vocabulary = self.engine.vocabulary
        if not all(0 <= token < vocabulary.size for token in request.sampling.logit_bias):
            remedy = f"Use ids from 0 to {vocabulary.size - 1}."
            raise HomespunError("usage", "The logit bias names an unknown token.", remedy)
        given = request.prefix if isinstance(request.prefix, list) else []
        if not all(0 <= token < vocabulary.size for token in given):
            raise HomespunError("usage", "That reply came from another model.", "Regenerate it.")
        prompt = self._prompts.build(request, prefill_only)
        is_constrained = request.needs_grammar and not prefill_only
        return Reply(
            request,
            prompt,
            vocabulary,
            self._context,
            emit,
            stop,
            asked_at,
            self._grammars.for_reply(request, prompt) if is_constrained else None,
            self._send_every_s,
            prefill_only,
        )

    def enqueue(self, reply: Reply) -> None:
        request, prompt, prefill_only = reply.request, reply.prompt, reply.prefill_only
        if request.priority < Priority.IDLE or prefill_only:
            for other in (*self._waiting, *self._running):
                if other.prefill_only:
                    self._end(other, "cancelled")
        reply.emit(Started(len(prompt.tokens), prompt.dropped_messages))
        self._pass_on_notices(reply)
        reply.send_text()
        longest = len(reply.tokens) + (request.max_tokens or 0)
        if reply.is_whole:
            reply.finish("stop")
        elif prefill_only:
            self._waiting.insert(0, reply)
        elif request.priority == Priority.IDLE and not self._slots.has_spare(longest):
            reply.finish("cancelled")  # idle work is not worth a chat's cache
        else:
            self._waiting.append(reply)

    def step(self) -> None:
        """Prefill at most one chunk of one prompt, and decode a token for each ready reply."""
        for reply in (*self._waiting, *self._running):
            if reply.stop.is_set():
                self._end(reply, "cancelled")
        try:
            if self._waiting:
                self._admit()
            if self._running:
                self._make_room()
                self._advance()
        except Exception as error:
            # The cache is in an unknown state, so nothing in it is trusted again.
            for reply in list(self._running or self._waiting):
                self._end(reply, failure_from(error))
            self._slots.clear()

    def _admit(self) -> None:
        self._waiting.sort(key=_priority)
        while self._waiting:
            reply = self._waiting[0]
            ahead = [other for other in self._running if _priority(other) <= _priority(reply)]
            needed = sum(len(other.tokens) for other in (reply, *ahead))
            if len(ahead) == self.engine.plan.slots or needed > self._context:
                return
            if reply.prefill_only and any(_priority(o) < Priority.IDLE for o in ahead):
                return
            if _priority(reply) == Priority.API and self._slots.only_window_slot_is_free():
                return
            if len(self._running) == self.engine.plan.slots:
                self._suspend_one()
            self._start(reply)

    def _start(self, reply: Reply) -> None:
        request, priority = reply.request, reply.request.priority
        if reply.prefill_only:
            # It is the open chat, and those that were left may now lose their slots.
            priority = Priority.WINDOW
            for left in self._prompt_cache.unsaved(share=0):
                if left.cache != request.cache:
                    self._prompt_cache.save(left)
        room = self._context - sum(len(other.tokens) for other in self._running)
        is_program = priority == Priority.API and isinstance(request.prompt, ChatPrompt)
        swapped, spared = self._swap.best_for(reply.tokens, room) if is_program else (None, 0)
        slot = self._slots.claim(
            reply.tokens, priority, len(reply.prompt.tokens), request.cache, spared
        )
        slot.swaps = is_program
        self._waiting.remove(reply)
        self._running[reply] = slot
        if swapped and snapshots.is_worth_copying(spared - len(slot.tokens), len(swapped.tokens)):
            self._swap_in(slot, swapped, spared, room)
        self._prompt_cache.restore(slot, reply.tokens, room)
        self._prefix_cache.begin(slot, reply, room)
        # Until the message is sent, the last reply may be regenerated or its question edited.
        earlier = [at for at in slot.boundaries if reply.prefill_only and at <= len(slot.tokens)]
        earlier += checkpoint_before_end(reply.prompt.preamble * is_program)
        slot.boundaries = tuple(sorted({*earlier, *reply.prompt.boundaries}))
        if reply.cached_tokens is None:
            reply.cached_tokens = len(slot.tokens)

    def _swap_in(self, slot: Slot, swapped: snapshots.Snapshot, spared: int, room: int) -> None:
        if spared >= swapped.prompt_length - REPLY_HEADER:  # else its own conversation may return
            self._swap.discard(swapped)
        if snapshots.restore(self.engine, self._slots, slot, swapped, room):
            self._slots.rewind(slot, spared)

    def _make_room(self) -> None:
        while (needed := sum(len(reply.tokens) for reply in self._running)) > self._context:
            self._suspend_one()
        self._slots.shrink_idle(self._context - needed)

    def _suspend_one(self) -> None:
        """Preempt the lowest-priority reply. It resumes later with the same output."""
        reply = max(reversed(self._running), key=_priority)
        self._release(reply)
        self._waiting.append(reply)

    def _advance(self) -> None:
        most_urgent = min(map(_priority, self._running))
        self._steps += 1
        lets_api_in = self._steps % _API_STEP_INTERVAL == 0
        ready, prefilling = [], None
        for reply, slot in self._running.items():
            # The last prompt token is always decoded alone, so a cached run does the same
            # arithmetic as a cold one, and a seed repeats. After a rejected draft, the accepted
            # tokens may have to be fed again, and go with the next decode step.
            pending = len(reply.tokens) - len(slot.tokens)
            if pending > (LONGEST_DRAFT + 1 if reply.sampled else 1) or (
                pending > 1 and min(reply.tokens[-pending:]) < 0
            ):
                if prefilling is None and _priority(reply) == most_urgent:
                    prefilling = reply
            elif _priority(reply) == most_urgent or (
                _priority(reply) == Priority.API and lets_api_in
            ):
                ready.append(reply)
        if prefilled := [reply for reply in ready if reply.prefill_only]:
            self._end(prefilled[0], "stop")
            return
        began = time.perf_counter()
        if ready:
            for reply, outcome in self._decode.step(ready, self._running):
                self._end(reply, outcome)
        if prefilling:
            self._prefill_in_turn(prefilling, ready, time.perf_counter() - began)

    def _prefill_in_turn(self, reply: Reply, others: list[Reply], their_s: float) -> None:
        """Prefill gets half of the time while replies of the same priority are decoding."""
        self._owed_s -= their_s
        if self._owed_s <= 0 or not any(_priority(each) <= _priority(reply) for each in others):
            began = time.perf_counter()
            self._prefill.run_chunk(reply, self._running[reply], shares_step=bool(others))
            self._prefix_cache.save_if_due(self._running[reply], reply)
            self._owed_s = time.perf_counter() - began if others else 0
            self._pass_on_notices(reply)

    def _pass_on_notices(self, reply: Reply) -> None:
        if _priority(reply) == Priority.WINDOW:  # no other kind of reply shows them
            for notice in self.engine.take_notices():
                reply.emit(notice)

    def _release(self, reply: Reply) -> None:
        slot = self._running.pop(reply)
        if reply.sampled and len(slot.tokens) == len(reply.tokens) - 1:
            slot.tokens.append(reply.tokens[-1])  # an engine that runs ahead holds it already
            self._slots.rewind(slot, len(slot.tokens))  # and this says whether it does
        self._slots.release(slot)

    def _end(self, reply: Reply, outcome: Outcome) -> None:
        if reply in self._running:
            self._release(reply)
        else:
            self._waiting.remove(reply)
        try:
            if isinstance(outcome, Failure):
                reply.fail(outcome)
            else:
                reply.finish(outcome)
        except Exception as error:  # it is in no queue now, so nothing else would end it
            reply.emit(Failed(failure_from(error)))


def _priority(reply: Reply) -> Priority:
    return reply.request.priority
