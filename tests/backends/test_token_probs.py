import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.sampling_params import Sampling
from backends.sampling import token_probs
from backends.sampling.sampler import SamplerState, penalise, survivors

SETTINGS = st.builds(
    Sampling,
    temperature=st.sampled_from([0, 0.3, 0.8, 1, 2, 5]),
    top_p=st.sampled_from([1, 0.99, 0.9, 0.5]),
    min_p=st.sampled_from([0, 0.001, 0.05]),
    top_k=st.sampled_from([0, 3, 500]),
    repetition_penalty=st.sampled_from([1, 1.5]),
    presence_penalty=st.sampled_from([0, 2, -2]),
    temperature_last=st.booleans(),
)


@given(SETTINGS, st.integers(0, 1000), st.sampled_from([1.0, 3.0]))
def test_the_chart_equals_the_sampler_on_the_whole_vocabulary(sampling, seed, spread):
    """Flat logits put most of the mass beyond the tokens that are listed."""
    logits = np.random.default_rng(seed).normal(0, spread, 20_000).astype(np.float32)
    logits[:5] = -np.inf
    state = SamplerState(sampling, 0, [7, 8])
    for token in (int(logits.argmax()), 9, 9):
        state.accept(token)
    found = token_probs.summarise(logits, 3, state.history(), 9, str)
    charted = token_probs.outcome(found, sampling)

    penalise(logits, state)
    tokens, weights = survivors(logits, sampling)
    truth = dict(zip(tokens.tolist(), weights / weights.sum(), strict=True))
    for candidate in charted.outcomes[:20]:
        assert candidate.after == pytest.approx(
            truth.get(found.tokens[candidate.place], 0), rel=0.03
        )
        assert bool(candidate.cut_by) == (found.tokens[candidate.place] not in truth)
    assert charted.kept == pytest.approx(len(truth), rel=0.05)
    assert len(found.tokens) + len(found.rest) < 1000
