"""What a draft model is fed, whatever its cache can or cannot undo."""

from itertools import islice

import pytest

from backends.sampling.sampler import SamplerState
from tests.support.rig import GREEDY, Rig


@pytest.fixture(params=[True, False], ids=["trims", "refuses"])
def drafter(request, dummy):
    path = dummy(trims=request.param, reply="z" * 500)
    with Rig(path, "dummy", draft_model=str(path)) as rig:
        yield rig.scheduler.draft_model


def seen_for(drafter, tokens, most_behind=1000):
    """What its cache holds before a draft of three."""
    if (behind := drafter.behind(tokens)) > 3:
        drafter.catch_up(tokens, min(behind, most_behind))
    guesses = drafter.guesses(tokens, SamplerState(GREEDY, 0, ()))
    assert list(islice(guesses, 3)) == list(b"zzz")
    return drafter.engine._slots[0][:-2]


def test_it_skips_the_middle_of_what_it_has_no_time_for_and_goes_on_from_there(drafter):
    tokens = list(range(100))
    seen = tokens[:4] + tokens[83:]
    assert seen_for(drafter, tokens, 20) == seen
    for added in ([122, 1], [122, 122, 122, 2], [3]):
        tokens, seen = tokens + added, seen + added
        assert drafter.behind(tokens) < 8 and seen_for(drafter, tokens) == seen
    tokens += range(130, 180)
    assert seen_for(drafter, tokens, 20)[-21:] == tokens[-21:]


def test_another_reply_does_not_inherit_what_was_skipped(drafter):
    seen_for(drafter, list(range(100)), 20)
    for other in (list(range(30)), [0, 1, 2, *range(100, 200)]):
        assert seen_for(drafter, other) == other
    drafter.begin(0, len(other), afresh=True)
    assert drafter.behind(other) == len(other) - 1


def test_an_image_is_fed_as_spaces(drafter):
    assert seen_for(drafter, [1, 2, -99, -2, -2, 3]) == [1, 2, 32, 32, 32, 3]
