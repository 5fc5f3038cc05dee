"""The rule, in numpy and in MLX."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError
from backends.protocol.sampling_params import Sampling
from backends.sampling import sampler
from backends.sampling.sampler import BAD_LOGITS, SamplerState
from tests.support.data import needs_mlx, reference


class InNumpy:
    def probs(self, logits, sampling):
        tokens, weights = sampler.survivors(np.array(logits, np.float32), sampling)
        probs = np.zeros(len(logits))
        probs[tokens] = weights / weights.sum()
        return probs

    def sample(self, logits, state):
        return sampler.sample(np.array(logits, np.float32), state)

    def penalised(self, logits, state):
        sampler.penalise(logits := np.array(logits, np.float32), state)
        return logits.tolist()


class InMlx:
    def __init__(self):
        import mlx.core as mx

        from backends.engines.mlx import mlx_sampler

        self.array = lambda logits: mx.array(np.array(logits, np.float32))
        self.rule = mlx_sampler

    def probs(self, logits, sampling):
        weights = np.array(self.rule.weights(self.array(logits), sampling))
        return weights / weights.sum()

    def sample(self, logits, state):
        return self.rule.sample(self.array(logits), state).item()

    def penalised(self, logits, state):
        return self.rule.penalise(self.array(logits), state).tolist()


@pytest.fixture(params=[InNumpy, pytest.param(InMlx, marks=needs_mlx)])
def rule(request):
    return request.param()


def as_written(logits, sampling):
    """The rule word for word, with no shortcut."""
    logits = np.array(logits, np.float64) - max(logits)
    p = np.exp(logits / (1 if sampling.temperature_last else sampling.temperature))
    p /= p.sum()
    kept, above = np.zeros(len(p)), 0
    for rank, token in enumerate(sorted(range(len(p)), key=lambda token: (-logits[token], token))):
        in_top_p = sampling.top_p == 1 or above <= sampling.top_p
        in_top_k = not sampling.top_k or rank < sampling.top_k
        if rank == 0 or (p[token] >= sampling.min_p * p.max() and in_top_p and in_top_k):
            kept[token] = np.exp(logits[token] / sampling.temperature)
        above += p[token]
    return kept / kept.sum()


def test_the_reference_distributions(rule):
    for case in reference("sampler"):
        logits, expected = case.pop("logits"), case.pop("probabilities")
        assert rule.probs(logits, Sampling(**case)) == pytest.approx(expected, abs=1e-4), case


@given(
    logits=st.lists(st.integers(-40, 40).map(lambda n: n / 4), min_size=1, max_size=60),
    sampling=st.builds(
        Sampling,
        temperature=st.sampled_from([0.05, 0.7, 1.0, 4.0]),
        top_p=st.sampled_from([0, 0.3137, 0.9071, 1]),
        min_p=st.sampled_from([0, 0.05, 0.5, 1]),
        top_k=st.integers(0, 70),
        temperature_last=st.booleans(),
    ),
)
@pytest.mark.slow
def test_the_shortcuts_change_nothing(rule, logits, sampling):
    probs = as_written(logits, sampling)
    assert rule.probs(logits, sampling) == pytest.approx(probs, abs=1e-5)
    for seed in range(10):
        state = SamplerState(sampling, seed, [])
        assert rule.sample(logits, state) == probs.cumsum().searchsorted(state.uniform(), "right")


@pytest.mark.slow
def test_samples_follow_the_probabilities(rule):
    state = SamplerState(Sampling(temperature=1, top_p=1, min_p=0.1), 5, [])
    sampled = Counter()
    for _ in range(2000):
        sampled[token := rule.sample(np.log([0.19, 0.01, 0.5, 0.3]), state)] += 1
        state.accept(token)
    assert [sampled[token] / 2000 for token in (0, 2, 3)] == pytest.approx(
        [0.19, 0.5, 0.3], abs=0.03
    )
    assert sampled[1] == 0


@needs_mlx
@given(seed=st.integers(-(2**80), 2**80))
def test_one_seed_samples_one_token_on_both(seed):
    logits = np.random.default_rng(abs(seed)).normal(0, 2, 500)
    state = SamplerState(Sampling(), seed, [])
    assert InNumpy().sample(logits, state) == InMlx().sample(logits, state)


def test_penalties_count_the_right_tokens(rule):
    sampling = Sampling(
        repetition_penalty=2, presence_penalty=0.5, frequency_penalty=0.25, logit_bias={5: 3}
    )
    state = SamplerState(sampling, 0, [4] + [0] * 60 + [1])  # token 4 is pushed out of the last 64
    for token in (2, 2, 3):
        state.accept(token)
    assert rule.penalised([4, -4, 4, -4, 4, 4], state) == [2, -8, 1, -8.75, 4, 7]


@pytest.mark.parametrize("temperature", [0, 0.8])
@pytest.mark.parametrize("logits", [[9, np.nan, 1], [1, np.inf], [-np.inf, -np.inf]])
def test_logits_that_are_not_numbers_are_an_error(rule, logits, temperature):
    assert rule.sample(logits, SamplerState(Sampling(temperature), 0, [])) == BAD_LOGITS


@pytest.mark.parametrize("temperature", [0, 1e-5, 1e-300])
def test_a_tiny_temperature_is_greedy(rule, temperature):
    states = [SamplerState(Sampling(temperature, 1, 0), seed, []) for seed in range(20)]
    assert {rule.sample([30, 30.01, -np.inf, 29.99], state) for state in states} == {1}


@pytest.mark.parametrize("values", [{"top_p": 1.5}, {"temperature": float("nan")}, {"top_k": 0.5}])
def test_a_value_out_of_range_names_the_range(values):
    with pytest.raises(HomespunError, match="from 0 to"):
        Sampling(**values)


def test_a_models_nonsense_is_ignored_and_zero_is_not():
    updated = Sampling().updated({"temperature": 0, "min_p": 0, "top_k": -1, "top_p": None, "x": 1})
    assert updated == Sampling(temperature=0, min_p=0)
