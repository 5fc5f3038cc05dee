"""Which row or column of an ODS sheet lies at a distance, since shapes are placed by length."""

import bisect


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
