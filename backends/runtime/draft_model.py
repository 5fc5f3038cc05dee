"""A small model of the same family, as a drafter."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from backends import engines
from backends.engines.base import Checkpoint, DecodeInput, Drafter, Engine, Vocabulary
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError, failure_from
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Load
from backends.runtime.slots import Slot, Slots, common_prefix_length
from backends.sampling.sampler import BAD_LOGITS, SamplerState

_ATTENTION_SINKS = 4  # a model that has not seen the first tokens of a text loses its way


def _same_vocabulary(one: Vocabulary, other: Vocabulary) -> bool:
    """Sizes may differ by padding."""
    shared = min(one.size, other.size)
    sampled = range(0, shared * 3 // 4, max(1, shared // 500))
    return all(one.token_bytes(token) == other.token_bytes(token) for token in sampled)


class DraftModel(Drafter):
    """It sees the reply and its prompt, less the stretches that it was told to skip."""

    def __init__(self, engine: Engine, main: Engine) -> None:
        self.engine = engine
        self.share_of_weights = engine.config.step_bytes / main.config.step_bytes
        self._known_tokens = min(engine.vocabulary.size, main.vocabulary.size)
        self._space = engine.vocabulary.encode(" ")[-1]
        self._slots, self._slot = Slots(engine), Slot(0)
        self._before_draft: Checkpoint | None = None
        self._gaps: list[tuple[int, int]] = []  # where in what it sees, and how many are left out

    def begin(self, slot: int, prompt_length: int, afresh: bool) -> None:
        if afresh:
            self._rewind(0)

    def behind(self, tokens: Sequence[int]) -> int:
        seen = self._seen(tokens)
        self._rewind(min(common_prefix_length(self._slot.tokens, seen), len(seen) - 1))
        return len(tokens) - sum(count for _, count in self._gaps) - len(self._slot.tokens) - 1

    def _seen(self, tokens: Sequence[int]) -> list[int]:
        seen = list(tokens)
        for at, count in self._gaps:
            del seen[at : at + count]
        return seen

    def _rewind(self, length: int) -> None:
        self._slots.rewind(self._slot, length, self._before_draft)
        held = len(self._slot.tokens)
        self._gaps = [(at, count) for at, count in self._gaps if at < held]
        if self._before_draft and self._before_draft.length > held:
            self._before_draft = None

    def catch_up(self, tokens: Sequence[int], count: int) -> None:
        engine, slot = self.engine, self._slot
        if (skipped := len(self._seen(tokens)) - len(slot.tokens) - 1 - count) > 0:
            self._gaps.append((max(len(slot.tokens), _ATTENTION_SINKS), skipped))
        pending, size = self._seen(tokens)[len(slot.tokens) : -1], engine.chunk_range[1]
        for start in range(0, len(pending), size):
            chunk = pending[start : start + size]
            engine.prefill(slot.index, self._known(chunk), lambda: False)
            slot.tokens += chunk

    def guesses(self, tokens: Sequence[int], sampler: SamplerState) -> Iterator[int]:
        """It samples with the reply's own random numbers, so where the two models agree on the
        probabilities, they agree on the token."""
        engine, slot, saved = self.engine, self._slot, self._before_draft
        held = len(slot.tokens)
        if engine.needs_checkpoints and held > (saved.length if saved else 0):
            self._before_draft = engine.checkpoint(slot.index)
        slot.tokens += (feed := self._seen(tokens)[held:])
        while len(slot.tokens) < engine.plan.context:
            ((token,),) = engine.step([DecodeInput(slot.index, self._known(feed), sampler)])
            slot.tokens += (feed := [token])  # an engine that runs ahead holds it already
            if token == BAD_LOGITS or token >= self._known_tokens:
                return
            yield token

    def _known(self, tokens: Sequence[int]) -> list[int]:
        """A space stands in for an image's cell, and for a token that it lacks."""
        return [token if 0 <= token < self._known_tokens else self._space for token in tokens]


def load_draft_model(request: Load, main: Engine, emit: Listener) -> DraftModel | None:
    """It only saves time, so one that cannot be used is a notice, not a failure."""
    if not (path := request.options.draft_model):
        return None
    device = "cpu" if main.placement.device == "cpu" else request.options.device
    options = LoadOptions(device, main.plan.context, request.options.threads, batch=main.plan.batch)
    try:
        engine = engines.load(Load(path, request.engine, options, is_drafter=True), lambda _: None)
    except (HomespunError, OSError) as error:
        problem = failure_from(error).message
    else:
        if _same_vocabulary(engine.vocabulary, main.vocabulary):
            return DraftModel(engine, main)
        engine.close()
        problem = f"{Path(path).name} has another vocabulary; choose one of the same family."
    emit(Notice(f"The draft model is not used. {problem}"))
    return None
