"""Every engine, with each kind of cache."""

import os

import pytest

from tests.support.data import HYBRID, HYBRID_GGUF, WINDOW, WINDOW_GGUF, needs_mlx
from tests.support.rig import Rig

MODELS = {
    ("llama.cpp", "hybrid"): HYBRID_GGUF,
    ("llama.cpp", "window"): WINDOW_GGUF,
    ("mlx", "hybrid"): HYBRID,
    ("mlx", "window"): WINDOW,
}
DEVICE = os.environ.get("HOMESPUN_TEST_DEVICE")  # so that falling back to the CPU cannot pass


@pytest.fixture(
    params=[
        pytest.param((engine, model), id=f"{engine}-{model}", marks=[needs_mlx] * (engine == "mlx"))
        for engine, model in [("dummy", "trims"), ("dummy", "refuses"), *MODELS]
    ]
)
def load(request, dummy):
    engine, model = request.param
    path = MODELS.get(request.param) or dummy(trims=model == "trims")

    def loaded(**options):
        if not DEVICE or engine == "dummy":
            return Rig(path, engine, **options)
        rig = Rig(path, engine, device=DEVICE, **options)
        assert rig.scheduler.info.device == DEVICE
        return rig

    return loaded


@pytest.fixture
def rig(load):
    with load() as loaded:
        yield loaded
