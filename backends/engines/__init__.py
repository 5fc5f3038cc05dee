"""The implementations of `base.Engine`. Each is imported only when it is asked for."""

import contextlib
import importlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import msgspec

from backends.common import plugins
from backends.engines import calibration
from backends.engines.base import Engine
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.options import EngineName, LoadOptions
from backends.protocol.requests import Calibrate, Load, Probe, ServeShard
from backends.protocol.results import EngineReport, Rates
from backends.spawn import is_frozen

_PACKAGES = {"llama.cpp": "llama", "mlx": "mlx"}
_ENTRY_POINTS = {"llama.cpp": "engine", "mlx": "loader"}  # the module with `load` and `probe`
_REMEDIES = {
    "llama.cpp": "Reinstall Homespun. In a source folder, `python3 launch.py` rebuilds the engine.",
    "mlx": "Use llama.cpp, or install MLX from Homespun's source folder: `pip install '.[mlx]'`.",
}
_INSTALLED_REMEDIES = {
    "llama.cpp": "Install Homespun again. Your chats and models are kept.",
    "mlx": "Use llama.cpp. MLX comes only with the download for Apple silicon.",
}


def load(request: Load, emit: Listener) -> Engine:
    module, options = _import(request.engine), request.options
    try:
        engine: Engine = module.load(request, emit)
    except HomespunError as error:
        if request.split or options.cache_type or error.failure.code != "cache_type_unsupported":
            raise
        # The plan chose a quantised KV cache, which this model's head size does not allow.
        plain = LoadOptions(cache_type="f16").over(options)
        engine = module.load(msgspec.structs.replace(request, options=plain), emit)
    return engine


def serve_shard(request: ServeShard, emit: Listener) -> None:
    _import(request.engine).serve_shard(request, emit)


def probe(request: Probe) -> EngineReport:
    report: EngineReport = _import(request.engine).probe(request)
    return report


def calibrate(request: Calibrate) -> Rates:
    writer = _import(request.engine, "synthetic_model")
    options = LoadOptions(device="auto" if request.on_gpu else "cpu")

    @contextlib.contextmanager
    def synthetic(shape: calibration.SyntheticShape) -> Iterator[Engine]:
        with tempfile.TemporaryDirectory(prefix="homespun-") as folder:
            path = Path(folder, "synthetic")
            writer.write_synthetic(path, shape)
            wanted = Load(str(path), request.engine, options)
            with contextlib.closing(load(wanted, lambda _: None)) as engine:
                yield engine

    return calibration.calibrate(synthetic, writer.bits_of, request)


def _import(name: EngineName, part: str = "") -> ModuleType:
    if name in plugins.modules():
        return plugins.module_of(name)
    if name not in _PACKAGES:
        raise HomespunError("unsupported", f"There is no engine named {name}.", "Update Homespun.")
    part = part or _ENTRY_POINTS[name]
    try:
        if name == "mlx":
            importlib.import_module(f"{__name__}.mlx.light_import").import_models_only()
        return importlib.import_module(f"{__name__}.{_PACKAGES[name]}.{part}")
    except (ImportError, OSError, RuntimeError) as error:
        message = f"The {name} engine cannot start: {error}."
        remedies = _INSTALLED_REMEDIES if is_frozen() else _REMEDIES
        raise HomespunError("engine", message, remedies[name]) from error
