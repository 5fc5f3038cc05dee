"""What the app and the sandbox's process tell each other."""

from typing import Literal

import msgspec


class Limits(msgspec.Struct, frozen=True):
    seconds: float = 30
    memory: int = 512_000_000
    output: int = 1_000_000  # bytes


class Outcome(msgspec.Struct, frozen=True):
    printed: str
    error: str = ""
    exceeded: Literal["time", "memory", "output", "stack"] | None = None
    is_spent: bool = False  # the process still runs the code, or holds the compiler's memory
