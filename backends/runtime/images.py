"""Images as runs of prompt tokens, and their prefill."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

from backends.engines.base import Engine, ImageChunk
from backends.engines.positions import cells_of

_MOST_ENCODED = 6  # each holds tens of megabytes
_MOST_LAYOUTS = 500


class ImageTokens:
    def __init__(self, engine: Engine) -> None:
        self.supports_vision, self._engine = engine.supports_vision, engine
        self._tokenize = lru_cache(_MOST_ENCODED)(engine.tokenize_image)
        self._layouts: dict[bytes, list[int]] = {}

    def tokens(self, image: bytes) -> list[int]:
        if (digest := hashlib.sha256(image).digest()) not in self._layouts:
            if len(self._layouts) == _MOST_LAYOUTS:
                self._layouts.clear()
            self._layouts[digest] = [token for run, _ in self._runs(image) for token in run]
        return self._layouts[digest]

    def prefill(self, slot: int, start: int, first_cell: int, images: Sequence[bytes]) -> int:
        """Prefill the image chunk that begins with this cell, and return its number of cells."""
        image = next(each for each in images if first_cell in self.tokens(each))
        cells, chunk = next(each for each in self._runs(image) if each[0][0] == first_cell)
        assert isinstance(chunk, ImageChunk)
        self._engine.prefill_image(slot, chunk)
        self._engine.positions.add(slot, start, cells)
        return len(cells)

    def _runs(self, image: bytes) -> list[tuple[list[int], int | ImageChunk]]:
        key = int.from_bytes(hashlib.sha256(image).digest()[:7])
        return [
            (
                cells_of(key + n, each.cells, each.positions)
                if isinstance(each, ImageChunk)
                else [each],
                each,
            )
            for n, each in enumerate(self._tokenize(image))
        ]
