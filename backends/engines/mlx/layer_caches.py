"""mlx-lm's cache of one layer: whether it can be quantised or trimmed, and copies of it."""

import copy
import io
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx.utils import tree_map
from mlx_lm.models.cache import (
    KVCache,
    QuantizedKVCache,
    load_prompt_cache,
    make_prompt_cache,
    save_prompt_cache,
)

from backends.engines.base import Buffer
from backends.engines.mlx.errors import reason_of
from backends.protocol.failure import HomespunError


class _File(io.BytesIO):
    name = "cache.safetensors"  # MLX tells the format by it


def new_cache(model: Any, bits: int | None) -> list[Any]:
    """Only the layers that keep the whole context can be quantised, and only they grow."""
    return [
        QuantizedKVCache(group_size=32, bits=bits) if bits and type(layer) is KVCache else layer
        for layer in make_prompt_cache(model)
    ]


def check_quantisable(model: Any, bits: int, path: Path) -> None:
    """Ask the model, by building a pass. That computes nothing, so no weight is read."""
    token, cache = mx.array([[0]]), new_cache(model, bits)
    model(token, cache=new_cache(model, None))  # a failure here is not the cache type's
    try:
        model(token, cache=cache)
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        reason = reason_of(error)
        if "sinks" in reason:
            reason = "it has attention sinks"
        elif len(cache) < len(model.layers):
            reason = "some of its layers share their keys and values"
        raise HomespunError(
            "unsupported",
            f"{path} cannot use a quantised cache on MLX: {reason}.",
            "Set its cache type to automatic.",
            str(error),
            "cache_type_unsupported",
        ) from None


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
    save_prompt_cache(file := _File(), [*map(_without_trimmed, layers)])
    return file.getbuffer()


def _without_trimmed(layer: Any) -> Any:
    """Trimming only moves an offset, so the cells past it still hold what was said there."""
    twin = copy.copy(layer)
    if hasattr(layer, "caches"):
        twin.caches = [*map(_without_trimmed, layer.caches)]
    elif getattr(layer, "keys", None) is not None:
        held = layer.offset - getattr(layer, "start_position", 0)
        twin.keys, twin.values = tree_map(lambda a: a[..., :held, :], (layer.keys, layer.values))
    return twin


def unpacked(data: Buffer) -> list[Any]:
    layers: list[Any] = load_prompt_cache(_File(data))
    mx.eval([layer.state for layer in layers])  # it is read lazily, and the file is about to go
    return layers
