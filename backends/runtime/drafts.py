"""Drafters for speculative decoding: prompt lookup, and a draft model."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from backends import engines
from backends.engines.base import Checkpoint, DecodeInput, Engine, Vocabulary
from backends.planning.memory_plan import LONGEST_DRAFT
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError, failure_from
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Load
from backends.runtime.slots import Slot, Slots, common_prefix_length
from backends.sampling.sampler import BAD_LOGITS, SamplerState

_MATCH_LENGTHS = (3, 4, 6, 10, 20)  # bucket edges; each bucket has its own acceptance rate
_PRIOR_RATES = (0.2, 0.3, 0.45, 0.6, 0.8, 0.93)  # for each bucket, until measured
_MOST_PLACES = 8


class AcceptanceRate:
    """A moving average of how often draft tokens are accepted."""

    def __init__(self, assumed: float) -> None:
        self.value, self._weight = assumed, 4.0

    def note(self, accepted: bool) -> None:
        self._weight = min(self._weight + 1, 40)
        self.value += (accepted - self.value) / self._weight


class PromptLookupDrafter:
    """Drafts what followed the longest earlier match of a growing token list's end.

    Each prediction is compared with the real token, drafted or not, so acceptance rates are
    measured for free.
    """

    def __init__(self, tokens: list[int]) -> None:
        self._tokens = tokens
        self._places: dict[tuple[int, int], list[int]] = {}  # what followed each pair
        self._followed = max(1, len(tokens) - 1)
        for end, pair in enumerate(pairwise(tokens[: self._followed]), 2):
            self._places.setdefault(pair, []).append(end)
        self._rates = [AcceptanceRate(assumed) for assumed in _PRIOR_RATES]
        self._source = self._matched = 0

    def draft(self, most: int) -> tuple[list[int], list[float]]:
        """Draft tokens, and each one's acceptance rate given that those before it are accepted."""
        while self._followed < len(self._tokens):
            self._follow()
        if not self._matched:
            return [], []
        tokens = self._tokens[self._source : self._source + most]
        return tokens, [self._rate(self._matched + n).value for n in range(len(tokens))]

    def _follow(self) -> None:
        tokens, at = self._tokens, self._followed
        self._followed = end = at + 1
        if self._matched:
            accepted = tokens[self._source] == tokens[at]
            self._rate(self._matched).note(accepted)
            self._source, self._matched = self._source + 1, (self._matched + 1) * accepted
        places = self._places.setdefault((tokens[at - 1], tokens[at]), [])
        if self._matched < _MATCH_LENGTHS[-1]:
            # The first is where a quotation most often starts.
            for place in (*reversed(places[-_MOST_PLACES:]), *places[:1]):
                if (length := self._match(place, end)) > self._matched:
                    self._source, self._matched = place, length
        places.append(end)

    def _match(self, place: int, end: int) -> int:
        tokens, length, most = self._tokens, 2, min(place, _MATCH_LENGTHS[-1])
        while length < most and tokens[place - length - 1] == tokens[end - length - 1]:
            length += 1
        return length

    def _rate(self, matched: int) -> AcceptanceRate:
        return self._rates[bisect_right(_MATCH_LENGTHS, matched)]


def _same_vocabulary(one: Vocabulary, other: Vocabulary) -> bool:
    """Sizes may differ by padding."""
    shared = min(one.size, other.size)
    sampled = range(0, shared * 3 // 4, max(1, shared // 500))
    return all(one.token_bytes(token) == other.token_bytes(token) for token in sampled)


class DraftModel:
    """A small model that drafts for one reply at a time.

    It samples with the reply's own random numbers, so where the two models agree on the
    probabilities, they agree on the token.
    """

    def __init__(self, engine: Engine, main: Engine) -> None:
        self.engine = engine
        self.share_of_weights = engine.config.weight_bytes / max(1, main.config.weight_bytes)
        self.token_s = 0.0  # seconds for each token of the last draft
        self._known_tokens = min(engine.vocabulary.size, main.vocabulary.size)
        self._slots, self._slot = Slots(engine), Slot(0)
        self._before_draft: Checkpoint | None = None

    def draft(self, tokens: Sequence[int], sampler: SamplerState, count: int) -> list[int]:
        """Empty while it is still prefilling a long prompt, one chunk for each call."""
        engine, slot = self.engine, self._slot
        shared = min(common_prefix_length(slot.tokens, tokens), len(tokens) - 1)
        self._slots.rewind(slot, shared, self._before_draft)
        self._before_draft = None
        pending = tokens[len(slot.tokens) :]
        if max(pending) >= self._known_tokens or len(tokens) + count >= engine.plan.context:
            return []
        began = time.perf_counter()
        if chunk := pending[:-1][: engine.chunk_range[1]]:
            engine.prefill(slot.index, chunk, lambda: False)
            slot.tokens += chunk
        if engine.needs_checkpoints and slot.tokens:
            self._before_draft = engine.checkpoint(slot.index)
        if len(chunk) > LONGEST_DRAFT + 1:
            return []
        draft = self._sample(pending[-1], sampler.copy(), count)
        self.token_s = (time.perf_counter() - began) / count
        return draft

    def _sample(self, token: int, sampler: SamplerState, count: int) -> list[int]:
        draft: list[int] = []
        self._slot.tokens.append(token)
        while len(draft) < count:
            ((token,),) = self.engine.step([DecodeInput(self._slot.index, [token], sampler)])
            if token == BAD_LOGITS or token >= self._known_tokens:
                self._slots.rewind(self._slot, 0)
                break
            self._slot.tokens.append(token)  # an engine that runs ahead holds it already
            sampler.accept(token)
            draft.append(token)
        return draft


def load_draft_model(request: Load, main: Engine, emit: Listener) -> DraftModel | None:
    """It only saves time, so one that cannot be used is a notice, not a failure."""
    if not (path := request.options.draft_model):
        return None
    device = "cpu" if main.placement.device == "cpu" else request.options.device
    options = LoadOptions(device, main.plan.context, request.options.threads)
    try:
        engine = engines.load(Load(path, request.engine, options), lambda _: None)
    except (HomespunError, OSError) as error:
        problem = failure_from(error).message
    else:
        if _same_vocabulary(engine.vocabulary, main.vocabulary):
            return DraftModel(engine, main)
        engine.close()
        problem = f"{Path(path).name} has another vocabulary; choose one of the same family."
    emit(Notice(f"The draft model is not used. {problem}"))
    return None
