"""Accumulates a request's choices. A dialect's subclass encodes them as events or a body."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from backends.protocol.events import Delta, Logprob
from backends.protocol.messages import CallPart
from backends.protocol.results import Completion
from desktop.api.dialect import Dialect, Json
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest


@dataclass
class Choice:
    index: int
    prompt_tokens: int | None = None  # once it has started
    text: str = ""
    reasoning: str = ""
    calls: list[CallPart] = field(default_factory=list)
    malformed: list[CallPart] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    result: Completion | None = None

    def append(self, delta: Delta) -> Delta:
        """Returns the delta to send. A call that cannot be read becomes text. One that only misses
        its schema goes on, so that the client can report the error and the model try again."""
        malformed = [call for call in delta.calls if call.problem and not call.is_readable]
        written = dict.fromkeys(call.written for call in malformed)
        delta = msgspec.structs.replace(
            delta,
            text=delta.text + "".join(written),
            calls=tuple(call for call in delta.calls if not call.problem or call.is_readable),
        )
        self.text += delta.text
        self.reasoning += delta.reasoning
        self.calls += delta.calls
        self.malformed += malformed
        self.logprobs += delta.logprobs
        return delta

    @property
    def finish_reason(self) -> str | None:
        reason = self.result.finish_reason if self.result else None
        return "tool_calls" if reason == "stop" and self.calls else reason

    @property
    def malformed_fields(self) -> Json:
        listed = [{"reason": call.problem, "text": call.written} for call in self.malformed]
        return {"malformed_tool_calls": listed} if listed else {}


@dataclass(frozen=True)
class TokenUsage:
    prompt: int
    cached: int
    completion: int
    reasoning: int


class ResponseEncoder(ABC):
    """The `*_events` methods yield framed bytes. They also run when nothing is streamed."""

    dialect: Dialect
    id_prefix: str

    def __init__(self, request: CompletionRequest) -> None:
        self.request = request
        self.id, self.created = new_id(self.id_prefix), int(time.time())
        self.model = ""
        self.choices = [Choice(index) for index in range(request.choice_count)]

    @property
    def usage(self) -> TokenUsage:
        """A prompt counts once, however many choices it has."""
        firsts = self.choices[:: self.request.n]
        results = [choice.result for choice in self.choices if choice.result]
        return TokenUsage(
            sum(choice.prompt_tokens or 0 for choice in firsts),
            sum(choice.result.cached_tokens for choice in firsts if choice.result),
            sum(each.sampled_tokens for each in results),
            sum(each.reasoning_tokens for each in results),
        )

    @abstractmethod
    def start_events(self) -> Iterable[bytes]: ...

    @abstractmethod
    def delta_events(self, choice: Choice, delta: Delta) -> Iterable[bytes]: ...

    @abstractmethod
    def end_events(self) -> Iterable[bytes]: ...

    @abstractmethod
    def error_events(self, error: ApiError) -> Iterable[bytes]:
        """Ends a stream that has begun."""

    @abstractmethod
    def body(self) -> Json:
        """The response when it is not streamed."""


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def arguments_text(call: CallPart) -> str:
    return msgspec.json.encode(call.arguments).decode()
