"""The seam. An engine owns the forward pass, the sampling arithmetic and the cache; no decisions.

All calls come from one thread.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from backends.engines.positions import Positions
from backends.formats.model_config import ModelConfig
from backends.planning.memory_plan import Plan
from backends.protocol.failure import HomespunError
from backends.protocol.options import EngineName, Split
from backends.sampling.sampler import SamplerState

Buffer = bytes | memoryview
_FEWEST_SPLIT, _FEWEST_SPLIT_ON_CPU = 64, 16  # tokens in a chunk


def unusable_adapter(path: Path, details: str) -> HomespunError:
    problem = "is not a LoRA adapter for this model" if path.exists() else "is missing"
    remedy = "Choose another adapter in the model's settings, or none."
    return HomespunError("bad_model", f"{path} {problem}.", remedy, details)


class Vocabulary(ABC):
    size: int
    bos: int | None
    eos: int | None
    wants_bos: bool
    end_tokens: frozenset[int]
    control_tokens: frozenset[int]
    added_tokens: frozenset[int]  # matched whole in text, control tokens among them

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """Tokenize, turning the text of added tokens into their ids. Never adds BOS."""

    @abstractmethod
    def token_bytes(self, token: int) -> bytes:
        """The bytes that a token stands for, which may be part of a character."""

    def token_text(self, token: int | None) -> str:
        return "" if token is None else self.token_bytes(token).decode(errors="replace")


class Feed(NamedTuple):
    slot: int
    tokens: Sequence[int]  # mostly one
    sampler: SamplerState
    draft: Sequence[int] = ()  # guesses at what follows


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The part of a slot's cache that cannot be trimmed, as it was after `length` tokens."""

    length: int
    size: int
    state: Any


@dataclass(eq=False)
class Patch:
    """A picture, or a tile of one. It is read whole, and may take fewer positions than cells."""

    cells: int
    positions: int
    source: Any
    encoded: Any = None  # kept once it has been worked out


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    device_name: str = ""
    threads: int = 1
    prompt_threads: int = 1


class Engine(ABC):
    name: EngineName
    config: ModelConfig
    plan: Plan
    placement: Placement
    vocabulary: Vocabulary
    needs_checkpoints: bool
    trims_drafts: bool  # else a wrong guess is taken back through a checkpoint
    interruptible = False  # whether `read` heeds `stopped` in the middle of a pass
    state_format: str  # saved state suits only an engine with the same
    supports_vision = False
    keeps_caches = True  # on disk; a split model's would have to cross the network
    unplanned_bytes: int | None = None
    positions: Positions
    chunk_range: tuple[int, int]  # the fewest and the most prompt tokens worth one `read`
    steady_chunk = 0  # for a seeded reply, where a network's timings would otherwise shape chunks

    def suit_a_network(self, split: Split) -> None:
        """Every pass now costs round trips, however few tokens it has."""
        fewest = _FEWEST_SPLIT_ON_CPU if any(s.cpu_layers for s in split.shares) else _FEWEST_SPLIT
        self.chunk_range, self.steady_chunk = (fewest, split.batch), 2 * fewest
        self.keeps_caches = False

    @abstractmethod
    def read(self, slot: int, tokens: Sequence[int], stopped: Callable[[], bool]) -> bool:
        """Append tokens to a slot. False if `stopped` broke it off; the caller then rewinds."""

    def look(self, picture: bytes) -> Sequence[int | Patch]:
        """The tokens and patches that stand for a picture. The costly work is left for later."""
        raise NotImplementedError

    def read_patch(self, slot: int, patch: Patch) -> None:
        raise NotImplementedError

    @abstractmethod
    def step(self, feeds: Sequence[Feed]) -> list[Iterator[int]]:
        """Append each feed's tokens and its draft, and give its draws (or `BAD_LOGITS`).

        The first draw follows the tokens, and each other follows one more of the draft. A draw
        uses the sampler as it is when asked for, and must be taken before the next call.

        With no draft, an engine may run ahead and append the drawn token too. The next call for
        that slot must therefore feed the drawn token, or be `rewind` or `checkpoint`.
        """

    @abstractmethod
    def checkpoint(self, slot: int) -> Checkpoint:
        """Copy what `rewind` needs to come back here."""

    @abstractmethod
    def rewind(self, slot: int, length: int, checkpoint: Checkpoint | None = None) -> int:
        """Keep at most `length` tokens, and return how many are really kept.

        That is `length` or all that the slot holds, else the checkpoint's length, else 0.
        """

    @abstractmethod
    def export(self, slot: int, checkpoints: Sequence[Checkpoint]) -> list[Buffer]:
        """Copies of a slot's whole cache and of each checkpoint, for any thread to write out."""

    @abstractmethod
    def restore(self, slot: int, parts: Sequence[tuple[int, Buffer]]) -> list[Checkpoint] | None:
        """Fill an empty slot from `export`'s parts, each with its length. None if it refuses."""

    @abstractmethod
    def close(self) -> None:
        """Free the model."""
