"""Two-way attention within an image, which Gemma is trained with and mlx-lm leaves out."""

from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import RotatingKVCache


class TwoWayCache:
    """Stands in for a layer's cache during an image's pass: mlx-lm asks the cache for the mask."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layer, name)

    def make_mask(self, count: int, return_array: bool, window_size: int | None) -> Any:
        causal = self._layer.make_mask(count, return_array=True, window_size=window_size)
        if count == 1:
            return causal
        # A sliding window limits only how far back a token sees.
        keys = mx.arange(count - causal.shape[-1], count)
        return causal | (keys > mx.arange(count)[:, None])


def for_image(cache: list[Any], config: Any) -> list[Any]:
    """`config` is mlx-vlm's. Gemma 3 looks ahead in every layer, and Gemma 4 in sliding ones."""
    if config.model_type == "gemma3":
        return [TwoWayCache(layer) for layer in cache]
    if getattr(config.text_config, "use_bidirectional_attention", None) == "vision":
        return [TwoWayCache(each) if isinstance(each, RotatingKVCache) else each for each in cache]
    return cache
