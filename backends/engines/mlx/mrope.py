"""Positions in three dimensions (M-RoPE), which Qwen gives to pictures and mlx-lm leaves out."""

from dataclasses import dataclass
from typing import Any

import mlx.core as mx


@dataclass
class Whereabouts:
    """Of the pass that is being built."""

    behind: int = 0  # how far positions lag behind cells
    grid: Any = None  # for a picture: time, row and column of each cell, from 0


class GridRope:
    """Stands in for an attention layer's own rotation, which it applies once for each axis."""

    def __init__(self, rope: Any, axes: list[int], whereabouts: Whereabouts) -> None:
        self._rope, self._axes, self._whereabouts = rope, axes, whereabouts

    def __call__(self, heads: Any, offset: int = 0) -> Any:
        start, grid = offset - self._whereabouts.behind, self._whereabouts.grid
        if grid is None:
            return self._rope(heads, offset=start)
        apart = heads.swapaxes(0, 2)  # each cell as a sequence of its own, with its own offset
        time, row, column = (self._rope(apart, offset=start + each) for each in grid)
        axes = mx.array(self._axes + [0] * (heads.shape[-1] - len(self._axes)))
        return mx.where(axes == 1, row, mx.where(axes == 2, column, time)).swapaxes(0, 2)


def install(model: Any, settings: dict[str, Any], whereabouts: Whereabouts) -> None:
    if not (sections := settings.get("mrope_section")):
        return
    axes = [axis for axis, count in enumerate(sections) for _ in range(count)]
    if settings.get("mrope_interleaved"):
        axes = [n % 3 if n < 3 * sections[n % 3] else 0 for n in range(len(axes))]
    for layer in model.layers:
        if attention := getattr(layer, "self_attn", None):
            attention.rope = GridRope(attention.rope, axes * 2, whereabouts)
