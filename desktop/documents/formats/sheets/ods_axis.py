"""Which row or column of an ODS sheet lies at a distance, since shapes are placed by length."""

import bisect
import re

_POINTS = {"pt": 1, "pc": 12, "px": 0.75, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4}


def points(length: str) -> float:
    found = re.fullmatch(r"(-?\d{0,9}\.?\d{1,20})(\w\w)", length)
    return float(found[1]) * _POINTS.get(found[2], 0) if found else 0


class Axis:
    """Rows or columns, in groups of one size."""

    def __init__(self) -> None:
        self.starts = [0]
        self._distances = [0.0]
        self._sizes: list[float] = []

    def extend(self, count: int, size: float) -> range:
        self.starts.append(self.starts[-1] + count)
        self._distances.append(self._distances[-1] + count * size)
        self._sizes.append(size)
        return range(*self.starts[-2:])

    def at(self, origin: int, distance: float) -> int:
        """The one at that distance past the start of another."""
        if (group := bisect.bisect(self.starts, origin) - 1) >= len(self._sizes):
            return origin
        distance += self._distances[group] + (origin - self.starts[group]) * self._sizes[group]
        group = bisect.bisect(self._distances, distance) - 1
        if not 0 <= group < len(self._sizes):
            return origin
        return self.starts[group] + int((distance - self._distances[group]) / self._sizes[group])
