"""Replies that share a forward pass on MLX, against the same replies decoded one at a time."""

import random

import numpy as np
import pytest

from backends.engines.base import DecodeInput
from backends.protocol.messages import ImagePart, Message, TextPart
from backends.protocol.requests import RawPrompt
from backends.sampling.sampler import SamplerState
from tests.backends.engines.test_mlx_caches import built
from tests.support.architectures import NAMES
from tests.support.architectures.fingerprint import SCRIPTED, distance, scripted
from tests.support.architectures.weights import WINDOW
from tests.support.data import HYBRID, needs_mlx
from tests.support.files import picture
from tests.support.rig import Rig, chat, endless

pytestmark = [needs_mlx, pytest.mark.slow]

ROUNDING = 0.02  # in log probability
SLOTS = range(4)
TWO_LAYERS = {"num_hidden_layers": 2, "layer_types": None}
FALCON_H1 = TWO_LAYERS | {  # attention and recurrent state in each layer
    "model_type": "falcon_h1",
    "mamba_d_ssm": 64,
    "mamba_n_heads": 2,
    "mamba_d_head": 32,
    "mamba_d_state": 32,
}
GEMMA_2 = TWO_LAYERS | {"model_type": "gemma2", "rms_norm_eps": 1e-6}  # has its own attention


def on_mlx(*names, fixture="case"):
    cases = [("mlx", name, None) for name in names]
    return pytest.mark.parametrize(fixture, cases, ids=names, indirect=True)


class Walk:
    """Seeded calls to an engine. The seed alone chooses the tokens, so two walks feed the same."""

    def __init__(self, engine, seed, together):
        self.engine, self.random, self.together = engine, random.Random(seed), together
        self.samplers = [SamplerState(SCRIPTED, slot, ()) for slot in SLOTS]
        self.lengths, self.sampled, self.marks = {}, {}, {}
        self.log_probs = []
        for slot, length in zip(SLOTS, (0, 5, WINDOW - 3, WINDOW + 2), strict=True):
            self.samplers[slot].keeps_logits = True
            self.lengths[slot] = engine.rewind(slot, 0)
            if length:
                self.prefill(slot, length)

    def words(self, count):
        return self.random.choices(range(100), k=count)

    def run(self):
        events = [self.prefill, self.checkpoint, self.rewind, self.reload, None]
        self.random.shuffle(events)
        slots = SLOTS
        for event in events:
            self.step(slots, drafts=True)
            if event:
                event(self.random.choice(slots))
            if self.random.random() < 0.5:
                slots = self.random.sample(SLOTS, self.random.randint(1, 3))
        self.step(SLOTS)
        return np.array(self.log_probs)

    def feed(self, slot, drafts):
        tokens = [self.sampled.pop(slot)] if slot in self.sampled else self.words(1)
        odd = self.random.random() if drafts else 1
        tokens += self.words(2 * (odd < 0.1))
        return DecodeInput(slot, tokens, self.samplers[slot], self.words(2 * (0.1 < odd < 0.2)))

    def step(self, slots, drafts=False):
        feeds = [self.feed(slot, drafts) for slot in slots]
        for batch in [feeds] if self.together else [[feed] for feed in feeds]:
            for feed, samples in zip(batch, self.engine.step(batch), strict=True):
                self.lengths[feed.slot] += len(feed.tokens) + len(feed.draft)
                for token in samples:
                    logits = feed.sampler.kept_logits
                    self.log_probs.append(logits - np.logaddexp.reduce(logits))
                    feed.sampler.accept(token)
                    self.sampled[feed.slot] = token

    def settle(self, slot):
        """As the scheduler does when a reply ends: the engine may hold its last token."""
        self.sampled.pop(slot, None)
        self.lengths[slot] = self.engine.rewind(slot, self.lengths[slot] + 1)

    def prefill(self, slot, count=3):
        self.settle(slot)
        self.engine.prefill(slot, self.words(count), lambda: False)
        self.lengths[slot] += count

    def checkpoint(self, slot):
        self.settle(slot)
        self.marks[slot] = self.engine.checkpoint(slot)
        self.step(SLOTS)
        self.rewind(slot)

    def rewind(self, slot):
        self.settle(slot)
        mark = self.marks.pop(slot, None)
        length = self.random.randint(mark.length if mark else 0, self.lengths[slot])
        self.lengths[slot] = self.engine.rewind(slot, length, mark)

    def reload(self, slot):
        self.settle(slot)
        (saved,) = self.engine.export(slot, [])
        self.engine.rewind(slot, 0)
        assert self.engine.restore(slot, [(self.lengths[slot], saved)]) == []


def passes_of(engine, monkeypatch):
    """A list that gets the rows and the tokens a row of each pass through the model."""
    shapes, model = [], type(engine._model)
    call = model.__call__

    def counted(self, tokens, **inputs):
        shapes.append(tokens.shape)
        return call(self, tokens, **inputs)

    monkeypatch.setattr(model, "__call__", counted)
    return shapes


def assert_equals_alone(engine, monkeypatch, seed, passes=((4, 1),)):
    alone = Walk(engine, seed, together=False).run()
    walk = Walk(engine, seed, together=True)
    assert np.abs(walk.run() - alone).max() < ROUNDING
    shapes = passes_of(engine, monkeypatch)
    walk.step(SLOTS)
    assert tuple(shapes) == passes


@on_mlx(*NAMES)
def test_replies_share_one_pass_and_join_leave_and_rewind_unharmed(case, monkeypatch):
    with case.load() as rig:
        assert_equals_alone(rig.engine, monkeypatch, case.name)


@on_mlx("qwen35")
def test_no_pass_runs_ahead_of_a_replys_last_token(case, monkeypatch):
    with case.load() as rig:
        shapes = passes_of(rig.engine, monkeypatch)
        answers = [
            rig.submit(RawPrompt([word]), endless(rig), max_tokens=tokens, speculates=False)
            for word, tokens in ((5, 2), (6, 4))
        ]
        rig.drain()
        assert [len(each.done.tokens) for each in answers] == [2, 4]
        assert sum(rows * length for rows, length in shapes) == 2 + 4


@on_mlx("qwen35")
def test_a_quantised_cache_is_batched(case, monkeypatch):
    with case.load(cache_type="q8_0") as rig:
        assert_equals_alone(rig.engine, monkeypatch, "q8_0")


@pytest.mark.parametrize(
    ("config", "passes"),
    [(FALCON_H1, ((4, 1),)), (GEMMA_2, ((1, 1),) * 4)],
    ids=["falcon_h1", "gemma2"],
)
def test_a_model_is_batched_only_if_its_code_allows(tmp_path, monkeypatch, config, passes):
    with Rig(built(tmp_path, config), "mlx", device="cpu") as rig:
        assert_equals_alone(rig.engine, monkeypatch, 0, passes)


def test_recurrent_state_is_held_once_in_a_batch_and_after_it(tmp_path):
    import mlx.core as mx

    def held():
        mx.synchronize()
        return mx.get_active_memory()

    large_state = {"mamba_d_ssm": 512, "mamba_d_head": 256, "mamba_d_state": 128}
    with Rig(built(tmp_path, FALCON_H1 | large_state), "mlx", device="cpu") as rig:
        walk = Walk(rig.engine, 0, together=False)
        walk.step(SLOTS)
        alone, walk.together = held(), True
        one_state = rig.engine.checkpoint(0).size
        for slots in (SLOTS, SLOTS, [0, 1, 2], [0, 1], [0]):
            walk.step(slots)
            assert held() < alone + one_state


@on_mlx("qwen35", fixture="vision_case")
def test_a_picture_shifts_only_its_own_replys_positions(vision_case, monkeypatch):
    shown = (Message("user", (ImagePart(picture("red")), TextPart("colour?"))),)
    chats = [shown, chat("say otter")]
    with vision_case.load() as rig:
        alone = [rig.ask(messages, **scripted(speculates=False)).done for messages in chats]
        shapes = passes_of(rig.engine, monkeypatch)
        monkeypatch.setattr("time.perf_counter", lambda: 0.0)  # so no prefill waits for its turn
        answers = [rig.submit(messages, **scripted()) for messages in chats]
        rig.drain()
    assert (2, 1) in shapes
    for answer, expected in zip(answers, alone, strict=True):
        assert distance(answer.done, expected) < ROUNDING


def test_running_out_of_memory_in_a_batch_leaves_the_engine_usable(monkeypatch):
    def fail(*_):
        raise RuntimeError("[metal::malloc] Resource limit exceeded.")

    with Rig(HYBRID, "mlx") as rig:
        shapes = passes_of(rig.engine, monkeypatch)
        answers = [rig.submit(RawPrompt([n, n]), **scripted(100)) for n in (70, 71)]
        while rig.scheduler.busy and (2, 1) not in shapes:
            rig.step()
        with monkeypatch.context() as patch:
            patch.setattr("mlx.core.async_eval", fail)
            rig.drain()
        assert [answer.failure.kind for answer in answers] == ["memory", "memory"]
        assert rig.ask("say otter", think=False).text == "otter"
