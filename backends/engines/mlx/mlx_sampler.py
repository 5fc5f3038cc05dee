"""The sampler in MLX, equal to sampling/sampler.py. It never synchronises with the device."""

import math
from typing import Any

import mlx.core as mx

from backends.protocol.sampling_params import Sampling
from backends.sampling.sampler import BAD_LOGITS, GREEDY_BELOW, SamplerState

Array = Any


def sample(logits: Array, state: SamplerState) -> Array:
    """The next token as a lazy scalar, or `BAD_LOGITS`."""
    logits = penalise(logits, state)
    if state.sampling.temperature < GREEDY_BELOW:
        token = mx.argmax(logits)
    else:
        probs = weights(logits, state.sampling)
        reached = mx.cumsum(probs)
        # A parallel sum is not quite monotonic, so filtered tokens are excluded explicitly.
        passed = (reached > state.uniform() * reached[-1]) & (probs > 0)
        token = mx.where(mx.any(passed), mx.argmax(passed), mx.argmax(logits))
    sound = mx.isfinite(mx.max(logits)) & ~mx.any(mx.isnan(logits))
    return mx.where(sound, token.astype(mx.int32), BAD_LOGITS)


def penalise(logits: Array, state: SamplerState) -> Array:
    logits = logits.astype(mx.float32)
    if bias := state.sampling.logit_bias:
        logits = logits.at[mx.array(list(bias))].add(mx.array(list(bias.values())))
    if repeated := state.repeated():
        penalty, tokens = state.sampling.repetition_penalty, mx.array(repeated)
        logits = logits.at[tokens].multiply(mx.where(logits[tokens] > 0, 1 / penalty, penalty))
    if deductions := state.deductions():
        logits = logits.at[mx.array(list(deductions))].subtract(mx.array(list(deductions.values())))
    if (mask := state.mask(logits.size)) is not None:
        logits = mx.where(mx.array(mask), -math.inf, logits)
    return logits


def weights(logits: Array, sampling: Sampling) -> Array:
    """Unnormalised probabilities for every token, 0 for those that a filter cuts."""
    size = logits.size
    if sampling.temperature < GREEDY_BELOW:
        return (mx.arange(size) == mx.argmax(logits)).astype(mx.float32)
    gaps = logits - mx.max(logits)
    judged_at = sampling.filter_temperature
    keep = gaps >= (judged_at * math.log(sampling.min_p) if sampling.min_p else -math.inf)

    most = min(sampling.top_k or size, size)
    if sampling.top_p < 1 or most < size:
        ranked = -mx.sort(-(mx.topk(gaps, most) if most < size else gaps))
        count = mx.array(most)
        if sampling.top_p < 1:
            above = mx.cumsum(mx.exp(ranked / judged_at), inclusive=False)
            count = mx.sum(above <= sampling.top_p * mx.sum(mx.exp(gaps / judged_at)))
        # Tokens level with the last one kept fill the remaining places in id order.
        cutoff = ranked[mx.maximum(count, 1) - 1]
        better, level = gaps > cutoff, gaps == cutoff
        places = count - mx.sum(better)
        keep = keep & (better | (level & (mx.cumsum(level.astype(mx.int32)) <= places)))
    return mx.where(keep, mx.exp(gaps / sampling.temperature), 0.0)
