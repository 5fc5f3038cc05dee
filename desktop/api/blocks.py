"""For dialects in which a response is a list of blocks, each streamed as start, deltas, stop."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from backends.protocol.events import Delta, Logprob
from backends.protocol.messages import CallPart
from desktop.api.encoder import Choice, ResponseEncoder, arguments_text
from desktop.api.request import CompletionRequest

BlockKind = Literal["reasoning", "text", "call"]


@dataclass
class OutputBlock:
    kind: BlockKind
    index: int
    call: CallPart | None = None
    text: str = ""
    logprobs: list[Logprob] = field(default_factory=list)


class BlockEncoder(ResponseEncoder):
    def __init__(self, request: CompletionRequest) -> None:
        super().__init__(request)
        self.choice = self.choices[0]
        self.blocks: list[OutputBlock] = []

    def delta_events(self, choice: Choice, delta: Delta) -> Iterator[bytes]:
        if delta.reasoning:
            yield from self._add("reasoning", delta.reasoning)
        if delta.text:
            yield from self._add("text", delta.text, logprobs=delta.logprobs)
        for call in delta.calls:
            yield from self._add("call", arguments_text(call), call)

    def _add(
        self,
        kind: BlockKind,
        text: str,
        call: CallPart | None = None,
        logprobs: Iterable[Logprob] = (),
    ) -> Iterator[bytes]:
        if call or not self.blocks or self.blocks[-1].kind != kind:
            yield from self.stop_last_block()
            self.blocks.append(OutputBlock(kind, len(self.blocks), call))
            yield from self.block_start(self.blocks[-1])
        block = self.blocks[-1]
        block.text += text
        block.logprobs += logprobs
        yield from self.block_delta(block, text, logprobs)

    def stop_last_block(self) -> Iterable[bytes]:
        return self.block_stop(self.blocks[-1]) if self.blocks else ()

    @abstractmethod
    def block_start(self, block: OutputBlock) -> Iterable[bytes]: ...

    @abstractmethod
    def block_delta(
        self, block: OutputBlock, text: str, logprobs: Iterable[Logprob]
    ) -> Iterable[bytes]: ...

    @abstractmethod
    def block_stop(self, block: OutputBlock) -> Iterable[bytes]: ...
