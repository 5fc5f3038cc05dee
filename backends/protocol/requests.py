"""What the app asks of an engine process. A `Request[R]` ends in an `R`, or in a failure."""

from enum import IntEnum
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

from backends.protocol.messages import ImagePart, Message, TextPart, Tool
from backends.protocol.options import EngineName, LoadOptions, Split, TemplateName
from backends.protocol.results import (
    AuxiliaryInfo,
    Completion,
    EngineReport,
    ModelInfo,
    Rates,
    Scores,
    Vectors,
)
from backends.protocol.sampling_params import Sampling
from backends.protocol.speech import Recognised

R = TypeVar("R")
Cancellation = Literal[
    "stop",  # the engine is told, and the request ends with what it has so far
    "finish_chunk",  # the same, but the engine may take its time
    "abandon",  # the caller stops waiting
    "kill",  # partial work is useless, and ending the process is instant
]


class Priority(IntEnum):
    """The lower number goes first, in the model pool and in the scheduler alike."""

    WINDOW = 0
    API = 1
    IDLE = 2


def reply_room(context: int) -> int:
    """What a prompt leaves free, if it can."""
    return min(context // 4, 4096)


class Request(msgspec.Struct, Generic[R], frozen=True, tag=True):
    on_cancel: ClassVar[Cancellation] = "kill"


class Load(Request[ModelInfo], frozen=True):
    """A process loads one model."""

    path: str
    engine: EngineName
    options: LoadOptions = LoadOptions()
    split: Split | None = None
    free_bytes: int | None = None  # the most to plan with, when other models are loaded
    projector: str | None = None  # one that another app names; else it is looked for
    is_drafter: bool = False  # so it needs no drafter of its own


class LoadEncoder(Request[AuxiliaryInfo], frozen=True):
    """An embedding model, or a cross-encoder."""

    path: str
    on_gpu: bool
    reranks: bool = False


class ServeShard(Request[None], frozen=True):
    """Serve a shard of the coordinator's model, for as long as the process lives."""

    engine: EngineName
    split: Split
    rank: int
    caller: int  # the one process that llama.cpp's server answers
    port: int  # where a rank of MLX calls the app for its steps
    folder: str  # MLX's model, or llama.cpp's cache if it has one
    threads: int | None


class ChatPrompt(msgspec.Struct, frozen=True, tag=True):
    """Messages, to be rendered by the chat template."""

    messages: tuple[Message, ...]
    think: bool | None = None
    template: TemplateName | None = None  # in place of the model's own
    tools: tuple[Tool, ...] = ()
    drops_messages: bool = True  # else a chat that outgrows the context is refused
    effort: str | None = None  # of reasoning, from "minimal" to "max"
    variables: dict[str, Any] = {}  # for the template, as a client's `chat_template_kwargs`
    shared_parts: int = 0  # of the first message: a project's, which begin all its chats


class RawPrompt(msgspec.Struct, frozen=True, tag=True):
    """Text to go on from, with no template. Control tokens in it count as such."""

    start: str | list[int]
    suffix: str = ""  # for a model that fills in the middle


class Constraint(msgspec.Struct, frozen=True):
    """What the reply must be, for constrained decoding."""

    schema: str | None = None  # a JSON Schema that the answer must fit
    must_call: tuple[str, ...] = ()  # the reply is a call of one of these
    one_call: bool = False
    grammar: str | None = None  # GBNF that the answer must fit

    @property
    def needs_grammar(self) -> bool:
        return bool(self.schema or self.must_call or self.grammar)


class Outputs(msgspec.Struct, frozen=True):
    """What to report besides the text."""

    pieces: bool = False  # the text of each token id
    token_probs: bool = False  # costs a pass over the vocabulary for each token
    logprobs: int | None = None  # how many alternatives to give with each token of the answer
    echo_prefix: bool = True


class ChatCache(msgspec.Struct, frozen=True):
    """Where a chat's KV cache is kept on disk. The engine never makes the folder, so once the app
    has removed it, nothing more is written."""

    folder: str
    budget: int  # bytes, for this folder and those beside it together
    key: bytes = b""  # of a locked history


class Generate(Request[Completion], frozen=True):
    on_cancel: ClassVar[Cancellation] = "stop"

    prompt: ChatPrompt | RawPrompt
    sampling: Sampling
    seed: int
    max_tokens: int | None = None
    thinking_budget: int | None = None  # tokens, after which reasoning is closed
    stop: tuple[str, ...] = ()
    prefix: list[int] | Message | None = None  # how the reply begins, as tokens or as text
    constraint: Constraint = Constraint()
    outputs: Outputs = Outputs()
    priority: Priority = Priority.WINDOW
    cache: ChatCache | None = None
    prefix_cache: ChatCache | None = None  # for a preamble that conversations share
    speculates: bool = True
    prompt_lookup: bool = True  # off only to measure another drafter alone
    # Timings must not shape the steps, because another shape can round differently.
    repeatable: bool = False

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.prompt.tools if isinstance(self.prompt, ChatPrompt) else ()

    @property
    def needs_grammar(self) -> bool:
        return self.constraint.needs_grammar or any(tool.strict for tool in self.tools)


class PrefillOnly(Request[Completion | None], frozen=True):
    """Speculative prefill: put a request's prompt in the KV cache while its last message is still
    being typed. It runs at idle priority, and any other request ends it."""

    on_cancel: ClassVar[Cancellation] = "finish_chunk"

    request: Generate


class CountPrompt(Request[int], frozen=True):
    """The length of a request's prompt, whether or not that fits."""

    on_cancel: ClassVar[Cancellation] = "abandon"

    request: Generate


class CountPart(Request[int], frozen=True):
    """How many tokens of the context a text or an image takes."""

    on_cancel: ClassVar[Cancellation] = "abandon"

    part: TextPart | ImagePart


class Embed(Request[Vectors], frozen=True):
    on_cancel: ClassVar[Cancellation] = "abandon"

    texts: list[str]
    truncates: bool  # else a text that is too long is refused


class Rerank(Request[Scores], frozen=True):
    """A pair that is too long loses the end of its text."""

    on_cancel: ClassVar[Cancellation] = "abandon"

    query: str
    texts: list[str]


class LoadSpeech(Request[AuxiliaryInfo], frozen=True):
    path: str
    on_gpu: bool


class DetectVoice(Request[list[float]], frozen=True):
    """The probability of a voice in each frame. Nothing is remembered between requests."""

    on_cancel: ClassVar[Cancellation] = "abandon"

    samples: bytes


class Transcribe(Request[Recognised], frozen=True):
    """One window of audio."""

    on_cancel: ClassVar[Cancellation] = "abandon"

    samples: bytes
    language: str = ""  # or it is detected
    likely_language: str = ""  # which holds unless it is surely another
    prompt: str = ""
    temperature: float = 0
    has_times: bool = True
    is_draft: bool = False  # so a poor result is not worth another try


class ShareCores(Request[None], frozen=True):
    """From now on, use only a share of the CPU threads, because other engines are running too."""

    engines: int  # this one included


class SaveCaches(Request[None], frozen=True):
    """Ends once every chat's KV cache is on disk, and fails if one could not be written."""


class Convert(Request[None], frozen=True):
    """Write a safetensors folder as a GGUF file."""

    source: str
    target: str
    quantisation: str
    projector: str | None = None  # where a vision model's image encoder goes


class Probe(Request[EngineReport], frozen=True):
    engine: EngineName
    architecture: str | None = None
    with_gpus: bool = True
    device: str = "auto"  # otherwise only the best back end that has a GPU is started


class Calibrate(Request[Rates], frozen=True):
    """Time the engine on these number formats."""

    engine: EngineName
    formats: tuple[str, ...]
    on_gpu: bool
    earlier: Rates | None = None  # added to, so that nothing is timed twice


class Cancel(Request[None], frozen=True):
    """Stop the request that was sent under the same id."""
