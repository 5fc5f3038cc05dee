"""The engines behind the seam in `base`. Each is imported only when it is asked for."""

import importlib
from types import ModuleType

from backends.engines.base import Engine
from backends.events import EngineReport, Listener
from backends.failure import HomespunError
from backends.requests import EngineName, Load

_MODULES = {"llama.cpp": "llama", "mlx": "mlx", "dummy": "dummy"}
_REMEDIES = {
    "llama.cpp": "Reinstall Homespun. In a source folder, `python3 launch.py` rebuilds the engine.",
    "mlx": "Use llama.cpp, or install MLX from Homespun's source folder: `pip install '.[mlx]'`.",
}


def load(request: Load, emit: Listener) -> Engine:
    engine: Engine = _import(request.engine).load(request, emit)
    return engine


def probe(name: EngineName) -> EngineReport:
    report: EngineReport = _import(name).probe()
    return report


def _import(name: EngineName) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    except (ImportError, OSError, RuntimeError) as error:
        message = f"The {name} engine cannot start: {error}."
        raise HomespunError("engine", message, _REMEDIES[name]) from error
