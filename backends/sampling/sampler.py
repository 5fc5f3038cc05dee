"""The sampler in numpy, as docs/sampling.md states it. engines/mlx/mlx_sampler.py must match."""

import hashlib
import math
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from backends.protocol.sampling_params import Sampling

Logits = NDArray[np.float32]
Tokens = NDArray[np.intp]

BAD_LOGITS = -1  # returned in place of a token when the model produced NaN or infinity
REPETITION_WINDOW = 64
GREEDY_BELOW = 1e-6  # dividing by less overflows float32
_FEW = 24  # candidates; up to here plain Python is quicker than numpy
_UNIFORM_BITS = 24  # what float32 holds exactly, so both samplers get the same number


class SamplerState:
    """What sampling remembers about one reply."""

    def __init__(self, sampling: Sampling, seed: int, prompt: Sequence[int]) -> None:
        self.sampling = sampling
        self.seed = seed
        self.position = 0
        self.keeps_logits = False
        self.kept_logits: Logits | None = None  # of the last sample, before any penalty
        self.forbidden: NDArray[np.bool_] | None = None  # by a grammar, for the next token
        words = (token for token in prompt[-REPETITION_WINDOW:] if token >= 0)  # not images
        self._recent = deque(words, maxlen=REPETITION_WINDOW)
        self._uses: Counter[int] = Counter()

    def accept(self, token: int) -> None:
        self.position += 1
        self._recent.append(token)
        self._uses[token] += 1

    def uniform(self) -> float:
        """A number in [0, 1) that depends only on the seed and the position in the reply."""
        digest = hashlib.blake2b(b"%x:%x" % (self.seed, self.position), digest_size=3).digest()
        return int.from_bytes(digest) / (1 << _UNIFORM_BITS)

    def copy(self) -> "SamplerState":
        twin = SamplerState(self.sampling, self.seed, ())
        twin.position = self.position
        twin.recall(list(self._recent), self._uses)
        return twin

    def history(self) -> tuple[set[int], dict[int, int]]:
        """The recent tokens and the reply's counts, whether or not a penalty is on."""
        return set(self._recent), dict(self._uses)

    def recall(self, recent: Sequence[int], uses: Mapping[int, int]) -> None:
        """Take on another state's `history`."""
        self._recent, self._uses = deque(recent, maxlen=REPETITION_WINDOW), Counter(uses)

    def mask(self, size: int) -> NDArray[np.bool_] | None:
        """`forbidden`, for a model whose output is longer or shorter than its vocabulary."""
        if (mask := self.forbidden) is None or len(mask) == size:
            return mask
        return np.pad(mask[:size], (0, max(0, size - len(mask))), constant_values=True)

    def repeated(self) -> list[int]:
        """The tokens that the repetition penalty scales."""
        return [] if self.sampling.repetition_penalty == 1 else list(set(self._recent))

    def deductions(self) -> dict[int, float]:
        """What the presence and frequency penalties subtract, by token."""
        presence, frequency = self.sampling.presence_penalty, self.sampling.frequency_penalty
        if not presence and not frequency:
            return {}
        return {token: presence + frequency * uses for token, uses in self._uses.items()}


def sample(logits: Logits, state: SamplerState) -> int:
    """Sample the next token. `logits` is changed in place."""
    if state.keeps_logits:
        state.kept_logits = logits.copy()
    penalise(logits, state)
    tokens, peak = _candidates(logits, state.sampling)
    if len(tokens) < 2:
        return int(tokens[0]) if len(tokens) else BAD_LOGITS
    uniform = state.uniform()
    if len(tokens) <= _FEW:
        gaps = {token: logits.item(token) - peak for token in tokens.tolist()}
        if (token := _sample_few(gaps, state.sampling, uniform)) is not None:
            return token
    tokens, weights = _after_top_p(logits, tokens, peak, state.sampling)
    reached = weights.cumsum()
    return int(tokens[reached.searchsorted(uniform * reached[-1], side="right")])


def penalise(logits: Logits, state: SamplerState) -> None:
    if bias := state.sampling.logit_bias:
        logits[list(bias)] += np.array(list(bias.values()), np.float32)
    if repeated := state.repeated():
        penalty, values = state.sampling.repetition_penalty, logits[repeated]
        logits[repeated] = np.where(values > 0, values / penalty, values * penalty)
    if deductions := state.deductions():
        logits[list(deductions)] -= np.array(list(deductions.values()), np.float32)
    if (mask := state.mask(len(logits))) is not None:
        np.putmask(logits, mask, -np.inf)


def survivors(logits: Logits, sampling: Sampling) -> tuple[Tokens, NDArray[np.float64]]:
    """The tokens that pass every filter, in id order, with their weights. Empty on NaN."""
    tokens, peak = _candidates(logits, sampling)
    if len(tokens) < 2:
        return tokens, np.ones(len(tokens))
    return _after_top_p(logits, tokens, peak, sampling)


def _candidates(logits: Logits, sampling: Sampling) -> tuple[Tokens, float]:
    """The tokens that pass min-p and top-k and might pass top-p, and the best logit."""
    best = logits.argmax()  # a NaN wins argmax, so this is the check for them too
    peak = logits.item(best)
    if not math.isfinite(peak):
        return np.empty(0, np.intp), peak
    if sampling.temperature < GREEDY_BELOW:
        return np.array([best]), peak
    # Tokens under (1 - top_p) / vocabulary cannot add up to 1 - top_p, so top-p cuts them all.
    floor = max(sampling.min_p, (1 - sampling.top_p) / len(logits))
    lowest = peak + sampling.filter_temperature * math.log(floor) if floor else -math.inf
    tokens = (logits >= lowest).nonzero()[0]
    if 0 < sampling.top_k < len(tokens):
        tokens = _top_k(tokens, logits[tokens], sampling.top_k)
    return tokens, peak


def _after_top_p(
    logits: Logits, tokens: Tokens, peak: float, sampling: Sampling
) -> tuple[Tokens, NDArray[np.float64]]:
    gaps = np.subtract(logits[tokens], peak, dtype=np.float64)
    if sampling.top_p < 1:
        ranked = (-gaps).argsort(kind="stable")
        mass = np.exp(gaps[ranked] / sampling.filter_temperature).cumsum()
        allowed = sampling.top_p * total_weight(logits, peak, sampling.filter_temperature)
        kept = ranked[: 1 + mass.searchsorted(allowed, side="right")]
        kept.sort()
        tokens, gaps = tokens[kept], gaps[kept]
    return tokens, np.exp(gaps / sampling.temperature)


def _sample_few(gaps: dict[int, float], sampling: Sampling, uniform: float) -> int | None:
    """The token, if it is the same wherever top-p cuts these few candidates. It mostly is.

    That saves summing the vocabulary, and a dozen numpy calls that are slow because each
    forward pass empties the processor's caches.
    """
    ranked = sorted(gaps, key=gaps.__getitem__, reverse=True)
    mass = list(accumulate(math.exp(gaps[token] / sampling.filter_temperature) for token in ranked))
    surely_kept = 1 + bisect_right(mass, sampling.top_p * mass[-1])
    sampled = set()
    for count in range(min(surely_kept, len(ranked)), len(ranked) + 1):
        kept = sorted(ranked[:count])
        reached = list(accumulate(math.exp(gaps[token] / sampling.temperature) for token in kept))
        sampled.add(kept[bisect_right(reached, uniform * reached[-1])])
    return sampled.pop() if len(sampled) == 1 else None


def _top_k(tokens: Tokens, values: Logits, count: int) -> Tokens:
    cutoff = np.partition(values, -count)[-count]
    keep = values > cutoff
    keep[(values == cutoff).nonzero()[0][: count - np.count_nonzero(keep)]] = True
    kept: Tokens = tokens[keep]
    return kept


def total_weight(logits: Logits, peak: float, temperature: float) -> float:
    weights = logits - np.float32(peak)
    # exp is many times slower where its result is denormal, and those weights count for nothing.
    np.maximum(weights, np.float32(-60 * temperature), out=weights)
    weights *= np.float32(1 / temperature)
    return float(np.exp(weights, out=weights).sum())
