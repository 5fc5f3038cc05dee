from ctypes import c_float
from dataclasses import dataclass, replace

import numpy as np
import pytest

from tests.support.ggml_ops import Type


@dataclass(frozen=True)
class Case:
    tokens: int = 1
    kv_heads: int = 2
    group: int = 3
    key_size: int = 64
    value_size: int = 64
    lengths: tuple[int, ...] = (300,)  # one for each slot
    cache: tuple[Type, Type] = (Type.F16, Type.F16)
    mask: str = "causal"
    listed: bool = True  # a unified cache lists each slot's cells
    sinks: bool = False
    soft_cap: float = 0
    sharpness: float = 1
    threads: int = 2


def random_case(seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    cache = pick(
        *[(Type.F16, Type.F16)] * 4,
        *[(Type.Q8_0, Type.Q8_0)] * 2,
        (Type.Q8_0, Type.F16),
        (Type.Q4_0, Type.Q4_0),
    )
    sizes = (32, 64, 64, 64, 96, 128, 256) + (7, 40, 72, 80, 113) * (cache[0] == Type.F16)
    key_size, tokens = pick(*sizes), pick(1, 1, 1, 2, 3, 4, 5, 8, 16, 32, 33, 47, 130)
    lengths = [tokens + int(random.integers(pick(3, 100, 700))) for _ in range(pick(1, 1, 2, 4))]
    return Case(
        *(tokens, pick(1, 2, 3), pick(1, 2, 3, 4, 7, 8), key_size, pick(key_size, pick(*sizes))),
        *(tuple(lengths), cache, pick("causal", "causal", "window", "holes", "biased", "none")),
        *(pick(True, True, False), pick(True, False, False), pick(0, 0, 2, 50)),
        *(pick(0.1, 1, 1, 8), pick(1, 2, 2, 3, 4, 6)),
    )


class Inputs:
    """Arrays in numpy's order. Cells that a slot does not see hold NaNs, as stale ones may."""

    def __init__(self, case, seed=0):
        self.case, random = case, np.random.default_rng(seed)
        slots, columns = len(case.lengths), max(case.lengths) + 9 * (case.mask != "none")
        lengths = [columns] * slots if case.mask == "none" else case.lengths
        streams, cells = (1, slots * columns) if case.listed else (slots, columns)
        heads = case.kv_heads * case.group
        self.queries = case.sharpness * random.normal(
            size=(slots, heads, case.tokens, case.key_size)
        )
        self.keys, self.values = (
            random.normal(size=(streams, cells, case.kv_heads, size))
            * random.lognormal(0, 0.5, (streams, cells, case.kv_heads, 1))
            for size in (case.key_size, case.value_size)
        )
        self.sinks = random.normal(2, 3, heads)
        self.cells = np.tile(np.arange(columns), (slots, 1))
        if case.listed:
            self.cells = np.sort(random.permutation(cells).reshape(slots, columns))
        self.mask = np.stack([self._mask(length, columns, random) for length in lengths])
        for slot, unseen in enumerate(np.isinf(self.mask).all(1)):
            for cache, kind in zip((self.keys, self.values), case.cache, strict=True):
                cache[slot % streams, self.cells[slot, unseen]] = (
                    np.nan if kind == Type.F16 else 1e4
                )
            self.cells[slot, lengths[slot] :] = -1

    def _mask(self, length, columns, random):
        behind = np.arange(length - self.case.tokens, length)[:, None] - np.arange(columns)
        shown = {
            "window": (behind >= 0) & (behind < 70),
            "holes": (behind >= 0) & (random.random(behind.shape) < random.choice([0.01, 0.6])),
            "none": np.ones(behind.shape, bool),
        }.get(self.case.mask, behind >= 0)
        return np.where(
            shown, random.normal(size=behind.shape) * (self.case.mask == "biased"), -np.inf
        )


def run(ggml, inputs):
    """The kernel's result, and float64's."""
    case = inputs.case
    slots, heads, tokens, _ = inputs.queries.shape
    with ggml.graph():
        q, queries = ggml.tensor(inputs.queries, Type.F32)
        k, keys = ggml.tensor(inputs.keys, case.cache[0])
        v, values = ggml.tensor(inputs.values, case.cache[1])
        m, masks = ggml.tensor(inputs.mask[:, None], Type.F16)
        k, v = (ggml.op("permute", cache, 0, 2, 1, 3) for cache in (k, v))
        numbers = map(c_float, (case.key_size**-0.5, 0, case.soft_cap))
        if case.listed:
            cells, _ = ggml.tensor(inputs.cells, Type.I32)
            out = ggml.op("flash_attn_ext_rows", q, k, v, m, cells, *numbers)
        else:
            out = ggml.op("flash_attn_ext", q, k, v, None if case.mask == "none" else m, *numbers)
        if case.sinks:
            ggml.call("flash_attn_ext_add_sinks", out, ggml.tensor(inputs.sinks, Type.F32)[0])
        result = ggml.compute(out, (slots, tokens, heads, case.value_size), case.threads)
    expected = [
        attend(
            inputs, queries[n], keys[n % len(keys), own], values[n % len(keys), own], masks[n, 0]
        )
        for n, own in enumerate(inputs.cells)
    ]
    return result, np.stack(expected)


def attend(inputs, queries, keys, values, mask):
    case = inputs.case
    keys, values = (np.nan_to_num(x).repeat(case.group, 1).swapaxes(0, 1) for x in (keys, values))
    scores = queries @ keys.swapaxes(1, 2) / np.sqrt(case.key_size)
    if case.soft_cap:
        scores = case.soft_cap * np.tanh(scores / case.soft_cap)
    scores += mask
    sinks = inputs.sinks[:, None, None] if case.sinks else -1e300
    top = np.maximum(scores.max(-1, keepdims=True), sinks)
    weights = np.exp(scores - top)
    return (weights @ values / (weights.sum(-1, keepdims=True) + np.exp(sinks - top))).swapaxes(
        0, 1
    )


def assert_close(result, expected, case):
    assert (
        np.abs(result - expected).max()
        < 2e-5 * max(1, case.sharpness) * np.abs(expected).max() + 1e-9
    )


@pytest.mark.parametrize("first_seed", range(0, 120, 20))
def test_random_shapes_masks_and_threads_give_float64s_result(ggml, first_seed):
    for seed in range(first_seed, first_seed + 20):
        case = random_case(seed)
        assert_close(*run(ggml, Inputs(case, seed)), case)


@pytest.mark.parametrize("tokens", [1, 8, 40])
def test_a_long_context_gathers_no_error(ggml, tokens):
    case = Case(tokens, kv_heads=1, lengths=(12_000,), sharpness=2)
    assert_close(*run(ggml, Inputs(case)), case)


@pytest.mark.parametrize("tokens", [1, 8, 40])
def test_a_slot_gives_the_same_bits_whatever_other_slots_hold(ggml, tokens):
    shared = Inputs(Case(tokens, lengths=(150, 900, 41), threads=3))
    alone = Inputs(replace(shared.case, lengths=(150,)))
    own = shared.cells[0, :150]
    alone.queries = shared.queries[:1]
    alone.keys[0, :150], alone.values[0, :150] = shared.keys[0, own], shared.values[0, own]
    assert np.array_equal(run(ggml, shared)[0][0], run(ggml, alone)[0][0])


@pytest.mark.parametrize("tokens", [2, 8, 40])
@pytest.mark.parametrize("cache", ["keys", "values"])
def test_a_nan_reaches_the_tokens_that_see_it_and_no_others(ggml, tokens, cache):
    inputs = Inputs(Case(tokens))
    getattr(inputs, cache)[0, inputs.cells[0, 299], :, 5] = np.nan
    result, expected = run(ggml, inputs)
    assert np.isnan(result[0, -1]).all()
    assert_close(result[0, :-1], expected[0, :-1], inputs.case)
    getattr(inputs, cache)[0, inputs.cells[0, 40], :, 5] = np.nan
    assert np.isnan(run(ggml, inputs)[0]).any(-1).all()
