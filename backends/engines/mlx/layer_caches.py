"""mlx-lm's cache of one layer: whether it can be trimmed, and copies of it."""

import copy
import io
from typing import Any

import mlx.core as mx
from mlx.utils import tree_map
from mlx_lm.models.cache import KVCache, QuantizedKVCache, load_prompt_cache, save_prompt_cache

from backends.engines.base import Buffer


class _File(io.BytesIO):
    name = "cache.safetensors"  # MLX tells the format by it


def always_trims(layer: Any) -> bool:
    return type(layer) in (KVCache, QuantizedKVCache)


def trims_now(layer: Any) -> bool:
    # A chunked cache says yes even after it has dropped its front.
    return bool(layer.is_trimmable()) and not getattr(layer, "start_position", 0)


def copied(layer: Any) -> Any:
    """A cache whose arrays are new handles on the same data, since caches assign in place."""
    twin = copy.copy(layer)
    twin.state = tree_map(
        lambda value: copy.copy(value) if isinstance(value, mx.array) else value, layer.state
    )
    return twin


def packed(layers: list[Any]) -> Buffer:
    save_prompt_cache(file := _File(), layers)
    return file.getbuffer()


def unpacked(data: Buffer) -> list[Any]:
    layers: list[Any] = load_prompt_cache(_File(data))
    mx.eval([layer.state for layer in layers])  # it is read lazily, and the file is about to go
    return layers
