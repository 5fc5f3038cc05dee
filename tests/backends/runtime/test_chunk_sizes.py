"""Prefill on simulated devices, with a simulated clock."""

import random
import time

import pytest

from backends.protocol.requests import Priority
from backends.runtime.chunk_sizer import ChunkSizer
from tests.support.dummy_engine import DummyEngine
from tests.support.rig import Rig, chat

FULL = 512


class Device:
    """A rig on which a prefill pass takes `fixed_s`, and `token_s` for each token."""

    def __init__(self, rig, fixed_s, token_s):
        self.rig, self.now, self.chunks = rig, 0.0, []
        prefill, step = rig.engine.prefill, rig.engine.step

        def timed_prefill(slot, tokens, _):
            self.chunks.append(len(tokens))
            self.now += fixed_s + token_s * len(tokens)
            return prefill(slot, tokens, lambda: False)  # a GPU cannot be interrupted

        def timed_step(feeds):
            self.now += 0.02
            return step(feeds)

        rig.engine.prefill, rig.engine.step = timed_prefill, timed_step

    def waits_until(self, answer):
        """How long each of the scheduler's steps took, which is how long Stop could wait."""
        waits = []
        while not answer.ended:
            before = self.now
            self.rig.step()
            waits.append(self.now - before)
        return waits


@pytest.fixture
def device(dummy, monkeypatch):
    def made(fixed_s, token_s, gpu="works", smallest=32, interruptible=False):
        monkeypatch.setattr(DummyEngine, "chunk_range", (smallest, FULL))
        monkeypatch.setattr(DummyEngine, "interruptible", interruptible)
        rig = Rig(dummy(gpu=gpu, trims=True, reply="z" * 900), "dummy")
        simulated = Device(rig, fixed_s, token_s)
        monkeypatch.setattr(time, "perf_counter", lambda: simulated.now)
        return simulated

    return made


@pytest.mark.parametrize("fixed_s", [0.01, 0.1, 0.3, 0.5, 0.7])
def test_a_mostly_fixed_cost_reaches_a_full_batch_in_five_steps_and_stop_stays_quick(
    device, fixed_s
):
    gpu = device(fixed_s, fixed_s / 5 / FULL)
    assert max(gpu.waits_until(gpu.rig.submit("x" * 3500, max_tokens=1))) < 1
    assert set(gpu.chunks[4:-1]) == {FULL}

    stopped = gpu.rig.submit("y" * 3500)
    gpu.rig.step()
    assert gpu.chunks[-1] == FULL  # though the last prompt ended in a short chunk
    stopped.stop.set()
    assert gpu.waits_until(stopped) == [0]


@pytest.mark.parametrize(("fixed_s", "token_s"), [(0, 0.02), (0.03, 0.004), (0.4, 0.003)])
def test_stop_stays_quick_where_a_full_batch_would_take_seconds(device, fixed_s, token_s):
    gpu = device(fixed_s, token_s)
    assert max(gpu.waits_until(gpu.rig.submit("x" * 3500, max_tokens=1))) < 1
    assert gpu.now < 2.5 * 3500 * token_s


def test_a_device_whose_shortest_pass_takes_over_a_second_still_gets_full_batches(device):
    gpu = device(1.5, 0.001)
    gpu.rig.ask("x" * 3500, max_tokens=1)
    assert set(gpu.chunks[4:-1]) == {FULL}


@pytest.mark.parametrize(
    ("fixed_s", "token_s", "longest"), [(0.02, 0.001, 0.17), (0.3, 0.0005, 0.42)]
)
def test_a_running_reply_waits_little_more_than_the_shortest_pass(
    device, fixed_s, token_s, longest
):
    gpu = device(fixed_s, token_s)
    gpu.rig.ask("w" * 2000, max_tokens=1)
    running = gpu.rig.submit("hi", max_tokens=900, speculates=False)
    gpu.rig.step(3)
    assert max(gpu.waits_until(gpu.rig.submit("x" * 1500, max_tokens=1))) < longest
    assert not running.ended and len(running.text) > 50


def test_idle_work_keeps_to_short_turns(device):
    gpu = device(0.02, 0.0008)
    assert max(gpu.waits_until(gpu.rig.speculative_prefill(chat("x " * 900)))) < 0.16
    title = gpu.rig.submit("y" * 1500, max_tokens=1, priority=Priority.IDLE)
    assert max(gpu.waits_until(title)) < 0.16


def test_a_cpu_takes_full_batches_if_stop_can_interrupt_it_and_else_short_ones(device):
    cpu = device(0.01, 0.004, gpu=None, smallest=16, interruptible=True)
    cpu.rig.ask("x" * 2000, max_tokens=1)
    assert set(cpu.chunks[:-1]) == {FULL}
    cpu = device(0.01, 0.004, gpu=None, smallest=1)
    assert max(cpu.waits_until(cpu.rig.submit("x" * 2000, max_tokens=1))) <= 0.12
    assert min(cpu.chunks[5:-1]) > 20


def passes(sizer, count, seconds_of, start=0):
    """Each pass's size and time."""
    found = []
    for number in range(count):
        size = sizer.size(start, alone=True)
        found.append((size, seconds_of(number, size, start)))
        sizer.note(start, *found[-1])
        start += size
    return found


@pytest.mark.parametrize("stalled", range(6))
def test_chunks_recover_from_a_pass_that_compiled_kernels(stalled):
    found = passes(
        ChunkSizer(32, FULL, True), 24, lambda n, size, _: 0.6 + size / 5000 + 3 * (n == stalled)
    )
    assert {size for size, _ in found[-4:]} == {FULL}


def test_chunks_shrink_as_attention_grows_and_begin_small_in_a_far_longer_chat():
    def seconds_of(_, size, start):
        return 0.1 + size * (1 + start / 4000) / 1500

    found = passes(ChunkSizer(32, FULL, True), 120, seconds_of)
    assert max(seconds for _, seconds in found) < 1 and found[5][0] == FULL > found[-1][0]
    passes(sizer := ChunkSizer(32, FULL, True), 6, seconds_of)
    assert max(seconds for _, seconds in passes(sizer, 10, seconds_of, start=30_000)) < 1


def test_noisy_timings_keep_most_of_the_throughput():
    noise = random.Random(0)
    found = passes(
        ChunkSizer(32, FULL, True),
        60,
        lambda _, size, __: (0.4 + size / 2500) * noise.uniform(0.85, 1.15),
    )
    sizes, times = zip(*found, strict=True)
    assert max(times) < 1 and sum(sizes) / sum(times) > 0.9 * FULL / (0.4 + FULL / 2500)
