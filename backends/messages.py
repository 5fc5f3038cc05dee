"""A chat message as a list of typed parts. The store saves these, so tags never change."""

from typing import Literal, Self

import msgspec

Role = Literal["system", "user", "assistant"]


class TextPart(msgspec.Struct, frozen=True, tag="text"):
    text: str


class ReasoningPart(msgspec.Struct, frozen=True, tag="reasoning"):
    text: str


Part = TextPart | ReasoningPart


class Message(msgspec.Struct, frozen=True):
    role: Role
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, role: Role, text: str, reasoning: str = "") -> Self:
        thoughts = (ReasoningPart(reasoning),) if reasoning else ()
        return cls(role, (*thoughts, TextPart(text)))

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, ReasoningPart))
