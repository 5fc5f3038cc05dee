import time
from dataclasses import replace

import pytest

from backends.protocol.failure import HomespunError
from backends.protocol.requests import Priority
from backends.protocol.sampling_params import Sampling
from backends.runtime.reply import Reply
from tests.support.rig import Rig, chat


def test_nan_at_the_third_step_keeps_the_earlier_text(dummy):
    answer = Rig(dummy(nan_at=3), "dummy").ask("say otter")
    assert (answer.text, answer.failure.kind) == ("ott", "engine")
    assert "NaN" in answer.failure.message


def test_the_window_takes_a_slot_from_a_running_call_which_then_carries_on(dummy):
    rig = Rig(dummy(), "dummy")
    words = [letter * 90 for letter in "abcd"]
    calls = [rig.submit(f"say {word}", priority=Priority.API, max_tokens=99) for word in words]
    rig.step(30)
    mine = rig.submit("say hi")
    while not mine.ended:
        rig.step()
    assert not any(call.ended for call in calls)
    rig.drain()
    assert [answer.text for answer in (mine, *calls)] == ["hi", *words]


def test_checkpoints_keep_to_their_budget_and_the_newest_stays(dummy):
    rig = Rig(dummy(), "dummy")
    rig.engine.plan = replace(rig.engine.plan, checkpoint_bytes=250)
    turns = []
    for number in range(6):
        turns += [f"say {number}", rig.ask(chat(*turns, f"say {number}")).text]
        assert sum(len(slot.checkpoints) for slot in rig.scheduler._slots._slots) <= 2
    done = rig.ask(chat(*turns[:-1])).done
    assert len(done.prompt_tokens) - done.cached_tokens == 11  # just the reply header


def test_an_engine_error_fails_the_reply_and_not_the_next(dummy, monkeypatch):
    rig = Rig(dummy(), "dummy")
    with monkeypatch.context() as patch:
        patch.setattr(rig.engine, "step", lambda _: 1 / 0)
        assert rig.ask("say otter").failure.kind == "bug"
    again = rig.ask("say otter")
    assert (again.text, again.done.cached_tokens) == ("otter", 0)


def test_a_bias_for_an_unknown_token_is_refused(dummy):
    with pytest.raises(HomespunError, match="0 to 260"):
        Rig(dummy(), "dummy").submit("hi", Sampling(logit_bias={261: 1}))


def test_idle_work_that_would_push_the_chat_out_is_not_done(dummy):
    rig = Rig(dummy(trims=True), "dummy", context=200)
    length = len(rig.ask("say " + "x" * 40).done.prompt_tokens)
    sizes = {"a" * 5: "stop", "a" * 70: "cancelled"}
    for text, outcome in sizes.items():
        assert rig.ask(text, priority=Priority.IDLE).done.finish_reason == outcome
    assert rig.ask("say " + "x" * 40).done.cached_tokens == length - 1


def test_a_prefix_that_is_whole_unknown_or_too_long(dummy):
    rig = Rig(dummy(), "dummy", context=64)
    whole = rig.ask("hi", prefix=[ord("a"), 257])
    assert (whole.text, whole.done.finish_reason) == ("a", "stop")
    for start, said in (([999], "another model"), ([97] * 60, "fills the context of 64")):
        with pytest.raises(HomespunError, match=said):
            rig.submit("hi", prefix=start)


def test_a_request_takes_over_from_speculative_prefill_within_one_chunk(dummy):
    rig = Rig(dummy(), "dummy")
    typing = rig.speculative_prefill(chat("x " * 900))
    rig.step(3)
    answer = rig.submit("say hi")
    assert typing.done.finish_reason == "cancelled"
    waiting = rig.speculative_prefill(chat("y " * 900))
    prefilled = rig.count_prefills()
    while not answer.ended:
        rig.step()
    assert sum(prefilled) < 40 and not waiting.ended


def test_a_long_prompt_does_not_freeze_a_running_reply(dummy, monkeypatch):
    rig = Rig(dummy(reply="z" * 3000), "dummy")
    now, step, prefill = [0.0], rig.engine.step, rig.engine.prefill

    def taking(seconds, result):
        now[0] += seconds
        return result

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    rig.engine.step = lambda feeds: taking(0.01, step(feeds))
    rig.engine.prefill = lambda slot, tokens, stop: taking(
        0.01 * len(tokens), prefill(slot, tokens, stop)
    )
    running = rig.submit("hi", max_tokens=2000, speculates=False)
    rig.step(10)
    long, pauses = rig.submit("x" * 600, max_tokens=1), []
    while not long.ended:
        before = now[0]
        rig.step()
        pauses.append(now[0] - before)
    assert max(pauses) < 0.2 and len(running.text) > 400


def test_an_error_while_finishing_a_reply_fails_it(dummy, monkeypatch):
    monkeypatch.setattr(Reply, "finish", lambda *_: 1 / 0)
    assert Rig(dummy(), "dummy").ask("say otter").failure.kind == "bug"
