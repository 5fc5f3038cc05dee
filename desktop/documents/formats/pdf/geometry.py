"""Boxes on a page, in points, with y upwards."""

from collections.abc import Iterable
from dataclasses import dataclass

Matrix = tuple[float, float, float, float, float, float]
# For each of a page's rotations, what turns its coordinates upright.
UPRIGHT: dict[int, Matrix] = {
    0: (1, 0, 0, 1, 0, 0),
    90: (0, -1, 1, 0, 0, 0),
    180: (-1, 0, 0, -1, 0, 0),
    270: (0, 1, -1, 0, 0, 0),
}


@dataclass(slots=True, eq=False)
class Box:
    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.bottom + self.top) / 2

    @property
    def edges(self) -> tuple[float, float, float, float]:
        return self.left, self.bottom, self.right, self.top

    def holds(self, other: "Box") -> bool:
        """Whether the other's middle is inside."""
        return self.left <= other.x <= self.right and self.bottom <= other.y <= self.top

    def gap(self, other: "Box") -> float:
        """From side to side. It is negative if one is above the other."""
        return max(other.left - self.right, self.left - other.right)


def around(boxes: Iterable[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*(box.edges for box in boxes), strict=True)
    return Box(min(lefts), min(bottoms), max(rights), max(tops))


def moved(matrix: Matrix, x: float, y: float) -> tuple[float, float]:
    a, b, c, d, e, f = matrix
    return a * x + c * y + e, b * x + d * y + f


def placed(matrix: Matrix, left: float, bottom: float, right: float, top: float) -> Box:
    (x, y), (far_x, far_y) = moved(matrix, left, bottom), moved(matrix, right, top)
    return Box(min(x, far_x), min(y, far_y), max(x, far_x), max(y, far_y))


def composed(first: Matrix, then: Matrix) -> Matrix:
    turn = (*then[:4], 0.0, 0.0)
    return (*moved(turn, *first[:2]), *moved(turn, *first[2:4]), *moved(then, *first[4:]))
