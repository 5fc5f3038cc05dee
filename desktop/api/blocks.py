"""For dialects in which a reply is a row of blocks, each of which opens, grows and closes."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from backends.protocol.events import Delta, Logprob
from backends.protocol.messages import CallPart
from desktop.api.encoder import Choice, ResponseEncoder, arguments_text
from desktop.api.request import CompletionRequest

Kind = Literal["reasoning", "text", "call"]


@dataclass
class OutputBlock:
    kind: Kind
    index: int
    call: CallPart | None = None
    text: str = ""
    logprobs: list[Logprob] = field(default_factory=list)


class BlockEncoder(ResponseEncoder):
    def __init__(self, ask: CompletionRequest) -> None:
        super().__init__(ask)
        self.choice = self.choices[0]
        self.blocks: list[OutputBlock] = []

    def piece(self, choice: Choice, delta: Delta) -> Iterator[bytes]:
        if delta.reasoning:
            yield from self._add("reasoning", delta.reasoning)
        if delta.text:
            yield from self._add("text", delta.text, logprobs=delta.logprobs)
        for call in delta.calls:
            yield from self._add("call", arguments_text(call), call)

    def _add(
        self, kind: Kind, text: str, call: CallPart | None = None, logprobs: Iterable[Logprob] = ()
    ) -> Iterator[bytes]:
        if call or not self.blocks or self.blocks[-1].kind != kind:
            yield from self.close_last()
            self.blocks.append(OutputBlock(kind, len(self.blocks), call))
            yield from self.opened(self.blocks[-1])
        block = self.blocks[-1]
        block.text += text
        block.logprobs += logprobs
        yield from self.grown(block, text, logprobs)

    def close_last(self) -> Iterable[bytes]:
        return self.closed(self.blocks[-1]) if self.blocks else ()

    @abstractmethod
    def opened(self, block: OutputBlock) -> Iterable[bytes]: ...

    @abstractmethod
    def grown(
        self, block: OutputBlock, text: str, logprobs: Iterable[Logprob]
    ) -> Iterable[bytes]: ...

    @abstractmethod
    def closed(self, block: OutputBlock) -> Iterable[bytes]: ...
