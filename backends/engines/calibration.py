"""Times an engine on synthetic models, so that speed can be estimated before any download."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from backends.engines.base import DecodeInput, Engine
from backends.protocol.requests import Calibrate
from backends.protocol.results import Rates
from backends.protocol.sampling_params import Sampling
from backends.sampling.sampler import SamplerState

HEAD_DIM = 64
CONTEXT = 2048
_HEADS_PER_GROUP = 4  # as in most recent models
_THIN_LAYERS = 32
_LARGEST_CHIP_CACHE = 64 << 20
_CHUNK = 128
_DEPTH = CONTEXT - _CHUNK  # the rest is room for the timed steps
_STEPS_S = 0.3
_MAX_PREFILL_S = 1.5
# Well beyond any cache on the chip, so that the weights come from memory as a real model's do.
_CPU_BYTES, _GPU_BYTES = 160e6, 800e6


@dataclass(frozen=True)
class SyntheticShape:
    """A Llama whose feed-forward layers are no wider than itself."""

    number_format: str
    width: int
    layers: int
    heads_per_group: int = _HEADS_PER_GROUP

    @property
    def heads(self) -> int:
        return self.width // HEAD_DIM

    @property
    def kv_heads(self) -> int:
        return self.heads // self.heads_per_group


SyntheticLoader = Callable[[SyntheticShape], AbstractContextManager[Engine]]


def calibrate(
    synthetic: SyntheticLoader, bits_of: Callable[[str], float], request: Calibrate
) -> Rates:
    """A wide model times a weight byte, a thin one a layer, and a long context attention."""
    width, size = (4096, _GPU_BYTES) if request.on_gpu else (2048, _CPU_BYTES)
    wide = {}
    for name in request.formats:
        layers = max(1, round(size / (5.5 * width * width * bits_of(name) / 8)))
        with synthetic(SyntheticShape(name, width, layers)) as engine:
            wide[name] = _step_seconds(engine), layers, engine.config.weight_bytes
    first = request.formats[0]
    rates = request.earlier or _time_layers(
        synthetic, first, wide[first][0] / wide[first][2], request.on_gpu
    )
    byte_s = {
        name: max(seconds / 2, seconds - layers * rates.layer_s) / weights
        for name, (seconds, layers, weights) in wide.items()
    }
    return msgspec.structs.replace(rates, byte_s=rates.byte_s | byte_s)


def _time_layers(
    synthetic: SyntheticLoader, number_format: str, byte_s: float, on_gpu: bool
) -> Rates:
    # A real model's weights push everything else out of the processor's caches at each step.
    cache_evictor = None if on_gpu else np.ones(_LARGEST_CHIP_CACHE, np.uint8)
    with synthetic(SyntheticShape(number_format, 256, _THIN_LAYERS)) as engine:
        seconds = _step_seconds(engine, cache_evictor)
        layer_s = max(seconds / 4, seconds - engine.config.weight_bytes * byte_s) / _THIN_LAYERS
    # Both do as many multiplications, so the difference is the cost of reading a larger cache.
    (grouped_s, width, few), (plain_s, _, many) = (
        _time_attention(synthetic, SyntheticShape(number_format, 2048, 1, group), cache_evictor)
        for group in (_HEADS_PER_GROUP, 1)
    )
    cache_byte_s = min(max(0.0, plain_s - grouped_s) / (many - few), grouped_s / few)
    return Rates({}, layer_s, (grouped_s - few * cache_byte_s) / width, cache_byte_s)


def _time_attention(
    synthetic: SyntheticLoader, shape: SyntheticShape, cache_evictor: NDArray[np.uint8] | None
) -> tuple[float, int, int]:
    """For each token attended to: seconds, multiplications and bytes.

    The shape is wide, so that its keys and values outgrow a core's own cache, as a real chat's do.
    """
    with synthetic(shape) as engine:
        shallow_s = _step_seconds(engine, cache_evictor)
        engine.rewind(0, 0)
        began, depth = time.perf_counter(), 0
        while depth < _DEPTH and time.perf_counter() - began < _MAX_PREFILL_S:
            engine.prefill(0, [1] * _CHUNK, lambda: False)
            depth += _CHUNK
        (layer,) = engine.config.layers
        seconds = max(0.0, _step_seconds(engine, cache_evictor) - shallow_s) / depth
    return seconds, layer.attention_width, layer.token_bytes


def _step_seconds(engine: Engine, cache_evictor: NDArray[np.uint8] | None = None) -> float:
    state, token = SamplerState(Sampling(temperature=0), 0, []), 1
    times: list[float] = []
    deadline = time.perf_counter() + _STEPS_S
    while len(times) < 4 or (time.perf_counter() < deadline and len(times) < 48):
        if cache_evictor is not None:
            cache_evictor[::64].max()
        began = time.perf_counter()
        ((token,),) = engine.step([DecodeInput(0, [token], state)])
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])
