"""What an agent relies on: its preamble is prefilled once, and side requests cost it nothing."""

from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.protocol.requests import ChatCache, Priority
from backends.runtime import kv_swap, prefix_cache, sightings
from tests.support.rig import FILLER, Rig, cache_in, chat

OPTIONS = {"context": 1024, "threads": 1}


@pytest.fixture(autouse=True)
def short_preambles(monkeypatch):
    """The tiny models know only short chats."""
    monkeypatch.setattr(prefix_cache, "SHORTEST", 32)
    monkeypatch.setattr(sightings, "BLOCK", 8)


@pytest.fixture
def cache(tmp_path):
    return cache_in(tmp_path / "caches/prefixes")


def ask(rig, cache, system, *turns):
    options = {"priority": Priority.API, "prefix_cache": cache, "think": False, "max_tokens": 8}
    answer = rig.ask(chat(*turns, system=system), drops_messages=False, repeatable=True, **options)
    rig.scheduler.save_caches()
    return answer


def text_of_length(rig, tokens):
    words = (FILLER * tokens).split()
    encoded = len(rig.engine.vocabulary.encode(" ".join(words[:100])))
    return " ".join(words[: tokens * 100 // encoded])


def saved(cache):
    return sorted(Path(cache.folder).glob("*.cache"))


def test_a_repeated_preamble_outlives_the_engine_and_holds_no_conversation(load, cache, tmp_path):
    files = []
    for folder, words in (
        (cache, ("otter", "lamp")),
        (cache_in(tmp_path / "b/c"), ("river", "seven")),
    ):
        with load(**OPTIONS) as rig:
            rig.engine.fixed_chunk = 32  # a window's size on MLX follows the last chunk's
            system = text_of_length(rig, 100)
            ask(rig, folder, system, f"say {words[0]}")
            ask(rig, folder, system, f"say {words[0]}", words[0], "say green")
            assert saved(folder) == []
            assert ask(rig, folder, system, f"say {words[1]}").done.cached_tokens > 95
        (file,) = saved(folder)
        files.append(file.read_bytes())
    assert files[0] == files[1]
    with load(**OPTIONS) as rig:
        warm = ask(rig, cache, system, "say stone")
        cold = rig.cold(chat("say stone", system=system), think=False, max_tokens=8)
    assert warm.done.cached_tokens > 95 and warm.done.tokens == cold.done.tokens


def test_a_side_request_that_needs_the_cells_costs_the_conversation_nothing(load, cache):
    with load(context=256, threads=1) as rig:
        system = text_of_length(rig, 130)
        first = ask(rig, None, system, "say otter")
        for length in (140, 20, 21, 22, 23):
            ask(rig, None, None, f"{length} {text_of_length(rig, length)}")
        turns = ("say otter", "otter", "say lamp")
        second = ask(rig, None, system, *turns)
        cold = rig.cold(chat(*turns, system=system), think=False, max_tokens=8)
    assert second.done.cached_tokens >= len(first.done.prompt_tokens) - 16
    assert second.done.tokens == cold.done.tokens


@pytest.fixture(params=[True, False], ids=["trims", "checkpoints"])
def model(request, dummy):
    return dummy(trims=request.param)


def test_a_repeat_is_known_after_a_restart_and_only_what_was_repeated_is_saved(model, cache):
    static = FILLER * 3
    for number, today in enumerate(("Monday", "Tuesday", "Friday")):
        answer = ask(Rig(model, "dummy"), cache, f"{static}{today} {FILLER}", f"say {number}")
        assert len(saved(cache)) == min(number, 1)
    assert answer.text == "2" and answer.done.cached_tokens >= len(static)
    assert b",".join(b"%d" % byte for byte in b"day") not in saved(cache)[0].read_bytes()


def test_a_saved_preamble_still_serves_when_the_date_at_its_end_has_changed(model, cache):
    for word, today in (("otter", "Monday"), ("lamp", "Monday"), ("river", "Tuesday")):
        answer = ask(Rig(model, "dummy"), cache, f"{FILLER * 20}It is {today}.", f"say {word}")
    assert answer.text == "river" and answer.done.cached_tokens > len(FILLER * 20) - 200


def test_a_retry_an_edit_or_dropped_turns_make_no_second_conversation(model, cache):
    rig, first = Rig(model, "dummy"), ("say otter", "otter")
    for turns in (
        first[:1],
        first[:1],
        (*first, "say lamp"),
        (*first, "say river"),
        ("say river", "river", "say stone"),
    ):
        ask(rig, cache, FILLER * 3, *turns)
    assert saved(cache) == []


def test_a_locked_prefix_opens_only_with_its_key(model, cache):
    locked = msgspec.structs.replace(cache, key=bytes(range(32)))
    for word in ("otter", "lamp"):
        ask(Rig(model, "dummy"), locked, FILLER * 3, f"say {word}")
    assert b"tokens" not in saved(cache)[0].read_bytes()
    assert ask(Rig(model, "dummy"), locked, FILLER * 3, "say river").done.cached_tokens
    other = ChatCache(cache.folder, cache.budget, bytes(32))
    assert not ask(Rig(model, "dummy"), other, FILLER * 3, "say river").done.cached_tokens


def test_a_side_request_with_the_same_preamble_leaves_a_long_conversation_whole(model):
    rig, system, story = (
        Rig(model, "dummy"),
        FILLER * 10,
        ("the code is 263 " + FILLER * 30, "Noted."),
    )
    first = ask(rig, None, system, *story, "say otter")
    assert ask(rig, None, system, "say title").done.cached_tokens >= len(system)
    second = ask(rig, None, system, *story, "say otter", "otter", "code?")
    assert (
        second.text == "It is 26" and second.done.cached_tokens > len(first.done.prompt_tokens) - 16
    )


def test_with_no_memory_to_swap_into_a_conversation_gives_up_only_its_end(dummy, monkeypatch):
    rig = Rig(dummy(trims=True), "dummy")
    monkeypatch.setattr(kv_swap.system, "memory", lambda: SimpleNamespace(available=0))
    ask(rig, None, FILLER * 65, "say otter")
    ask(rig, None, None, FILLER[::-1] * 5)
    assert ask(rig, None, FILLER * 65, "say otter").done.cached_tokens > 3000


@settings(max_examples=10)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=3),
        max_size=8,
    )
)
def test_conversations_never_mix_however_they_are_swapped(model, cache, rounds):
    rig, turns = Rig(model, "dummy", context=1024), {}
    for together in rounds:
        answers = {}
        for agent, number in set(together):
            code = 100 * agent + number + 100
            history = turns.setdefault(code, [f"the code is {code} {FILLER}", "Noted."])
            messages = chat(*history, "code?", system=FILLER[agent:] * (3 + agent))
            answers[code] = rig.submit(messages, priority=Priority.API, prefix_cache=cache)
            history += ["code?", f"It is {code}."] * (len(history) < 8)
        rig.drain()
        assert all(answer.text == f"It is {code}." for code, answer in answers.items())
    rig.scheduler.save_caches()
