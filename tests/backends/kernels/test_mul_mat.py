import platform

import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES

from tests.support.ggml_ops import Type

pytestmark = pytest.mark.skipif(
    platform.machine().lower() not in ("x86_64", "amd64"), reason="These kernels are for x86."
)
formats = pytest.mark.parametrize(
    "kind",
    [Type.Q8_0, Type.Q5_0, Type.Q4_0, Type.Q4_K, Type.Q5_K, Type.Q6_K],
    ids=lambda kind: kind.name,
)


def multiply(ggml, kind, weights, inputs, threads=2):
    """The kernel's result, and float64's. `inputs` has three dimensions, and is read with gaps."""
    with ggml.graph():
        w, weights = ggml.tensor(weights, kind)
        x, _ = ggml.tensor(inputs.swapaxes(0, 1), Type.F32)
        out = ggml.op("mul_mat", w, ggml.op("permute", x, 0, 2, 1, 3))
        return ggml.compute(out, (*inputs.shape[:2], len(weights)), threads), inputs @ weights.T


def exact_inputs(random, *shape):
    """Each 32 are whole multiples of a scale, so rounding them to bytes loses nothing."""
    steps = random.integers(-127, 128, (np.prod(shape) // 32, 32))
    steps[:, 7] = random.choice([-127, 127], len(steps))
    return (steps * 2.0 ** random.integers(-10, -4, (len(steps), 1))).reshape(shape)


def assert_close(result, expected, share=2e-5):
    assert np.abs(result - expected).max() <= share * np.abs(expected).max()


@formats
def test_random_shapes_and_threads_give_float64s_result(ggml, kind):
    random, block = np.random.default_rng(kind), GGML_QUANT_SIZES[kind][0]
    for tokens in (*range(1, 20), 31, 70, 133):
        width = block * int(random.integers(1, random.choice([600, 4700]) // block + 1))
        rows = int(random.choice([1, 5, 16, 32, 33, 77]))
        weights = random.normal(0.3, 1, (rows, width)) * random.lognormal(0, 1, width // 16).repeat(
            16
        )
        planes = 2 if tokens % 2 == 0 else 1
        inputs = exact_inputs(random, planes, tokens // planes, width)
        assert_close(*multiply(ggml, kind, weights, inputs, int(random.integers(1, 6))))


@formats
@pytest.mark.parametrize("tokens", [3, 20])
def test_the_largest_products_do_not_saturate(ggml, kind, tokens):
    weights = np.where(np.arange(512) % 32 == 0, [[-1.0], [0], [1]], [[1.0], [1], [-1]])
    inputs = np.ones((1, tokens, 512)) * (-1) ** np.arange(tokens)[:, None]
    assert_close(*multiply(ggml, kind, weights, inputs))


@formats
@pytest.mark.parametrize("size", [0, 1e-12, 1, 1e12])
def test_inputs_of_any_size_are_rounded_to_eight_bits(ggml, kind, size):
    random = np.random.default_rng(0)
    weights, inputs = random.normal(size=(40, 512)), size * random.normal(size=(1, 14, 512))
    assert_close(*multiply(ggml, kind, weights, inputs), share=0.01)


@formats
def test_a_drafted_step_gives_each_token_the_bits_of_a_plain_one(ggml, kind):
    random = np.random.default_rng(0)
    weights, inputs = random.normal(size=(40, 2560)), random.normal(size=(1, 12, 2560))
    alone = [multiply(ggml, kind, weights, inputs[:, [n]], 1)[0][0, 0] for n in range(12)]
    for count in (2, 5, 12):
        assert np.array_equal(
            multiply(ggml, kind, weights, inputs[:, :count], 3)[0][0], alone[:count]
        )


@pytest.mark.parametrize("tokens", [2, 20])
def test_a_token_of_nans_spoils_its_own_result_alone(ggml, tokens):
    inputs = np.ones((1, tokens, 64))
    inputs[0, 1] = np.nan
    result, _ = multiply(ggml, Type.Q8_0, np.ones((3, 64)), inputs)
    assert np.isnan(result[0]).all(1).tolist() == [n == 1 for n in range(tokens)]
