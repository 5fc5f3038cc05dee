"""Gemma 4 12B names tokens that it must never write."""

import pytest

from backends.protocol.sampling_params import Sampling
from tests.support.data import ENGINES
from tests.support.rig import Rig


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_suppressed_token_is_never_sampled(build, engine):
    with Rig(build("gemma4", engine, suppress_tokens=[70]), engine, context=256) as rig:
        wanted = Sampling(temperature=0, logit_bias={70: 1000, 71: 100})
        assert rig.ask("hello", wanted, max_tokens=3).done.tokens == [71] * 3
