"""The engine interface: forward passes, sampling and the KV cache. The runtime sets all policy.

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
from backends.protocol.events import Notice
from backends.protocol.failure import HomespunError
from backends.protocol.options import EngineName, Split
from backends.sampling.sampler import SamplerState

Buffer = bytes | memoryview
_FEWEST_SPLIT, _FEWEST_SPLIT_ON_CPU = 64, 16  # tokens in a chunk


def unusable_adapter(path: Path, details: str) -> HomespunError:
    problem = "is not a LoRA adapter for this model" if path.exists() else "is missing"
    remedy = "Choose another adapter in the model's settings, or none."
    return HomespunError("bad_model", f"{path} {problem}.", remedy, details)


def unusable_picture(details: str) -> HomespunError:
    message = "The model could not take that picture."
    return HomespunError("input", message, "Crop it, or try another.", details)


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


class DecodeInput(NamedTuple):
    slot: int
    tokens: Sequence[int]  # mostly one
    sampler: SamplerState
    draft: Sequence[int] = ()  # speculative tokens to verify in the same pass
    is_last: bool = False  # the reply ends with the token that is sampled


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The part of a slot's cache that cannot be trimmed, as it was after `length` tokens."""

    length: int
    size: int
    state: Any


@dataclass(eq=False)
class ImageChunk:
    """An image or one tile. It is prefilled whole, and may take fewer positions than KV cells."""

    cells: int
    positions: int
    source: Any
    encoded: Any = None  # the vision encoder's output, once computed


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    device_name: str = ""
    threads: int = 1
    prompt_threads: int = 1


class Drafter(ABC):
    """Something cheaper than the model that guesses its next tokens, for one reply at a time.

    `tokens` is that reply so far, with its prompt. The model has been fed all but the last.
    """

    share_of_weights: float  # that a guess reads, beside those that a step of the model reads

    @abstractmethod
    def begin(self, slot: int, prompt_length: int, afresh: bool) -> None:
        """Turn to another reply. If `afresh`, no cache or earlier reply may shape the guesses."""

    @abstractmethod
    def behind(self, tokens: Sequence[int]) -> int:
        """How many tokens before the last it has yet to be fed. Call this before the next two."""

    @abstractmethod
    def catch_up(self, tokens: Sequence[int], count: int) -> None:
        """Prefill `count` of those, mainly the latest, and skip the others."""

    @abstractmethod
    def guesses(self, tokens: Sequence[int], sampler: SamplerState) -> Iterator[int]:
        """One pass for each; the first also feeds the few tokens that it may still be behind.

        The caller has the sampler accept each guess before it asks for the next.
        """


class Engine(ABC):
    name: EngineName
    config: ModelConfig
    plan: Plan
    placement: Placement
    vocabulary: Vocabulary
    needs_checkpoints: bool
    trims_drafts: bool  # else rejected draft tokens are undone through a checkpoint
    rollback = 0  # or, up to this many, by a `rewind` that directly follows their step
    head: Drafter | None = None  # the model's own MTP head
    interruptible = False  # whether `prefill` checks `stopped` in the middle of a pass
    state_format: str  # a saved KV cache loads only into an engine with the same format
    supports_vision = False
    persists_caches = True  # on disk; a split model's would have to cross the network
    positions: Positions
    chunk_range: tuple[int, int]  # the smallest and largest useful `prefill` chunk, in tokens
    fixed_chunk = 0  # for seeded replies on a split model, so timings cannot shape chunks

    def share_cores(self, engines: int) -> None:  # noqa: B027 (MLX has no setting for its threads)
        """Use this many times fewer CPU threads."""

    def configure_for_split(self, split: Split) -> None:
        """Use larger chunks, since every pass costs network round trips."""
        fewest = _FEWEST_SPLIT_ON_CPU if any(s.cpu_layers for s in split.shares) else _FEWEST_SPLIT
        self.chunk_range, self.fixed_chunk = (fewest, split.batch), 2 * fewest
        self.persists_caches = False

    @abstractmethod
    def prefill(self, slot: int, tokens: Sequence[int], stopped: Callable[[], bool]) -> bool:
        """Append tokens to a slot. False if `stopped` aborted it; the caller then rewinds."""

    def tokenize_image(self, image: bytes) -> Sequence[int | ImageChunk]:
        """An image's tokens and chunks. The vision encoder runs later, in `prefill_image`."""
        raise NotImplementedError

    def prefill_image(self, slot: int, chunk: ImageChunk) -> None:
        raise NotImplementedError

    def take_notices(self) -> list[Notice]:
        """What the person should know of the work since loading. Each is given once."""
        return []

    @abstractmethod
    def step(self, feeds: Sequence[DecodeInput]) -> list[Iterator[int]]:
        """Decode: append each input's tokens and draft, and yield its samples (or `BAD_LOGITS`).

        The first sample follows the tokens, and each later one follows one more draft token.
        Sampling is lazy: it uses the sampler's state at that moment, and must happen before the
        next call.

        With no draft, an engine may run ahead and append the sampled token too. The next call for
        that slot must therefore feed the sampled token, or be `rewind` or `checkpoint`.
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
