"""MTP heads and recurrent rollback on llama.cpp.

The head's random weights predict nothing, so its logits are compared with those of a numpy head
that is given the hidden states of one cold pass.
"""

import random
from dataclasses import replace

import llama_cpp
import numpy as np
import pytest

from backends.engines.base import DecodeInput
from backends.engines.llama import mtp
from backends.engines.llama.params import ModelParams, dry_run, head_params
from backends.formats.metadata import read_config
from backends.hardware.system import Memory
from backends.planning import drafting
from backends.planning.planner import best_plan
from backends.protocol.messages import ImagePart, Message, TextPart
from backends.protocol.options import LoadOptions
from backends.protocol.sampling_params import Sampling
from backends.runtime.speculation import Speculator
from backends.sampling.sampler import SamplerState
from tests.support.architectures import qwen35
from tests.support.architectures.fingerprint import distance, scripted
from tests.support.architectures.mtp_reference import ReferenceHead
from tests.support.architectures.writers import write_gguf
from tests.support.files import picture
from tests.support.rig import FILLER, GREEDY, Rig, chat

ROUNDING = 0.05
OPTIONS = {"device": "cpu", "context": 1024, "batch": 128, "threads": 1}
ASKED = chat("say " + FILLER)


def words(count, seed):
    return random.Random(seed).choices(range(20, 250), k=count)


@pytest.fixture(scope="module")
def path(build):
    return build("qwen35", "llama.cpp")


@pytest.fixture
def rig(path):
    with Rig(path, "llama.cpp", **OPTIONS) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def expected(path):
    """The logits of a draft after `tokens`, from a head that has seen those `cells`."""
    head = ReferenceHead()
    with Rig(path, "llama.cpp", **OPTIONS | {"batch": 1024}) as cold:

        def logits(tokens, cells, draft):
            cold.engine.rewind(0, 0)
            cold.engine.prefill(0, tokens[:-1], lambda: False)
            rows = llama_cpp.llama_get_embeddings_nextn(cold.engine._context)
            hidden = np.ctypeslib.as_array(rows, (len(tokens) - 1, cold.engine.config.width))
            cells = list(cells)
            fed, states = [tokens[n] for n in cells], [hidden[n - 1] for n in cells]
            for token in draft:
                row, state = head(fed, states, cells)
                yield row
                fed, states, cells = [*fed, token], [*states, state], [*cells, cells[-1] + 1]

        yield lambda *arguments: np.array(list(logits(*arguments)))


def feed(engine, slot, tokens, start=0):
    """All but the last, in uneven chunks."""
    for at in range(start, len(tokens) - 1, 37):
        engine.prefill(slot, tokens[at : min(at + 37, len(tokens) - 1)], lambda: False)


def guessed(head, tokens, most_behind=1000):
    if (behind := head.behind(tokens)) > 3:
        head.catch_up(tokens, min(behind, most_behind))
    sampler = SamplerState(GREEDY, 0, ())
    sampler.keeps_logits = True
    guesses = head.guesses(tokens, sampler)
    draft, rows = zip(*((next(guesses), sampler.kept_logits) for _ in range(3)), strict=True)
    return list(draft), np.array(rows)


@pytest.fixture
def check(rig, expected):
    def checked(tokens, cells=None, **options):
        draft, rows = guessed(rig.engine.head, tokens, **options)
        wanted = expected(tokens, cells or range(1, len(tokens)), draft)
        assert np.abs(rows - wanted).max() < ROUNDING
        return draft

    return checked


def test_a_cell_that_is_missing_or_misplaced_would_be_noticed(expected):
    tokens = words(40, 0)
    right = expected(tokens, range(1, 40), [30])
    for wrong in (
        expected(tokens, [*range(1, 37), 39], [30]),
        expected([*tokens[:-2], 19, tokens[-1]], range(1, 40), [30]),
    ):
        assert np.abs(right - wrong).max() > 4 * ROUNDING


def test_the_head_follows_chunks_drafts_and_rewinds(rig, check):
    engine, tokens = rig.engine, words(150, 1)
    feed(engine, 0, tokens[:101])
    saved = engine.checkpoint(0)
    feed(engine, 0, tokens, 100)
    engine.head.begin(0, len(tokens), afresh=False)
    for accepted in (1, 3, 0, 2):
        draft = check(tokens)
        engine.step([DecodeInput(0, tokens[-1:], SamplerState(GREEDY, 0, ()), draft)])
        tokens += [*draft[:accepted], 77]
        assert engine.rewind(0, len(tokens) - 1) == len(tokens) - 1  # with no checkpoint
    assert engine.rewind(0, 120, saved) == 100
    feed(engine, 0, tokens := tokens[:100] + words(9, 2), 100)
    check(tokens)


def test_the_head_follows_slots_that_share_steps_and_a_restored_cache(rig, check):
    engine, chats = rig.engine, {2: words(30, 3), 1: words(50, 4)}
    for slot, tokens in chats.items():
        feed(engine, slot, tokens[:-2])
    sampler = SamplerState(GREEDY, 0, ())
    engine.step([DecodeInput(slot, tokens[-3:-1], sampler) for slot, tokens in chats.items()])
    for slot in (1, 2, 1):
        engine.head.begin(slot, len(chats[slot]), afresh=False)
        check(chats[slot])
    (whole,) = engine.export(2, [])
    engine.rewind(1, 0)
    engine.restore(1, [(29, whole)])
    assert list(engine.head.guesses(chats[2], sampler)) == []  # a cache has no hidden states
    feed(engine, 1, tokens := chats[2] + words(10, 5), 29)
    check(tokens, range(30, 40))


def test_the_head_sees_only_what_it_has_room_and_time_for(path, expected, monkeypatch):
    monkeypatch.setattr(mtp, "KEPT_HIDDEN_STATES", 64)
    monkeypatch.setattr(drafting, "_LONGEST_HEAD_CONTEXT", 116)  # a window of 100
    tokens = words(200, 6)
    with Rig(path, "llama.cpp", **OPTIONS) as rig:
        for start, end, most, cells in (
            (0, 100, 1000, range(36, 100)),
            (99, 140, 10, [*range(39, 99), *range(129, 140)]),
            (139, 200, 1000, range(129, 200)),
        ):
            feed(rig.engine, 0, tokens[:end], start)
            draft, rows = guessed(rig.engine.head, tokens[:end], most)
            assert np.abs(rows - expected(tokens[:end], cells, draft)).max() < ROUNDING


def test_a_repeatable_reply_is_guessed_alike_whatever_was_cached(rig, check):
    feed(rig.engine, 0, tokens := words(60, 7))
    check(tokens)
    rig.engine.head.begin(0, 50, afresh=True)
    check(tokens, range(50, 60))


@pytest.mark.parametrize("name", ["qwen35", "qwen35-moe"])
def test_a_head_that_pays_changes_no_reply(build, name):
    """The script leaves both a tie among the same letters, and they break it alike."""
    seeing = (Message("user", (ImagePart(picture("red")), TextPart("colour?"))),)
    with Rig(build(name, "llama.cpp"), "llama.cpp", **OPTIONS) as rig:
        rig.engine.head.share_of_weights = 0.01
        for messages in (ASKED, seeing):
            plain = rig.ask(messages, **scripted(40, speculates=False)).done
            done = rig.ask(messages, **scripted(40, repeatable=True, prompt_lookup=False)).done
            assert distance(done, plain) < ROUNDING and done.accepted_tokens > 10


def test_a_head_that_does_not_pay_is_seldom_run(rig, monkeypatch):
    head, passes, process = rig.engine.head, [], mtp.library.process
    monkeypatch.setattr(
        mtp.library, "process", lambda *given: (passes.append(given[0]), process(*given))[1]
    )
    endless = Sampling(logit_bias=dict.fromkeys(rig.engine.vocabulary.end_tokens, -1000.0))
    done = rig.ask(ASKED, endless, max_tokens=300, repeatable=True, prompt_lookup=False).done
    assert done.sampled_tokens == 300 and 0 < passes.count(head._context) < 25


def test_short_drafts_are_rolled_back_with_no_copy_while_other_slots_move(rig, monkeypatch):
    chats = [chat("say " + word) for word in ("otter", "lamp river", "4711")]
    cold = [rig.ask(messages, **scripted(12, speculates=False)).done for messages in chats]
    copies, checkpoint = [], rig.engine.checkpoint
    monkeypatch.setattr(Speculator, "propose", lambda _, reply, slot, room: [20, 21, 22][:room])
    middle = rig.submit(chats[1], **scripted(12))
    rig.step(4)
    rig.engine.checkpoint = lambda slot: (copies.append(slot), checkpoint(slot))[1]
    rig.step(3)
    assert not copies and not middle.ended
    # Its rollback is still pending as the slots on either side of it are stepped together.
    answers = [rig.submit(messages, **scripted(12)) for messages in chats[::2]]
    rig.drain()
    answers.insert(1, middle)
    assert middle.done.drafted_tokens >= 9
    assert max(distance(a.done, done) for a, done in zip(answers, cold, strict=True)) < ROUNDING


@pytest.mark.parametrize("fault", ["no weights", "no context", "a failed pass"])
def test_a_model_whose_head_is_unusable_still_loads(tmp_path, monkeypatch, fault):
    def refused(*given):
        params = head_params(*given)
        params.type_v, params.flash_attn_type = llama_cpp.GGML_TYPE_Q8_0, 0
        return params

    def failing(*_):
        raise mtp.library.run_error(-3)

    model = qwen35.model()
    model.has_vision = False
    if fault == "no weights":
        model.gguf = {name: v for name, v in model.gguf.items() if not name.startswith("blk.4.")}
    elif fault == "no context":
        monkeypatch.setattr("backends.engines.llama.engine.head_params", refused)
    else:
        monkeypatch.setattr(mtp.MtpHead, "guesses", failing)
    write_gguf(model, path := tmp_path / "broken.gguf", quantised=False)
    with Rig(path, "llama.cpp", **OPTIONS) as rig:
        assert (rig.engine.head, rig.engine.plan.head_bytes) == (None, 0)
        assert len(rig.ask(ASKED, **scripted()).done.tokens) == 8


def test_the_dry_run_sizes_drafting_apart_from_the_rest(path):
    config, options = read_config(path), LoadOptions(context=8192)
    plan = best_plan(config, Memory(10**11, 10**11), [], options)
    said, plain = (
        dry_run(path, ModelParams(config, [], ""), each, options)
        for each in (plan, drafting.with_drafting(config, plan))
    )
    assert replace(said, head_scale=1, rollback_scale=1) == plain
    assert 0.5 < said.head_scale < 1.5 and 0.5 < said.rollback_scale < 1.5
    assert 1 not in (said.head_scale, said.rollback_scale)  # so they were read


def test_a_draft_model_takes_the_heads_place_and_loads_no_head_of_its_own(path):
    with Rig(path, "llama.cpp", draft_model=str(path), **OPTIONS) as rig:
        drafter = rig.scheduler.draft_model.engine
        assert (rig.engine.head, drafter.head, drafter.rollback) == (None, None, 0)
