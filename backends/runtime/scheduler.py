"""The one generation loop: which replies run, how prompts are read, and who yields to whom."""

import threading
import time

from backends.engines.base import Engine, Feed
from backends.events import FinishReason, Listener, ModelInfo, Notice, Progress, Started
from backends.failure import Failure, HomespunError, failure_from
from backends.requests import Generate, Priority
from backends.runtime.prompt import PromptBuilder
from backends.runtime.reply import Reply
from backends.runtime.slots import Slot, Slots
from backends.sampler import BAD_LOGITS

_CHUNK_S = 0.12  # the longest wait for Stop, on an engine that cannot be interrupted
_CHECKPOINT_EVERY = 1024  # so an edit or a Stop in a long prompt does not lose all of it

_NOT_A_NUMBER = Failure(
    "engine",
    "The model produced invalid numbers (NaN) and cannot go on.",
    "Its file may be damaged: download it again, or try another quantisation or the CPU.",
)


class Scheduler:
    """Call everything from the engine's thread. Only a request's `stop` flag is set from others."""

    def __init__(self, engine: Engine, emit: Listener) -> None:
        self._engine = engine
        self._context = engine.plan.context
        self._prompts = PromptBuilder(engine.vocabulary, engine.facts.template, self._context)
        self._slots = Slots(engine)
        self._waiting: list[Reply] = []
        self._running: dict[Reply, Slot] = {}
        self._chunk = engine.chunk_range[0]
        if name := self._prompts.stand_in_name:
            text = f"{self._prompts.template_problem} Using the built-in {name} template instead."
            emit(Notice(text, "template"))

    @property
    def info(self) -> ModelInfo:
        engine, template = self._engine, self._prompts.template
        layers = len(engine.facts.layers)
        return ModelInfo(
            engine=engine.name,
            device=engine.placement.device,
            device_name=engine.placement.device_name,
            context=self._context,
            layers=layers,
            gpu_layers=max(0, engine.plan.gpu_layers - 1),
            threads=engine.placement.threads,
            quantisation=engine.facts.quantisation,
            sampling=engine.facts.sampling,
            can_think=template.can_think,
            thinks_by_default=template.thinks_by_default,
            stand_in_template=self._prompts.stand_in_name,
            gpu_bytes=engine.plan.usage.on_gpu,
            unplanned_bytes=engine.unplanned_bytes,
        )

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def submit(self, request: Generate, emit: Listener, stop: threading.Event) -> None:
        """Queue a reply, or raise if its prompt cannot be made."""
        asked_at = time.perf_counter()
        vocabulary = self._engine.vocabulary
        if not all(0 <= token < vocabulary.size for token in request.sampling.logit_bias):
            remedy = f"Use ids from 0 to {vocabulary.size - 1}."
            raise HomespunError("usage", "The logit bias names an unknown token.", remedy)
        given = request.start if isinstance(request.start, list) else []
        if not all(0 <= token < vocabulary.size for token in given):
            raise HomespunError("usage", "That reply came from another model.", "Regenerate it.")
        prompt = self._prompts.build(request)
        adds_space = self._prompts.plain_text.adds_space
        reply = Reply(request, prompt, vocabulary, self._context, emit, stop, asked_at, adds_space)
        emit(Started(len(prompt.tokens), prompt.dropped_messages))
        reply.send_text()
        longest = len(reply.tokens) + (request.max_tokens or 0)
        if reply.is_whole:
            reply.finish("stop")
        elif request.priority == Priority.IDLE and not self._slots.has_spare(longest):
            reply.finish("cancelled")  # idle work is not worth a chat's cache
        else:
            self._waiting.append(reply)

    def step(self) -> None:
        """Read at most one chunk of one prompt, and draw a token for each reply that is ready."""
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
            self._slots.shrink_idle(0)

    def _admit(self) -> None:
        self._waiting.sort(key=_priority)
        while self._waiting:
            reply = self._waiting[0]
            ahead = [other for other in self._running if _priority(other) <= _priority(reply)]
            needed = sum(len(other.tokens) for other in (reply, *ahead))
            if len(ahead) == self._engine.plan.slots or needed > self._context:
                return
            if len(self._running) == self._engine.plan.slots:
                self._suspend_one()
            slot = self._slots.claim(reply.tokens, reply.request.priority, len(reply.prompt.tokens))
            self._waiting.remove(reply)
            self._running[reply] = slot
            if reply.cached_tokens is None:
                reply.cached_tokens = len(slot.tokens)

    def _make_room(self) -> None:
        while (needed := sum(len(reply.tokens) for reply in self._running)) > self._context:
            self._suspend_one()
        self._slots.shrink_idle(self._context - needed)

    def _suspend_one(self) -> None:
        """Send the least urgent reply back to wait. It later goes on as if nothing had happened."""
        reply = max(reversed(self._running), key=_priority)
        self._release(reply)
        self._waiting.append(reply)

    def _advance(self) -> None:
        most_urgent = min(map(_priority, self._running))
        ready, reading = [], None
        for reply, slot in self._running.items():
            # The last prompt token is always fed alone. A warm run then does the very same
            # arithmetic as the cold one before it, and a seed repeats.
            if len(slot.tokens) < len(reply.tokens) - 1:
                if reading is None and _priority(reply) == most_urgent:
                    reading = reply
            elif _priority(reply) < Priority.IDLE or most_urgent == Priority.IDLE:
                ready.append(reply)
        if ready:
            self._draw(ready)
        if reading:
            self._read_chunk(reading)

    def _draw(self, replies: list[Reply]) -> None:
        running = self._running
        feeds = [Feed(running[reply].index, reply.tokens[-1], reply.sampler) for reply in replies]
        for reply, token in zip(replies, self._engine.step(feeds), strict=True):
            slot = running[reply]
            slot.tokens.append(reply.tokens[-1])
            if token == BAD_LOGITS:
                self._end(reply, _NOT_A_NUMBER)
                self._slots.rewind(slot, 0)
            elif reason := reply.accept(token):
                self._end(reply, reason)

    def _read_chunk(self, reply: Reply) -> None:
        slot = self._running[reply]
        start, last = len(slot.tokens), len(reply.tokens) - 1
        stops = []
        if self._engine.needs_checkpoints:
            regular = start - start % _CHECKPOINT_EVERY + _CHECKPOINT_EVERY
            stops = [at for at in (*reply.prompt.checkpoints, regular) if at > start]
        end = min(start + self._chunk, last, *stops)

        began = time.perf_counter()
        if not self._engine.read(slot.index, reply.tokens[start:end], reply.stop.is_set):
            self._slots.rewind(slot, start)
            return
        self._resize_chunk(end - start, time.perf_counter() - began)
        slot.tokens += reply.tokens[start:end]
        if end in stops:
            self._slots.checkpoint(slot)
        if end < last:
            reply.emit(Progress("read", end, last))

    def _resize_chunk(self, count: int, seconds: float) -> None:
        smallest, largest = self._engine.chunk_range
        if seconds > _CHUNK_S:
            self._chunk = max(smallest, self._chunk // 2)
        elif count == self._chunk and seconds < _CHUNK_S / 2:
            self._chunk = min(largest, self._chunk * 2)

    def _release(self, reply: Reply) -> None:
        slot = self._running.pop(reply)
        if reply.drawn and len(slot.tokens) == len(reply.tokens) - 1:
            slot.tokens.append(reply.tokens[-1])  # an engine that runs ahead holds it already
        self._slots.release(slot)

    def _end(self, reply: Reply, outcome: FinishReason | Failure) -> None:
        if reply in self._running:
            self._release(reply)
        else:
            self._waiting.remove(reply)
        if isinstance(outcome, Failure):
            reply.fail(outcome)
        else:
            reply.finish(outcome)


def _priority(reply: Reply) -> Priority:
    return reply.request.priority
