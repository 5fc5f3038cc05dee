"""The MLX entry points, which choose between the local engine and the distributed one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_lm

from backends.engines.base import (
    Engine,
)
from backends.engines.mlx.cache_shapes import with_cache_shapes
from backends.engines.mlx.distributed import Leader, follow, modes_of
from backends.engines.mlx.engine import MlxEngine, find_gpus, placed
from backends.engines.mlx.model_classes import model_classes
from backends.engines.placement import load_with_fallback
from backends.formats.metadata import read_config
from backends.formats.model_folder import ModelFolder
from backends.hardware import system
from backends.planning.memory_plan import Plan
from backends.protocol.events import Listener, TryingGpu
from backends.protocol.requests import Load, Probe, ServeShard
from backends.protocol.results import Device, EngineReport


def probe(request: Probe) -> EngineReport:
    gpus = find_gpus() if request.with_gpus else []
    model = _model_class(request.architecture) if request.architecture else None
    version = f"{mx.__version__} with mlx-lm {mlx_lm.__version__}"
    return EngineReport(
        *(mx.__version__, ["cpu", *(gpu.kind for gpu in gpus)], gpus),
        model is not None if request.architecture else None,
        split_version=version * mx.distributed.is_available("ring"),
        split_modes=modes_of(model) if model else [],
    )


def _model_class(architecture: str) -> Any:
    try:
        return model_classes({"model_type": architecture})[0]
    except (ValueError, AttributeError):
        return None


def serve_shard(request: ServeShard, emit: Listener) -> None:
    follow(request, emit)


def load(request: Load, emit: Listener) -> Engine:
    if request.split:
        return Leader(request, request.split, emit)
    config = read_config(path := Path(request.path))
    config = with_cache_shapes(config, ModelFolder(path).config)
    available = [] if request.options.device == "cpu" else find_gpus()
    if available:
        emit(TryingGpu())

    def start(plan: Plan, gpus: Sequence[Device]) -> Engine:
        # MLX has fast CPU matrix products for float32 only.
        widen = (
            not gpus
            and 4 * config.weight_bytes < system.memory().within(request.free_bytes).available
        )
        return MlxEngine(request, config, *placed(config, plan, gpus), widen, emit)

    return load_with_fallback(request, config, available, start, emit)
