"""Every engine, with each kind of cache. On a chosen GPU, also each way of offloading to it."""

import os
from functools import partial
from itertools import product

import pytest

from backends.formats.metadata import read_config
from tests.support import architectures
from tests.support.data import HYBRID, HYBRID_GGUF, WINDOW, WINDOW_GGUF, needs_mlx
from tests.support.rig import Rig

MODELS = {
    ("llama.cpp", "hybrid"): HYBRID_GGUF,
    ("llama.cpp", "window"): WINDOW_GGUF,
    ("mlx", "hybrid"): HYBRID,
    ("mlx", "window"): WINDOW,
}
DEVICE = os.environ.get("HOMESPUN_TEST_DEVICE")  # so that falling back to the CPU cannot pass
ON_GPU = DEVICE not in (None, "", "cpu")
ENGINES = ("llama.cpp", "mlx")


def offloads(engine, model):
    if not ON_GPU or engine == "dummy":
        return [None]
    if engine == "mlx":
        return [] if DEVICE == "vulkan" else [None]
    return ["all", "some", "none", *["experts_on_cpu"] * (model in architectures.WITH_EXPERTS)]


def cases(pairs):
    return [
        pytest.param(
            (engine, model, offload),
            id="-".join(filter(None, (engine, model, offload))),
            marks=[needs_mlx] * (engine == "mlx"),
        )
        for engine, model in pairs
        for offload in offloads(engine, model)
    ]


def loaded(path, engine, offload, **options):
    if not DEVICE or engine == "dummy":
        return Rig(path, engine, **options)
    if offload:
        layers = len(read_config(path).layers)
        options["gpu_layers"] = {"some": layers // 2, "none": 0}.get(offload, layers + 1)
        options["experts_on_cpu"] = offload == "experts_on_cpu"
    rig = Rig(path, engine, device=DEVICE, **options)
    assert rig.scheduler.info.device == ("cpu" if offload == "none" else DEVICE)
    if offload:  # a load that fails is tried again with fewer
        assert (rig.engine.plan.gpu_layers > layers) == (offload in ("all", "experts_on_cpu"))
    return rig


@pytest.fixture(params=cases([("dummy", "trims"), ("dummy", "refuses"), *MODELS]))
def load(request, dummy):
    engine, model, offload = request.param
    path = MODELS.get((engine, model)) or dummy(trims=model == "trims")
    return partial(loaded, path, engine, offload)


@pytest.fixture
def rig(load):
    with load() as opened:
        yield opened


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Gives the path of an architecture's random model, which is written only once."""
    return partial(architectures.build, folder=tmp_path_factory.mktemp("architectures"))


class RandomCase:
    def __init__(self, build, engine, name, offload):
        self._build, self.engine, self.name, self._offload = build, engine, name, offload

    def load(self, quantised=False, **options):
        path = self._build(self.name, self.engine, quantised=quantised)
        options |= {"context": 1024, "batch": 128, "threads": 1}
        return loaded(path, self.engine, self._offload, **options)


@pytest.fixture(params=cases(product(ENGINES, architectures.NAMES)))
def case(request, build):
    return RandomCase(build, *request.param)


@pytest.fixture(params=cases(product(ENGINES, architectures.WITH_VISION)))
def vision_case(request, build):
    return RandomCase(build, *request.param)


@pytest.fixture(params=["cpu", *[DEVICE] * ON_GPU])
def on_gpu(request):
    return request.param != "cpu"
