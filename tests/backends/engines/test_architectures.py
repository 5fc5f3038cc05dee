"""The contract on random weights in each real layout. The reference is a cold llama.cpp on the CPU.

Both engines hold the same weights, so this also shows that they compute the same model.
"""

import itertools
from functools import cache, partial
from types import SimpleNamespace

import pytest

from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, TextPart
from backends.runtime import scheduler, stepping
from backends.runtime.speculation import Speculator
from tests.support.architectures import NAMES
from tests.support.architectures.fingerprint import distance, scripted
from tests.support.architectures.weights import WINDOW
from tests.support.files import picture
from tests.support.rig import FILLER, Rig, cache_in, chat

pytestmark = pytest.mark.slow

ROUNDING = 0.05  # in log probability
HEADER = 12  # the most tokens between the last checkpoint and the reply
START = ("the code is 263", "Noted.", "say " + FILLER, FILLER)  # longer than the sliding window
ASKED = chat(*START, "say apple river")
LAST_EDITED = chat(*START, "say apple stone")
FIRST_EDITED = chat("the code is 517", *START[1:], "say apple river")


@pytest.fixture(scope="session")
def references(build):
    @cache
    def cold(name, messages):
        with Rig(
            build(name, "llama.cpp"), "llama.cpp", device="cpu", context=256, threads=1
        ) as rig:
            return rig.ask(messages, **scripted(speculates=False)).done

    return cold


@pytest.fixture
def cold(references, case):
    return partial(references, case.name)


@pytest.fixture
def rig(case):
    with case.load() as loaded:
        yield loaded


def assert_equals_cold(rig, cold, messages, **options):
    done = rig.ask(messages, **scripted(**options)).done
    assert done.prompt_tokens == cold(messages).prompt_tokens
    assert distance(done, cold(messages)) < ROUNDING
    return done


@pytest.mark.parametrize("name", NAMES)
def test_one_wrong_word_in_the_cache_would_be_noticed(references, name):
    for other in (FIRST_EDITED, LAST_EDITED):
        assert distance(references(name, ASKED), references(name, other)) > 4 * ROUNDING


def test_a_four_bit_model_loads_and_streams(case):
    with case.load(quantised=True) as rig:
        answer = rig.ask("hello", **scripted(think=False))
        assert rig.scheduler.info.quantisation in ("Q4_0", "4-bit")
        spelt = b"".join(map(rig.engine.vocabulary.token_bytes, answer.done.tokens)).decode()
        assert (answer.text, len(spelt), answer.done.finish_reason) == (spelt, 8, "length")
        assert len([event for event in answer.events if getattr(event, "text", "")]) > 1


def test_regenerating_and_editing_rewind_only_as_far_as_they_must(rig, cold):
    length = len(assert_equals_cold(rig, cold, ASKED).prompt_tokens)
    assert assert_equals_cold(rig, cold, ASKED).cached_tokens >= length - HEADER
    # Until the window's cells are reused. llama.cpp keeps far more of them than MLX does.
    past_the_window = WINDOW + 2 if rig.engine.name == "mlx" else 300
    rig.ask(ASKED, **scripted(past_the_window, seed=1, speculates=False))
    assert assert_equals_cold(rig, cold, LAST_EDITED).cached_tokens > length // 2
    assert_equals_cold(rig, cold, FIRST_EDITED)


def test_chats_that_share_steps_or_take_turns_do_not_mix(rig, cold, monkeypatch):
    for module in (scheduler, stepping):  # so that a busy computer cannot keep them apart
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: 0.0))
    chats = [ASKED, chat("say 4711")]
    sizes, step = [], rig.engine.step
    rig.engine.step = lambda feeds: (sizes.append(len(feeds)), step(feeds))[1]
    answers = [rig.submit(messages, **scripted()) for messages in chats]
    rig.drain()
    assert max(sizes) > 1
    for messages, answer in zip(chats, answers, strict=True):
        assert distance(answer.done, cold(messages)) < ROUNDING
    assert assert_equals_cold(rig, cold, LAST_EDITED).cached_tokens > HEADER


def test_a_saved_cache_comes_back_with_its_checkpoints(case, cold, tmp_path):
    saved = cache_in(tmp_path / "chat")
    with case.load() as rig:
        length = len(rig.ask(ASKED, **scripted(2, cache=saved)).done.prompt_tokens)
        rig.scheduler.save_caches()
    with case.load() as rig:
        rig.ask("otter", **scripted(1))  # so that it comes back to another slot
        assert assert_equals_cold(rig, cold, ASKED, cache=saved).cached_tokens >= length - HEADER
        assert assert_equals_cold(rig, cold, LAST_EDITED, cache=saved).cached_tokens > length // 2


def test_drafts_right_or_wrong_change_nothing(rig, cold, monkeypatch):
    truth, right = cold(ASKED).tokens, itertools.cycle([1, 0, 3, 2])

    def propose(_, reply, slot, room):
        return [*truth[reply.sampled :][: next(right)], 20, 21, 22][: min(3, room)]

    monkeypatch.setattr(Speculator, "propose", propose)
    done = assert_equals_cold(rig, cold, ASKED)
    assert done.drafted_tokens > done.accepted_tokens > 0


def test_a_q8_0_cache_works_or_is_refused_by_name(case, cold, tmp_path):
    if case.engine == "mlx" and case.name in ("gemma4-shared-kv", "gpt-oss"):
        with pytest.raises(HomespunError) as refusal:
            case.load(cache_type="q8_0")
        assert refusal.value.failure.code == "cache_type_unsupported"
        return
    saved = cache_in(tmp_path / "chat")
    with case.load(cache_type="q8_0") as rig:
        rig.ask(ASKED, **scripted(2, cache=saved))
        rig.scheduler.save_caches()
    with case.load(cache_type="q8_0") as rig:
        done = rig.ask(ASKED, **scripted(cache=saved)).done
        assert rig.engine.plan.cache_type == "q8_0"
    assert done.cached_tokens >= len(done.prompt_tokens) - HEADER
    assert distance(done, cold(ASKED)) < distance(done, cold(FIRST_EDITED)) / 3


def test_a_picture_is_read(vision_case, references):
    red, blue = (
        (Message("user", (ImagePart(picture(colour)), TextPart("colour?"))),)
        for colour in ("red", "blue")
    )
    with vision_case.load() as rig:
        done = rig.ask(red, **scripted()).done
    assert distance(done, references(vision_case.name, red)) < ROUNDING
    assert distance(done, references(vision_case.name, blue)) > 4 * ROUNDING
