"""The sampling rule in numpy. docs/sampling.md states it; engines/mlx_sampler.py is its twin."""

import hashlib
import math
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from backends.sampling import Sampling

Logits = NDArray[np.float32]

BAD_LOGITS = -1  # returned in place of a token when the model produced NaN or infinity
REPETITION_WINDOW = 64
GREEDY_BELOW = 1e-6  # dividing by less overflows float32
_UNIFORM_BITS = 24  # what float32 holds exactly, so both samplers get the same number


class SamplerState:
    """What sampling remembers about one reply."""

    def __init__(self, sampling: Sampling, seed: int, prompt: Sequence[int]) -> None:
        self.sampling = sampling
        self.seed = seed
        self.position = 0
        self._recent = deque(prompt[-REPETITION_WINDOW:], maxlen=REPETITION_WINDOW)
        self._uses: Counter[int] = Counter()

    def accept(self, token: int) -> None:
        self.position += 1
        self._recent.append(token)
        self._uses[token] += 1

    def uniform(self) -> float:
        """A number in [0, 1) that depends only on the seed and the position in the reply."""
        digest = hashlib.blake2b(b"%x:%x" % (self.seed, self.position), digest_size=3).digest()
        return int.from_bytes(digest) / (1 << _UNIFORM_BITS)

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
    """Draw the next token. `logits` is changed in place."""
    penalise(logits, state)
    tokens, weights = survivors(logits, state.sampling)
    if len(tokens) < 2:
        return int(tokens[0]) if len(tokens) else BAD_LOGITS
    reached = weights.cumsum()
    return int(tokens[reached.searchsorted(state.uniform() * reached[-1], side="right")])


def penalise(logits: Logits, state: SamplerState) -> None:
    if bias := state.sampling.logit_bias:
        logits[list(bias)] += np.array(list(bias.values()), np.float32)
    if repeated := state.repeated():
        penalty, values = state.sampling.repetition_penalty, logits[repeated]
        logits[repeated] = np.where(values > 0, values / penalty, values * penalty)
    if deductions := state.deductions():
        logits[list(deductions)] -= np.array(list(deductions.values()), np.float32)


def survivors(logits: Logits, sampling: Sampling) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The tokens that pass every filter, in id order, with unnormalised odds. None if NaN."""
    best = logits.argmax()  # a NaN wins argmax, so this is the check for them too
    peak = float(logits[best])
    if not math.isfinite(peak):
        return np.empty(0, np.intp), np.empty(0)
    if sampling.temperature < GREEDY_BELOW:
        return np.array([best]), np.ones(1)

    judged_at = 1.0 if sampling.temperature_last else sampling.temperature
    # Tokens under (1 - top_p) / vocabulary cannot add up to 1 - top_p, so top-p cuts them all.
    floor = max(sampling.min_p, (1 - sampling.top_p) / len(logits))
    tokens = (logits >= (peak + judged_at * math.log(floor) if floor else -math.inf)).nonzero()[0]
    if 0 < sampling.top_k < len(tokens):
        tokens = _top_k(tokens, logits[tokens], sampling.top_k)
    gaps = np.subtract(logits[tokens], peak, dtype=np.float64)

    if sampling.top_p < 1 and len(tokens) > 1:
        ranked = (-gaps).argsort(kind="stable")
        mass = np.exp(gaps[ranked] / judged_at).cumsum()
        allowed = sampling.top_p * _total_weight(logits, peak, judged_at)
        kept = ranked[: 1 + mass.searchsorted(allowed, side="right")]
        kept.sort()
        tokens, gaps = tokens[kept], gaps[kept]
    return tokens, np.exp(gaps / sampling.temperature)


def _top_k(tokens: NDArray[np.intp], values: Logits, count: int) -> NDArray[np.intp]:
    cutoff = np.partition(values, -count)[-count]
    keep = values > cutoff
    keep[(values == cutoff).nonzero()[0][: count - np.count_nonzero(keep)]] = True
    kept: NDArray[np.intp] = tokens[keep]
    return kept


def _total_weight(logits: Logits, peak: float, temperature: float) -> float:
    weights = logits - np.float32(peak)
    # exp is many times slower where its result is denormal, and those weights count for nothing.
    np.maximum(weights, np.float32(-60 * temperature), out=weights)
    weights *= np.float32(1 / temperature)
    return float(np.exp(weights, out=weights).sum())
