"""A chat message as a list of typed parts. The store saves these, so tags never change.

A reply that uses tools is one message: some words, calls and their results, then more words.
"""

from typing import Any, Literal, Self

import msgspec

Role = Literal["system", "user", "assistant"]
CallOutcome = Literal["done", "failed", "denied"]
Cell = str | int | float | None


class TextPart(msgspec.Struct, frozen=True, tag="text"):
    text: str


class ReasoningPart(msgspec.Struct, frozen=True, tag="reasoning"):
    text: str


class CallPart(msgspec.Struct, frozen=True, tag="tool_call", omit_defaults=True):
    id: str
    name: str
    arguments: dict[str, Any]
    problem: str = ""  # why it must not be run
    written: str = ""  # what the model wrote, if there is a problem
    server: str = ""
    is_readable: bool = False  # its name and arguments were read, in spite of the problem


class Column(msgspec.Struct, frozen=True):
    name: str
    type: Literal["text", "number", "date"] = "text"


class Table(msgspec.Struct, frozen=True):
    """A date is ISO text. So is a number that a float would round, as its digits."""

    columns: tuple[Column, ...]
    rows: tuple[tuple[Cell, ...], ...]
    total: int  # how many rows there were, of which these are the first


class Chart(msgspec.Struct, frozen=True):
    kind: Literal["bar", "line", "scatter"]
    data: Table  # the first column is x, and each other is a series
    title: str = ""
    x_label: str = ""
    y_label: str = ""


class WebSource(msgspec.Struct, frozen=True):
    title: str
    url: str
    passage: str = ""


class ResultPart(msgspec.Struct, frozen=True, tag="tool_result", omit_defaults=True):
    call_id: str
    text: str
    outcome: CallOutcome = msgspec.field(default_factory=lambda: "done")  # so never omitted
    # These are for the person. No engine is given them.
    table: Table | None = None
    chart: Chart | None = None
    sources: tuple[WebSource, ...] = ()
    sent: tuple[str, ...] = ()  # each request that left the computer


class AttachmentPart(msgspec.Struct, frozen=True, tag="attachment", omit_defaults=True):
    """It names stored files by their SHA-256. The app turns it into text and images."""

    name: str
    kind: Literal["document", "picture", "folder", "collection"]
    contents: str
    original: str = ""
    tokens: int = 0  # to the model that was loaded when it was sent


class ImagePart(msgspec.Struct, frozen=True, tag="picture"):
    """Upright, opaque and of a modest size, as PNG or JPEG. Only an engine is given these."""

    data: bytes


Part = TextPart | ReasoningPart | CallPart | ResultPart | AttachmentPart | ImagePart
_MAY_FOLLOW: dict[type, Any] = {CallPart: CallPart | ResultPart, ResultPart: ResultPart}


class Example(msgspec.Struct, frozen=True):
    """A tool in use."""

    question: str
    arguments: dict[str, Any]
    result: str
    answer: str


class Tool(msgspec.Struct, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {}  # a JSON Schema
    strict: bool = False  # its calls must fit that
    examples: tuple[Example, ...] = ()  # shown only to a model whose template knows no tools


class Message(msgspec.Struct, frozen=True):
    role: Role
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, role: Role, text: str, reasoning: str = "", after: tuple[Part, ...] = ()) -> Self:
        thoughts = (ReasoningPart(reasoning),) if reasoning else ()
        return cls(role, (*after, *thoughts, TextPart(text)))

    @property
    def text(self) -> str:
        return self._joined(TextPart)

    @property
    def reasoning(self) -> str:
        return self._joined(ReasoningPart)

    def _joined(self, kind: type[TextPart | ReasoningPart]) -> str:
        texts = [part.text for part in self.parts if isinstance(part, kind) and part.text]
        return ("\n\n" if len(texts) > 1 and self.calls else "").join(texts)

    @property
    def calls(self) -> list[CallPart]:
        return [part for part in self.parts if isinstance(part, CallPart)]

    @property
    def attachments(self) -> tuple[AttachmentPart, ...]:
        return tuple(part for part in self.parts if isinstance(part, AttachmentPart))

    @property
    def results(self) -> dict[str, ResultPart]:
        return {part.call_id: part for part in self.parts if isinstance(part, ResultPart)}

    @property
    def for_model(self) -> "Message":
        """With only the text of its results."""
        if not self.results:
            return self
        parts = (
            ResultPart(part.call_id, part.text, part.outcome)
            if isinstance(part, ResultPart)
            else part
            for part in self.parts
        )
        return Message(self.role, tuple(parts))

    @property
    def rounds(self) -> list["Message"]:
        """Each turn of the model's, with its calls and their results. The last one has none."""
        rounds: list[list[Part]] = [[]]
        for part in self.parts:
            last = rounds[-1][-1] if rounds[-1] else None
            if not isinstance(part, _MAY_FOLLOW.get(type(last), object)):
                rounds.append([])
            rounds[-1].append(part)
        if rounds[-1] and isinstance(rounds[-1][-1], CallPart | ResultPart):
            rounds.append([])
        return [Message(self.role, tuple(parts)) for parts in rounds]

    @property
    def settled(self) -> tuple[Part, ...]:
        """The parts before the last round."""
        return self.parts[: len(self.parts) - len(self.rounds[-1].parts)]
