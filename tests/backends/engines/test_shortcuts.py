"""The contract's second half: no way of saving time changes a reply, and each does save it."""

import itertools
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.protocol.sampling_params import Sampling
from backends.runtime import scheduler, stepping
from backends.runtime.speculation import Speculator
from tests.support.rig import FILLER, GREEDY, cache_in, chat, code_chat, endless

pytestmark = pytest.mark.slow

# Hot enough to wander, over so few tokens that rounding seldom decides a sample.
SAMPLED = Sampling(temperature=5, top_p=1, min_p=0, top_k=4, presence_penalty=1.5)
EARLIER = ("the code is 263", "Noted.", "say " + FILLER * 2, FILLER * 2)  # past the window
HEADER = 20  # the most tokens that a template puts between a question and its answer


def both_ways(rig):
    return [{"sampling": GREEDY}, {"sampling": endless(rig, SAMPLED), "seed": 7, "max_tokens": 12}]


def assert_equals_cold(rig, messages, **options):
    warm = [rig.ask(messages, **way, **options).done for way in both_ways(rig)]
    assert [done.tokens for done in warm] == [
        rig.cold(messages, **way, **options).done.tokens for way in both_ways(rig)
    ]
    return warm[0]


def test_after_typing_only_the_last_word_is_prefilled(rig, record_property):
    for draft in ("…", "say ap", "say apple riv", "say apple rover sto", "say apple river sto"):
        rig.speculative_prefill(chat(*EARLIER, draft))
        rig.drain()
    prefilled = rig.count_prefills()
    done = rig.ask(messages := chat(*EARLIER, "say apple river stone")).done
    record_property("prefilled", f"{sum(prefilled) + 1} of {len(done.prompt_tokens)}")
    assert (
        sum(prefilled) + 1
        == len(done.prompt_tokens) - done.cached_tokens
        <= len(" stone") + HEADER + 4
    )
    assert_equals_cold(rig, messages)


def test_a_finished_question_leaves_nothing_to_prefill(rig):
    rig.speculative_prefill(messages := chat(*EARLIER, "code?"))
    rig.drain()
    done = assert_equals_cold(rig, messages)
    assert done.cached_tokens == len(done.prompt_tokens) - 1


def test_an_edit_of_the_typed_text_rewinds_only_as_far_as_it_must(rig):
    words = ("say " + FILLER).split()
    for count in range(1, len(words) + 1):
        rig.speculative_prefill(chat(*EARLIER, " ".join(words[:count])))
        rig.drain()
    prefilled = rig.count_prefills()
    rig.speculative_prefill(chat(*EARLIER, " ".join([*words[:-3], "lamp", "stone"])))
    rig.drain()
    assert 0 < sum(prefilled) <= len(" green paper lamp")


def test_after_a_restart_and_on_the_fifth_turn_only_the_new_part_is_prefilled(
    load, tmp_path, record_property
):
    cache, turns = cache_in(tmp_path / "chat"), list(EARLIER)
    with load() as rig:
        prefilled = rig.count_prefills()
        for question in ("say otter", "say 4711", "say lamp"):
            prefilled.clear()
            answer = rig.ask(chat(*turns, question), cache=cache)
            turns += [question, answer.text]
        length = len(answer.done.prompt_tokens)
        record_property("fifth turn", f"{sum(prefilled) + 1} of {length}")
        assert sum(prefilled) <= len("4711say lamp") + 3 * HEADER < length
        rig.scheduler.save_caches()
    with load() as rig:
        prefilled = rig.count_prefills()
        answer = rig.ask(chat(*turns, "code?"), cache=cache)
        record_property("restart", f"{sum(prefilled) + 1} of {len(answer.done.prompt_tokens)}")
        assert sum(prefilled) + 1 == len(answer.done.prompt_tokens) - answer.done.cached_tokens
        assert answer.done.cached_tokens >= length - 12
        assert_equals_cold(rig, chat(*turns, "code?"), cache=cache)
    with load() as rig:  # an edit of the last question, as the first thing after a restart
        assert (
            assert_equals_cold(rig, chat(*turns[:-2], "code?"), cache=cache).cached_tokens
            > length // 2
        )


@pytest.mark.parametrize("right", [[3, 0, 1, 2], [0]], ids=["mixed", "all wrong"])
def test_drafts_right_or_wrong_change_nothing(rig, monkeypatch, right):
    messages = chat(*EARLIER, "say apple river 4711")
    for way in both_ways(rig):
        cold, counts = rig.cold(messages, **way).done, itertools.cycle(right)

        def propose(_, reply, slot, room, truth=cold.tokens, counts=counts):
            good = truth[reply.sampled :][: next(counts)]
            return [*good, 99, 98, 97][: min(3, room)]

        monkeypatch.setattr(Speculator, "propose", propose)
        done = rig.ask(messages, token_probs=True, **way).done
        assert (done.tokens, done.trace.tokens) == (cold.tokens, cold.tokens)
        assert done.drafted_tokens > done.accepted_tokens >= (1 if any(right) else 0)
    assert (
        rig.ask(chat(*EARLIER, "code?")).done.tokens
        == rig.cold(chat(*EARLIER, "code?")).done.tokens
    )


def test_a_reply_that_quotes_is_drafted_from_the_prompt(rig, record_property):
    words = "Grüße 🦦 東京"
    done = assert_equals_cold(
        rig, chat(f"say {words}", words, f"say {words}"), repeatable=True, think=False
    )
    record_property("accepted", f"{done.accepted_tokens} of {done.drafted_tokens}")
    assert done.accepted_tokens > 0


def test_a_draft_model_changes_nothing(load, record_property):
    with load() as plain:
        path = plain.load.path
    with load(draft_model=path) as rig:
        rig.scheduler.draft_model.share_of_weights = 0.01
        for question in ("say 4711 93", "code?"):
            done = assert_equals_cold(rig, chat(*EARLIER[:2], question), repeatable=True)
            assert done.accepted_tokens > 0
        done = rig.ask(chat(*EARLIER[:2], "say 5839"), endless(rig, SAMPLED), repeatable=True).done
        record_property("accepted", f"{done.accepted_tokens} of {done.drafted_tokens}")
        assert done.accepted_tokens > done.drafted_tokens // 2  # it uses the same random numbers


def test_replies_that_share_steps_equal_each_alone(rig, monkeypatch):
    for module in (scheduler, stepping):  # so that a busy computer cannot keep them apart
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: 0.0))
    asked = [(code_chat(code), way) for code in (263, 517) for way in both_ways(rig)]
    sizes, step = [], rig.engine.step
    rig.engine.step = lambda feeds: (sizes.append(len(feeds)), step(feeds))[1]
    answers = [rig.submit(messages, **way) for messages, way in asked]
    rig.drain()
    assert max(sizes) > 1
    assert [a.done.tokens for a in answers] == [rig.cold(m, **way).done.tokens for m, way in asked]


ACTIONS = st.tuples(
    st.sampled_from(["type", "type", "edit", "send", "send", "stop", "switch", "rest", "restart"]),
    st.integers(0, 9),
)


@settings(max_examples=4)
@given(actions=st.lists(ACTIONS, min_size=14, max_size=20))
def test_any_mix_of_typing_sending_and_switching_keeps_each_chats_code(load, tmp_path, actions):
    codes = [263, 517, 948, 170, 832]  # more chats than slots
    caches = [cache_in(tmp_path / str(n)) for n in range(len(codes))]  # stale files are part of it
    now, words, typing = 0, ["say"], None
    later = [[] for _ in codes]

    def turns(question):
        return chat(f"the code is {codes[now]}", "Noted.", *later[now][-2:], question)

    with ExitStack() as engine:
        rig = engine.enter_context(load())
        for action, number in actions:
            if typing:
                typing.stop.set()
            if action == "type":
                words = [*words[:3], FILLER.split()[number]]
            elif action == "edit":
                codes[now], words = 111 + 97 * number, ["say"]
            elif action == "switch":
                now = number % len(codes)
            elif action == "rest":
                rig.drain()
                rig.scheduler.save_one_cache()
            elif action == "restart":
                rig.scheduler.save_caches()
                engine.close()
                rig = engine.enter_context(load())
            elif action == "stop":
                stopped = rig.submit(turns("code?"), endless(rig), cache=caches[now])
                rig.step(number)
                stopped.stop.set()
            else:
                assert rig.ask(turns("code?"), cache=caches[now]).text == f"It is {codes[now]}."
                later[now] += [f"say {FILLER.split()[number]}", FILLER.split()[number]]
            typing = rig.speculative_prefill(
                turns(" ".join(words) if number % 3 else "code?"), cache=caches[now]
            )
            rig.step(number)
        assert rig.ask(turns("code?"), cache=caches[now]).text == f"It is {codes[now]}."
