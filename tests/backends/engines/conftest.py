"""Every engine, with each kind of cache. On a chosen GPU, also each way of offloading to it."""

import os
from functools import partial
from importlib.util import find_spec
from itertools import product

import pytest

from backends import engines
from backends.formats.metadata import read_config
from backends.protocol.events import Notice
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
os.environ["MLX_ENABLE_TF32"] = "0"  # or a recent GPU rounds float32 products to 10 bits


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


@pytest.fixture(autouse=ON_GPU and DEVICE != "vulkan" and find_spec("mlx") is not None)
def mlx_in_float32(monkeypatch):
    """As on the CPU. Half precision alone moves a log probability by more than the tests allow."""
    loader = engines._import("mlx")
    engine = loader.MlxEngine
    monkeypatch.setattr(loader, "MlxEngine", lambda *given: engine(*given[:-2], True, given[-1]))


def loaded(path, engine, offload, **options):
    if not DEVICE or engine == "dummy":
        return Rig(path, engine, **options)
    if offload:
        layers = len(read_config(path).layers)
        options["gpu_layers"] = {"some": layers // 2, "none": 0}.get(offload, layers + 1)
        options["experts_on_cpu"] = offload == "experts_on_cpu"
    rig = Rig(path, engine, device=DEVICE, **options)
    notices = [event.text for event in rig.load_events if isinstance(event, Notice)]
    assert rig.scheduler.info.device == ("cpu" if offload == "none" else DEVICE), notices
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
