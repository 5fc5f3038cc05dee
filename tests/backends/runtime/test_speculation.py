import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.events import Notice
from backends.runtime import speculation
from backends.runtime.draft_costs import StepCosts, best_length
from backends.runtime.prompt_lookup import PromptLookupDrafter
from tests.support.data import WINDOW_GGUF
from tests.support.rig import Rig


def test_a_quotation_is_followed_past_a_common_pair():
    tokens = [1, 2, 3, 4, 5, 6, 9, 3, 4, 7, 0]
    drafter = PromptLookupDrafter(tokens)
    tokens += [1, 2, 3, 4]
    assert drafter.draft(2)[0] == [5, 6]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.integers(1, 60))
def test_a_draft_is_what_followed_the_last_pair_before(whole, known):
    tokens = whole[:known]
    drafter = PromptLookupDrafter(tokens)
    for token in whole[known:]:
        tokens.append(token)
        draft, rates = drafter.draft(5)
        wanted = tokens[-2:] + draft[:1]
        places = [at for at in range(len(tokens) - 2) if tokens[at : at + len(wanted)] == wanted]
        assert bool(draft) == bool(places) and all(0 < rate < 1 for rate in rates)


def test_drafts_that_keep_failing_stop_being_made():
    choose, tokens = random.Random(0), [0]
    drafter, lengths = PromptLookupDrafter(tokens), []
    for _ in range(600):
        tokens.append(choose.randrange(12))
        lengths.append(best_length(drafter.draft(15)[1], StepCosts(0.35))[0])
    assert sum(lengths[-200:]) <= 4


def test_the_length_follows_the_measured_cost():
    def settled(for_each_token):
        costs = StepCosts(0.1)
        for _ in range(60):
            costs.note(0, 0.01)
            length, _ = best_length([0.9] * 15, costs)
            costs.note(length, 0.01 * (1 + for_each_token * length))
        return length

    assert settled(1.0) == 0 < settled(0.35) <= 7 < settled(0.02)


def test_one_costly_draft_raises_the_cost_of_every_length():
    costs = StepCosts(0.2)
    costs.note(0, 0.018)
    costs.note(3, 0.055)  # as after 2,000 tokens on a CPU
    assert best_length([0.6] * 15, costs)[0] == 0 < best_length([0.97] * 15, costs)[0]


@pytest.mark.slow
def test_a_draft_model_that_cannot_serve_is_a_notice(tmp_path, smollm_gguf):
    for draft, said in (
        (smollm_gguf("Q8_0"), "another vocabulary"),
        (tmp_path / "gone.gguf", "gone.gguf"),
    ):
        with Rig(WINDOW_GGUF, "llama.cpp", draft_model=str(draft)) as rig:
            (notice,) = [event.text for event in rig.load_events if isinstance(event, Notice)]
            assert said in notice and rig.ask("say otter").text == "otter"


def test_a_drafter_that_has_failed_is_tried_again_where_code_begins(dummy, monkeypatch):
    prose, code = "word " * 30, "`" + "x = 1; " * 8
    path, drafter = dummy(reply=prose + code), dummy("drafter", reply="?" * len(prose) + code)
    monkeypatch.setattr(speculation, "_CODE_FENCE", b"`")  # a token is a byte here
    with Rig(path, "dummy", draft_model=str(drafter)) as rig:
        rig.scheduler.draft_model.share_of_weights = 0.02
        answer = rig.ask("hi", max_tokens=300, repeatable=True, prompt_lookup=False)
    done = answer.done
    assert answer.text == prose + code and done.accepted_tokens > len(code) // 2
    assert done.drafted_tokens - done.accepted_tokens < len(prose) // 3
