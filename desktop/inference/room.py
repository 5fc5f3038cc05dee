"""What a loaded model takes, and whether there is room for another."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Protocol


class Footprint(Protocol):
    system_bytes: int  # as planned
    gpu_bytes: int

    @property
    def pid(self) -> int | None: ...


class Room(IntEnum):
    """How well a model would run beside others, compared with having the computer to itself."""

    NONE = 0
    REDUCED = 1  # as fast, with a smaller context
    FULL = 2


RoomTest = Callable[[Sequence[Footprint]], Room]
