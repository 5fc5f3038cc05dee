"""Asks mlx-lm's own model class what each layer's cache takes."""

from dataclasses import replace
from typing import Any

import mlx.core as mx
from mlx.utils import tree_flatten
from mlx_lm.models.cache import KVCache, RotatingKVCache, make_prompt_cache

from backends.engines.mlx.model_classes import model_classes
from backends.formats.model_config import CACHE_VALUE_BYTES, STATE_VALUE_BYTES, Layer, ModelConfig


def with_cache_shapes(config: ModelConfig, hf_config: dict[str, Any]) -> ModelConfig:
    """MLX is lazy, so a step that is never evaluated gives the shapes and allocates nothing."""
    try:
        model_class, arguments = model_classes(hf_config)
        model = model_class(arguments.from_dict(hf_config))
        model(mx.array([[0]]), cache=(caches := make_prompt_cache(model)))
    except Exception:  # the real load says what is wrong
        return config
    # Layers that share an earlier one's cache come last, and have none.
    caches += [None] * (len(config.layers) - len(caches))
    return replace(config, layers=tuple(map(_measured, config.layers, caches)))


def _measured(layer: Layer, cache: Any) -> Layer:
    if cache is None:
        return replace(layer, token_bytes=0, state_bytes=0)
    if type(cache) in (KVCache, RotatingKVCache):
        arrays = [each for each in (cache.keys, cache.values) if each is not None]
        values = sum(each.size // each.shape[2] for each in arrays)
        window = getattr(cache, "max_size", 0)
        return replace(layer, token_bytes=values * CACHE_VALUE_BYTES, window=window, state_bytes=0)
    if type(cache).__name__ == "ArraysCache":
        values = sum(each.size for _, each in tree_flatten(cache.cache) if each is not None)
        return replace(layer, token_bytes=0, state_bytes=values * STATE_VALUE_BYTES)
    return layer
