"""What another process has done to a chat since a view last showed it."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

from backends.common.units import count_text


@dataclass(frozen=True)
class OutsideChange:
    added: frozenset[str] = frozenset()  # messages on the chat's branch that were not shown
    displaced: frozenset[str] = frozenset()  # those that were shown, and are now on another

    @classmethod
    def between(cls, shown: Sequence[str], branch: Sequence[str], stored: Container[str]) -> Self:
        """`stored` is every message of the chat. One that was taken back is on no branch."""
        displaced = (each for each in set(shown) - set(branch) if each in stored)
        return cls(frozenset(branch) - set(shown), frozenset(displaced))

    def __bool__(self) -> bool:
        return bool(self.added or self.displaced)

    def __str__(self) -> str:
        if self.displaced:
            return "This chat was moved to another branch elsewhere."
        return f"This chat gained {count_text(len(self.added), 'message')} elsewhere."
