"""One suite for every engine. A stale or mixed-up cache answers with another chat's code."""

import random

import pytest

from backends.protocol.events import Progress
from backends.protocol.messages import Message
from backends.protocol.requests import Priority
from backends.protocol.sampling_params import Sampling
from tests.support.rig import FILLER, chat, code_chat, endless

pytestmark = pytest.mark.slow


def assert_warm_equals_cold(rig, messages, **options):
    warm = rig.ask(messages, **options)
    assert warm.done.tokens == rig.cold(messages, **options).done.tokens
    return warm


def test_a_reply_is_its_tokens_once_each(rig):
    answer = rig.ask("say Grüße 🦦", think=False)
    tokens = answer.done.tokens
    assert (answer.text, answer.done.finish_reason) == ("Grüße 🦦", "stop")
    assert {type(token) for token in tokens + answer.done.prompt_tokens} == {int}
    assert b"".join(map(rig.engine.vocabulary.token_bytes, tokens)).decode() == "Grüße 🦦"


def test_a_limit_of_one_gives_the_first_token(rig):
    whole = rig.ask("say 4711", think=False).done
    one = rig.ask("say 4711", think=False, max_tokens=1)
    assert (one.text, one.done.tokens) == ("4", whole.tokens[:1])
    assert (one.done.finish_reason, one.done.context_full) == ("length", False)


def test_every_end_token_ends_an_empty_reply_cleanly(rig):
    for end in rig.engine.vocabulary.end_tokens:
        answer = rig.ask("say otter", Sampling(logit_bias={end: 1000}))
        assert (answer.text, answer.done.tokens, answer.done.finish_reason) == ("", [], "stop")


def test_a_stop_string_ends_the_answer(rig):
    answer = rig.ask("say 471193", stop=("11",))
    assert (answer.text, answer.done.finish_reason) == ("47", "stop")


def test_editing_the_last_word_resumes_from_before_it(rig):
    start = ("the code is 263", "Noted.", "say lamp green", "lamp green")
    rig.ask(chat(*start, "say apple river"))
    edited = assert_warm_equals_cold(rig, chat(*start, "say apple stone"))
    assert edited.text == "apple stone"
    assert edited.done.cached_tokens > len(edited.done.prompt_tokens) // 2


def test_editing_an_early_message_forgets_the_old_one(rig):
    assert rig.ask(code_chat(263)).text == "It is 263."
    assert assert_warm_equals_cold(rig, code_chat(517)).text == "It is 517."
    assert rig.ask(chat("code?")).text == "No code."


def test_regenerating_twice_gives_a_full_reply_each_time(rig):
    first = rig.ask(code_chat(263, "say 1234", "1234"))
    for _ in range(2):
        again = rig.ask(code_chat(263, "say 1234", "1234"))
        assert (again.text, again.done.tokens) == ("It is 263.", first.done.tokens)
        assert again.done.cached_tokens >= len(again.done.prompt_tokens) - 12


@pytest.mark.parametrize("steps", range(9))
def test_the_reply_after_a_cancellation_is_right(rig, steps):
    stopped = rig.submit(code_chat(263), endless(rig))
    rig.step(steps)
    stopped.stop.set()
    following = rig.submit(code_chat(263))
    rig.step()
    assert stopped.done.finish_reason == "cancelled"
    rig.drain()
    assert following.text == "It is 263."
    assert following.done.tokens == rig.cold(code_chat(263)).done.tokens


def test_a_stop_in_the_middle_of_a_forward_pass_leaves_no_trace(rig):
    messages = code_chat(263, "say lamp", "lamp")
    stopped = rig.submit(messages)
    rig.step(2)
    checks = iter(range(1000))
    stopped.stop.is_set = lambda: next(checks, 1000) > 4  # the scheduler's look, then the engine's
    rig.drain()
    assert stopped.done.finish_reason == "cancelled"
    assert assert_warm_equals_cold(rig, messages).text == "It is 263."


def test_stop_during_a_prompt_of_20000_tokens_takes_one_step(load):
    with load(context=32768) as rig:
        stopped = rig.submit("123456789 " * 2000)
        rig.step(4)
        stopped.stop.set()
        rig.step()
        assert stopped.done.finish_reason == "cancelled"
        assert len(stopped.done.prompt_tokens) > 20000
        assert max(event.done for event in stopped.events if isinstance(event, Progress)) <= 2048
        assert rig.ask(code_chat(263)).text == "It is 263."


def test_interleaved_chats_do_not_mix(rig):
    codes = (263, 517, 948, 170, 832)  # more than there are slots
    for later in ((), ("say otter", "otter")):
        answers = []
        for code in codes:
            answers.append(rig.submit(code_chat(code, *later)))
            rig.step(2)
        rig.drain()
        assert [answer.text for answer in answers] == [f"It is {code}." for code in codes]


def test_a_chat_that_shares_the_start_of_a_long_one_equals_a_cold_run(rig):
    start = ("the code is 263", "Noted.", "say " + FILLER * 3, FILLER * 3)
    # Until the window's cells are reused. llama.cpp keeps far more of them than MLX does.
    length = 150 if rig.engine.name == "mlx" else 900
    rig.ask(chat(*start, "say lamp"), endless(rig), max_tokens=length)
    for later in (("say otter",), ("code?",)):
        assert_warm_equals_cold(rig, chat(*start, *later), max_tokens=8)
    assert assert_warm_equals_cold(rig, code_chat(263)).text == "It is 263."


def test_five_turns_prefill_only_about_the_last_exchange(rig):
    turns, length = [], 0
    for question in ("the code is 263", "say otter", "say 4711", "say lamp", "code?"):
        turns.append(question)
        answer = rig.ask(chat(*turns))
        turns.append(answer.text)
        assert answer.done.cached_tokens >= length - 12  # the previous prompt, less its header
        length = len(answer.done.prompt_tokens)
    assert turns[-1] == "It is 263."


def test_background_work_neither_evicts_nor_delays_the_chat(rig):
    first = rig.ask(code_chat(263))
    for word in ("otter", "lamp", "river", "stone"):
        assert rig.ask(f"say {word}", priority=Priority.API).text == word
    idle = rig.submit("say apple", priority=Priority.IDLE)
    again = rig.submit(code_chat(263))
    while not again.ended:
        assert len(idle.events) == 1
        rig.step()
    rig.drain()
    assert again.done.cached_tokens >= len(first.done.prompt_tokens) - 12
    assert (again.text, idle.text) == ("It is 263.", "apple")


def test_replies_that_outgrow_the_shared_cache_take_turns(load):
    with load(context=256) as rig:
        answers = [rig.submit(f"say {n}", endless(rig), max_tokens=150) for n in (123, 456, 789)]
        rig.drain()
        assert [len(answer.done.tokens) for answer in answers] == [150] * 3
        assert rig.ask(code_chat(263)).text == "It is 263."


def test_a_full_context_is_reported(load):
    with load(context=256) as rig:
        done = rig.ask("say otter", endless(rig), max_tokens=None).done
    assert (done.finish_reason, done.context_full) == ("length", True)
    assert len(done.prompt_tokens) + len(done.tokens) == 256


def test_seeds_of_any_size_repeat_and_differ(rig):
    replies = set()
    for seed in (0, -7, 7, 2**32 - 1, 2**70):
        first, second = (rig.ask("hello", endless(rig), seed, 16).done.tokens for _ in range(2))
        assert first == second
        replies.add(tuple(first))
    assert len(replies) == 5


def test_typed_markers_make_no_control_tokens(rig):
    vocabulary = rig.engine.vocabulary
    typed = "".join(map(vocabulary.token_text, sorted(vocabulary.added_tokens)))

    def prompt_for(text):
        return rig.ask(chat(text, text, text, system=text), max_tokens=1).done.prompt_tokens

    def added(tokens):
        return [token for token in tokens if token in vocabulary.added_tokens]

    prompt = prompt_for(typed)
    assert added(prompt) == added(prompt_for("hello"))
    assert b"".join(map(vocabulary.token_bytes, prompt)).decode().count(typed) == 4


def test_a_random_walk_of_edits_and_stops_never_leaks_a_code(rig):
    choose = random.Random(2)
    for _ in range(25):
        code = choose.choice((263, 517, 948))
        word = choose.choice(("otter", "lamp", "7351"))
        later = [f"say {word}", word] * choose.randrange(3)
        answer = rig.submit(code_chat(code, *later), think=choose.random() < 0.5)
        if choose.random() < 0.4:
            rig.step(choose.randrange(10))
            answer.stop.set()
        rig.drain()
        expected = f"It is {code}."
        assert answer.text == (expected[: len(answer.text)] if answer.stop.is_set() else expected)


def test_a_token_outside_the_vocabulary_is_refused_not_fatal(rig):
    with pytest.raises((ValueError, IndexError)):
        rig.engine.prefill(0, [10**6], lambda: False)
    assert rig.ask("say otter").text == "otter"


def test_a_reply_that_is_given_its_first_tokens_goes_on_the_same_way(rig):
    options = {"sampling": endless(rig), "seed": 3, "token_probs": True}
    whole = rig.ask("hello", max_tokens=12, **options)
    rest = rig.ask("hello", max_tokens=7, prefix=whole.done.tokens[:5], **options)
    assert (rest.done.tokens, rest.text, rest.reasoning) == (
        whole.done.tokens,
        whole.text,
        whole.reasoning,
    )
    assert rest.done.trace.probs[:5] == [None] * 5
    assert rest.done.trace.probs[5:] == pytest.approx(whole.done.trace.probs[5:], rel=0.1, abs=1e-3)
    assert_warm_equals_cold(rig, code_chat(263))


def test_a_reply_that_is_given_its_first_words_says_them_once(rig):
    answer = rig.ask("say 4711", prefix=Message.of("assistant", "47"), think=False)
    assert (answer.text, answer.done.finish_reason) == ("4711", "stop")


def test_the_candidates_are_the_models_own_whatever_the_settings(rig):
    def first(sampling):
        return rig.ask("say 4711", sampling, max_tokens=1, think=False, token_probs=True).done

    plain = first(Sampling(temperature=0)).closest_call
    banned = first(Sampling(logit_bias={plain.tokens[0]: -100}))
    assert (plain.pieces[0], banned.closest_call.logits[:9]) == ("4", plain.logits[:9])
    assert len(plain.tokens) + sum(count for _, count in plain.rest) == rig.engine.vocabulary.size
