"""Attention for a batch in which each row has a KV cache of its own.

mlx-lm's batch caches pad every row to the longest, copy them all when one joins or leaves, and
cannot be quantised. Here no cache moves. Rows share no keys, so attending to them one at a time
reads no more memory.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
from mlx.utils import tree_flatten, tree_map
from mlx_lm.models.base import scaled_dot_product_attention


@dataclass(frozen=True)
class _Ragged:
    """Keys, values or masks, by row. It is no array, so a model that computes with it raises."""

    rows: Sequence[Any]
    layers: Sequence[Any]


class RowCaches:
    """Stands in for one attention layer's cache, and gives each row to its own slot's."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self._layers = layers

    @property
    def offset(self) -> Any:
        return mx.array([layer.offset for layer in self._layers])

    @property
    def keys(self) -> list[Any]:
        """A pipeline stage ties its send to these, with `mx.depends`."""
        return [array for _, array in tree_flatten([layer.keys for layer in self._layers])]

    @keys.setter
    def keys(self, arrays: Sequence[Any]) -> None:
        remaining = iter(arrays)
        for layer in self._layers:
            layer.keys = tree_map(lambda _: next(remaining), layer.keys)

    def make_mask(self, count: int, **options: Any) -> _Ragged:
        return _Ragged([layer.make_mask(count, **options) for layer in self._layers], self._layers)

    def update_and_fetch(self, keys: Any, values: Any) -> tuple[_Ragged, _Ragged]:
        count = len(self._layers)
        rows = zip(self._layers, mx.split(keys, count), mx.split(values, count), strict=True)
        keys, values = zip(*(layer.update_and_fetch(*new) for layer, *new in rows), strict=True)
        return _Ragged(keys, self._layers), _Ragged(values, self._layers)


def _attend(
    queries: Any, keys: Any, values: Any, cache: Any, scale: float, mask: Any, sinks: Any = None
) -> Any:
    if not isinstance(keys, _Ragged):
        return scaled_dot_product_attention(queries, keys, values, cache, scale, mask, sinks)
    count = len(keys.rows)
    masks = [None] * count if mask is None else mask.rows
    rows = zip(mx.split(queries, count), keys.rows, values.rows, keys.layers, masks, strict=True)
    return mx.concatenate(
        [scaled_dot_product_attention(*row, scale, row_mask, sinks) for *row, row_mask in rows]
    )


def install() -> None:
    """Each of mlx-lm's models imports the attention function by name, and has no other hook."""
    name = scaled_dot_product_attention.__name__
    for path, module in list(sys.modules.items()):
        is_model = path.startswith("mlx_lm.models.") and path != "mlx_lm.models.base"
        if is_model and getattr(module, name, None) is scaled_dot_product_attention:
            setattr(module, name, _attend)
