"""Each slot's RoPE position, which after an image can be less than its count of KV cells.

In a token list, an image chunk is one large negative number that identifies its content, and then a
filler for each of its other cells. So prompts are compared and saved as plain lists.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

_FILLER, _UNPLACED = -2, -3  # with a position of its own, and without


def cells_of(key: int, cells: int, positions: int) -> list[int]:
    """`key` is not negative."""
    placed = max(1, min(cells, positions))
    return [_UNPLACED - 1 - key, *[_FILLER] * (placed - 1), *[_UNPLACED] * (cells - placed)]


def starts_image_chunk(token: int) -> bool:
    return token < _UNPLACED


class Positions:
    def __init__(self) -> None:
        self._unplaced: defaultdict[int, list[int]] = defaultdict(list)

    def at(self, slot: int, length: int) -> int:
        return length - bisect_left(self._unplaced[slot], length)

    def add(self, slot: int, start: int, tokens: Sequence[int]) -> None:
        self.trim(slot, start)
        self._unplaced[slot] += [at for at, token in enumerate(tokens, start) if token == _UNPLACED]

    def trim(self, slot: int, length: int) -> None:
        del self._unplaced[slot][bisect_left(self._unplaced[slot], length) :]
