"""The columns in which phrases stand, where nothing is drawn between them."""

from bisect import bisect, bisect_left
from collections import Counter
from collections.abc import Callable

from desktop.documents.formats.pdf.geometry import Box, around

_EDGES: tuple[Callable[[Box], float], ...] = (lambda b: b.left, lambda b: b.right, lambda b: b.x)


def under(columns: list[Box], box: Box) -> range:
    """The columns that it reaches into."""
    first = bisect(columns, box.left, key=lambda column: column.right)
    return range(first, bisect_left(columns, box.right, key=lambda column: column.left))


def columns_of(rows: list[list[Box]]) -> list[Box]:
    """The fullest rows go first, so that a heading over two columns does not make them one."""
    columns: list[Box] = []
    for row in sorted(rows, key=_fullness)[::-1]:
        for box in row:
            if len(found := under(columns, box)) < 2:
                place = slice(found.start, found.start + len(found))
                columns[place] = [around([box, *columns[place]])]
    # A short figure may have missed its heading, which a longer one reaches.
    homes = [[under(columns, box) for box in row] for row in rows]
    bridged = {found.start + 1 for row in homes[1:] for found in row if len(found) == 2}
    for spans in homes:
        own = {found.start for found in spans if len(found) == 1}
        bridged -= {n for n in own if n - 1 in own}
    return _joined(columns, bridged)


def _joined(columns: list[Box], joins: set[int]) -> list[Box]:
    """Each of `joins` with the column before it."""
    joined: list[Box] = []
    for n, column in enumerate(columns):
        joined.append(around([joined.pop(), column]) if n in joins else column)
    return joined


def _fullness(row: list[Box]) -> int:
    return max(Counter(round(box.bottom) for box in row).values())


def is_aligned(boxes: list[Box]) -> bool:
    """By either edge or by the middle. A heading may be set differently."""
    body = boxes[1:] if len(boxes) > 2 else boxes
    for edge in _EDGES:
        places = sorted(map(edge, body))
        most = max(bisect(places, place + 1.5) - n for n, place in enumerate(places))
        if most > len(body) / 2:
            return True
    return False


def with_headings_joined(columns: list[Box], rows: list[list[Box]]) -> list[Box]:
    """A heading that is set left over figures that are set right seems a column of its own."""
    headed = {n for box in rows[0] for n in under(columns, box)}
    bodies: dict[int, list[Box]] = {}
    for box in (box for row in rows[1:] for box in row):
        bodies.setdefault(under(columns, box).start, []).append(box)
    bare = headed.difference(bodies)
    choices = {n: {n - 1, n + 1} & bare for n in bodies if n not in headed}
    # Those with one heading to choose show to which side the others look.
    sides = [min(near) - n for n, near in choices.items() if len(near) == 1]
    joins: set[int] = set()
    for n, near in sorted(choices.items(), key=lambda pair: len(pair[1])):
        side = _side(bodies[n]) or (1 if sum(sides) > 0 else -1)
        if free := sorted(near & bare, key=lambda other: other != n + side):
            bare.remove(free[0])
            joins.add(max(n, free[0]))
    return _joined(columns, joins)


def _side(boxes: list[Box]) -> int:
    """Where the heading is: right of what is set left, and left of what is set right."""
    lefts, rights = ({round(edge(box)) for box in boxes} for edge in _EDGES[:2])
    return (len(lefts) < len(rights)) - (len(rights) < len(lefts))
