"""One position's logits, summarised for the pipe, and their probabilities under any settings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from backends.protocol.results import Candidates
from backends.protocol.sampling_params import Sampling
from backends.sampling.sampler import Logits, SamplerState, penalise, survivors, total_weight

LISTED = 64
_BINS_PER_LOGIT = 32
_DEEPEST = 80  # logits below the best; the rest share one bin
_FILTERS_OFF = {"min_p": 0.0, "top_p": 1.0, "top_k": 0}


def probabilities(logits: Logits, token: int) -> tuple[float, float]:
    """The model's own probabilities for a token, and for its best one."""
    peak = float(logits.max())
    best = 1 / total_weight(logits, peak, 1)
    return float(np.exp(logits[token] - peak)) * best, best


def summarise(
    logits: Logits,
    position: int,
    history: tuple[set[int], dict[int, int]],
    sampled: int,
    piece_of: Callable[[int], str],
) -> Candidates:
    recent, uses = history
    count = min(LISTED, len(logits))
    top = np.argpartition(-logits, count - 1)[:count].tolist()
    possible = np.isfinite(logits)
    tokens = sorted(
        (token for token in {*top, sampled, *recent, *uses} if possible[token]),
        key=lambda token: (-logits[token], token),
    )
    possible[tokens] = False
    rest, peak = logits[possible], logits[tokens[0]]
    bins = (np.minimum(peak - rest, _DEEPEST) * _BINS_PER_LOGIT).astype(np.intp)
    counts, sums = np.bincount(bins), np.bincount(bins, rest)
    return Candidates(
        position,
        tokens,
        logits[tokens].tolist(),
        [piece_of(token) for token in tokens],
        [(float(sums[n] / counts[n]), int(counts[n])) for n in counts.nonzero()[0]],
        [index for index, token in enumerate(tokens) if token in recent],
        {index: uses[token] for index, token in enumerate(tokens) if token in uses},
    )


class CandidateOutcome(NamedTuple):
    place: int  # among the candidates
    before: float  # its probabilities at this temperature, with no filter
    after: float
    cut_by: tuple[str, ...]  # the names of the settings that remove it


class SamplingOutcome(NamedTuple):
    outcomes: list[CandidateOutcome]  # the likeliest first
    kept: int  # of the whole vocabulary


def outcome(candidates: Candidates, sampling: Sampling, most: int = LISTED) -> SamplingOutcome:
    """Expands the histogram to a whole vocabulary, and runs the real sampler on it."""
    values, counts = zip(*candidates.rest, strict=True) if candidates.rest else ((), ())
    tail = np.repeat(np.array(values, np.float32), np.array(counts, np.intp))
    logits = np.concatenate([np.array(candidates.logits, np.float32), tail])
    state = SamplerState(sampling, 0, ())
    state.recall(candidates.recent, candidates.uses)
    penalise(logits, state)
    listed = len(candidates.tokens)

    def probs(settings: Sampling) -> tuple[list[float], list[bool], int]:
        tokens, weights = survivors(logits, settings)
        shares, passed, known = np.zeros(listed), np.zeros(listed, bool), tokens < listed
        shares[tokens[known]], passed[tokens[known]] = weights[known] / weights.sum(), True
        return shares.tolist(), passed.tolist(), len(tokens)

    after, _, kept = probs(sampling)
    unfiltered = replace(sampling, **_FILTERS_OFF)
    before, warm_enough, _ = probs(unfiltered)
    passes = {
        name: probs(replace(unfiltered, **{name: getattr(sampling, name)}))[1]
        for name, off in _FILTERS_OFF.items()
        if getattr(sampling, name) != off
    }
    outcomes = []
    for index in np.argsort(-logits[:listed], kind="stable")[:most].tolist():
        cut_by = tuple(name for name, passed in passes.items() if not passed[index])
        outcomes.append(
            CandidateOutcome(
                index,
                before[index],
                after[index],
                cut_by if warm_enough[index] else ("temperature",),
            )
        )
    return SamplingOutcome(outcomes, kept)
