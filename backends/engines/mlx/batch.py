"""Several slots' caches as one, for a forward pass that gives each slot one token."""

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import ArraysCache, CacheList, KVCache, QuantizedKVCache, RotatingKVCache

from backends.engines.mlx import layer_caches, row_attention

_PROBE_ROWS = 3  # few other axes are this long, so offsets that broadcast along one will raise


class Batch:
    """Keys and values stay in their slots. Recurrent state is moved here until `disband`.

    That state has one size in every row, and stacking it for each pass would copy all of it.
    """

    def __init__(self, caches: Sequence[list[Any]]) -> None:
        self._stacks: list[tuple[Any, Sequence[Any]]] = []
        self.cache = [self._joined(layers) for layers in zip(*caches, strict=True)]

    def _joined(self, layers: Sequence[Any]) -> Any:
        kind = type(layers[0])
        if kind in (KVCache, QuantizedKVCache, RotatingKVCache):
            return row_attention.RowCaches(layers)
        if kind is CacheList:
            parts = zip(*(layer.caches for layer in layers), strict=True)
            return CacheList(*map(self._joined, parts))
        if kind is not ArraysCache:
            raise TypeError(f"a {kind.__name__} cannot be batched")
        stack = ArraysCache(len(layers[0].cache))
        for place, rows in enumerate(zip(*(layer.cache for layer in layers), strict=True)):
            stack[place] = None if rows[0] is None else mx.concatenate(list(rows))
        for layer in layers:
            layer.cache = [None] * len(layer.cache)
        self._stacks.append((stack, layers))
        return stack

    @property
    def state(self) -> list[Any]:
        return [stack.cache for stack, _ in self._stacks]

    def disband(self) -> list[Any]:
        """Give each slot its state back. The stacks are freed once the result is evaluated."""
        for stack, layers in self._stacks:
            for row, layer in enumerate(layers):
                # A bare slice would keep every row alive, for as long as a checkpoint lasts.
                layer.cache = [
                    None if rows is None else mx.contiguous(rows[row : row + 1])
                    for rows in stack.cache
                ]
        return [layer.cache for _, layers in self._stacks for layer in layers]


def can_batch(model: Any, bits: int | None) -> bool:
    """Ask the model, by building a pass. That computes nothing, so no weight is read."""
    cache = layer_caches.new_cache(model, bits)
    alone = model(mx.array([[0]]), cache=cache)
    try:
        batch = Batch([[layer_caches.copied(each) for each in cache] for _ in range(_PROBE_ROWS)])
        together = model(mx.array([[0]] * _PROBE_ROWS), cache=batch.cache)
    except Exception:  # it runs alone, so whatever went wrong is due to the batch
        return False
    return bool(together.shape == (_PROBE_ROWS, *alone.shape[1:]))
