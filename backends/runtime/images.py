"""Pictures as runs of a prompt's tokens, and reading them into a slot."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

from backends.engines.base import Engine, Patch
from backends.engines.positions import cells_of

_MOST_ENCODED = 6  # each holds tens of megabytes
_MOST_LAYOUTS = 500


class ImageTokens:
    def __init__(self, engine: Engine) -> None:
        self.supports_vision, self._engine = engine.supports_vision, engine
        self._look = lru_cache(_MOST_ENCODED)(engine.look)
        self._layouts: dict[bytes, list[int]] = {}

    def tokens(self, picture: bytes) -> list[int]:
        if (digest := hashlib.sha256(picture).digest()) not in self._layouts:
            if len(self._layouts) == _MOST_LAYOUTS:
                self._layouts.clear()
            self._layouts[digest] = [token for run, _ in self._runs(picture) for token in run]
        return self._layouts[digest]

    def read(self, slot: int, start: int, first_cell: int, images: Sequence[bytes]) -> int:
        """Reads the patch that begins with this cell, and says how many it has."""
        picture = next(each for each in images if first_cell in self.tokens(each))
        cells, patch = next(each for each in self._runs(picture) if each[0][0] == first_cell)
        assert isinstance(patch, Patch)
        self._engine.read_patch(slot, patch)
        self._engine.positions.add(slot, start, cells)
        return len(cells)

    def _runs(self, picture: bytes) -> list[tuple[list[int], int | Patch]]:
        key = int.from_bytes(hashlib.sha256(picture).digest()[:7])
        return [
            (
                cells_of(key + n, each.cells, each.positions)
                if isinstance(each, Patch)
                else [each],
                each,
            )
            for n, each in enumerate(self._look(picture))
        ]
