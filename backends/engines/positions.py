"""Where each slot's next token lies, which after a picture is not always its count of cells.

In a list of tokens, a patch is one large negative number that stands for its content, and then a
filler for each of its other cells. So prompts compare, and caches are saved, as plain lists.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

_FILLER, _UNPLACED = -2, -3  # with a position of its own, and without


def cells_of(key: int, cells: int, positions: int) -> list[int]:
    """`key` is not negative."""
    placed = max(1, min(cells, positions))
    return [_UNPLACED - 1 - key, *[_FILLER] * (placed - 1), *[_UNPLACED] * (cells - placed)]


def starts_patch(token: int) -> bool:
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
