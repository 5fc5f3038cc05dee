"""Positions in three dimensions (M-RoPE), which Qwen gives to images and mlx-lm leaves out."""

from dataclasses import dataclass
from typing import Any

import mlx.core as mx


@dataclass
class RopeState:
    """The position offsets of the forward pass that is being built."""

    behind: Any = 0  # how far positions lag behind cells; in a batch, an array by row
    grid: Any = None  # for an image: time, row and column of each cell, from 0


class GridRope:
    """Replaces an attention layer's RoPE, and applies it once for each axis."""

    def __init__(self, rope: Any, axes: list[int], rope_state: RopeState) -> None:
        self._rope, self._axes, self._rope_state = rope, axes, rope_state

    def __call__(self, heads: Any, offset: Any = 0) -> Any:
        start, grid = offset - self._rope_state.behind, self._rope_state.grid
        if grid is None:
            return self._rope(heads, offset=start)
        apart = heads.swapaxes(0, 2)  # each cell as a sequence of its own, with its own offset
        time, row, column = (self._rope(apart, offset=start + each) for each in grid)
        axes = mx.array(self._axes + [0] * (heads.shape[-1] - len(self._axes)))
        return mx.where(axes == 1, row, mx.where(axes == 2, column, time)).swapaxes(0, 2)


def install(model: Any, settings: dict[str, Any], rope_state: RopeState) -> None:
    if not (sections := settings.get("mrope_section")):
        return
    axes = [axis for axis, count in enumerate(sections) for _ in range(count)]
    if settings.get("mrope_interleaved"):
        axes = [n % 3 if n < 3 * sections[n % 3] else 0 for n in range(len(axes))]
    for layer in model.layers:
        if attention := getattr(layer, "self_attn", None):
            attention.rope = GridRope(attention.rope, axes * 2, rope_state)
