"""Times an engine on blank models of known shape, so that speed is known before any download."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from backends.engines.base import Engine, Feed
from backends.requests import Calibrate, Rates
from backends.sampler import SamplerState
from backends.sampling import Sampling

HEAD_WIDTH = 64
CONTEXT = 2048
_HEADS_PER_GROUP = 4  # as in most recent models
_NARROW_LAYERS = 10
_DEPTH = 1024
_STEPS_S = 0.25
_LONGEST_READ_S = 1.5
# Well beyond any cache on the chip, so that the weights come from memory as a real model's do.
_CPU_BYTES, _GPU_BYTES = 160e6, 800e6


@dataclass(frozen=True)
class Shape:
    """A Llama whose feed-forward layers are no wider than itself."""

    number_format: str
    width: int
    layers: int

    @property
    def heads(self) -> int:
        return self.width // HEAD_WIDTH

    @property
    def cached_heads(self) -> int:
        return self.heads // _HEADS_PER_GROUP


Blank = Callable[[Shape], AbstractContextManager[Engine]]


def calibrate(blank: Blank, bits_of: Callable[[str], float], request: Calibrate) -> Rates:
    """Narrow models give the cost of a layer and of attention; a wide one, that of its bytes."""
    rates = request.earlier or _time_layers(blank, request.formats[0])
    width, size = (4096, _GPU_BYTES) if request.on_gpu else (2048, _CPU_BYTES)
    byte_s = dict(rates.byte_s)
    for name in request.formats:
        layers = max(1, round(size / (5.5 * width * width * bits_of(name) / 8)))
        with blank(Shape(name, width, layers)) as engine:
            seconds = _step_seconds(engine)
            reading_s = max(seconds / 2, seconds - layers * rates.layer_s)
            byte_s[name] = reading_s / engine.facts.weight_bytes
    return Rates(byte_s, rates.layer_s, rates.attention_s)


def _time_layers(blank: Blank, number_format: str) -> Rates:
    with blank(Shape(number_format, 256, _NARROW_LAYERS)) as engine:
        layer_s = _step_seconds(engine) / _NARROW_LAYERS
    with blank(Shape(number_format, 512, _NARROW_LAYERS)) as engine:
        shallow_s = _step_seconds(engine)
        engine.rewind(0, 0)
        began, depth, chunk = time.perf_counter(), 0, 128
        while depth < _DEPTH and time.perf_counter() - began < _LONGEST_READ_S:
            engine.read(0, [1] * chunk, lambda: False)
            depth += chunk
        attended = sum(layer.attention_width for layer in engine.facts.layers) * depth
        attention_s = max(0.0, _step_seconds(engine) - shallow_s) / attended
    return Rates({}, layer_s, attention_s)


def _step_seconds(engine: Engine) -> float:
    state, token = SamplerState(Sampling(temperature=0), 0, []), 1
    times: list[float] = []
    while len(times) < 4 or (sum(times) < _STEPS_S and len(times) < 48):
        began = time.perf_counter()
        (token,) = engine.step([Feed(0, token, state)])
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])
