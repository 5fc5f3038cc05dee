"""A request's replies as they grow, and what a dialect must say about them."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from backends.protocol.events import Delta, Logprob
from backends.protocol.messages import CallPart
from backends.protocol.results import Completion
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest

Json = dict[str, Any]


@dataclass
class Choice:
    index: int
    prompt_tokens: int | None = None  # once it has started
    text: str = ""
    reasoning: str = ""
    calls: list[CallPart] = field(default_factory=list)
    malformed: list[CallPart] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    done: Completion | None = None

    def take(self, delta: Delta) -> Delta:
        """What to pass on. A malformed call goes as the text that it is, so no client runs it."""
        malformed = [call for call in delta.calls if call.problem]
        written = dict.fromkeys(call.written for call in malformed)
        delta = msgspec.structs.replace(
            delta,
            text=delta.text + "".join(written),
            calls=tuple(call for call in delta.calls if not call.problem),
        )
        self.text += delta.text
        self.reasoning += delta.reasoning
        self.calls += delta.calls
        self.malformed += malformed
        self.logprobs += delta.logprobs
        return delta

    @property
    def finish_reason(self) -> str | None:
        return self.done.finish_reason if self.done else None

    @property
    def complaints(self) -> Json:
        listed = [{"reason": call.problem, "text": call.written} for call in self.malformed]
        return {"malformed_tool_calls": listed} if listed else {}


@dataclass(frozen=True)
class TokenUsage:
    prompt: int
    cached: int
    written: int
    reasoning: int


class ResponseEncoder(ABC):
    """`piece` and `ending` are called for a whole answer too, and what they give is dropped."""

    id_prefix: str

    def __init__(self, ask: CompletionRequest) -> None:
        self.ask = ask
        self.id, self.created = new_id(self.id_prefix), int(time.time())
        self.model = ""
        self.choices = [Choice(index) for index in range(ask.choices)]

    @property
    def usage(self) -> TokenUsage:
        """A prompt counts once, however many replies it gets."""
        firsts, done = self.choices[:: self.ask.each], [c.done for c in self.choices if c.done]
        return TokenUsage(
            sum(choice.prompt_tokens or 0 for choice in firsts),
            sum(choice.done.cached_tokens for choice in firsts if choice.done),
            sum(each.drawn_tokens for each in done),
            sum(each.reasoning_tokens for each in done),
        )

    @abstractmethod
    def opening(self) -> Iterable[bytes]: ...

    @abstractmethod
    def piece(self, choice: Choice, delta: Delta) -> Iterable[bytes]: ...

    @abstractmethod
    def ending(self) -> Iterable[bytes]: ...

    @abstractmethod
    def broken(self, refusal: ApiError) -> Iterable[bytes]:
        """Ends a stream that has begun."""

    @abstractmethod
    def whole(self) -> Json: ...


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def event(data: Json, is_named: bool = False) -> bytes:
    name = f"event: {data['type']}\n".encode() if is_named else b""
    return name + b"data: " + msgspec.json.encode(data) + b"\n\n"


def arguments_text(call: CallPart) -> str:
    return msgspec.json.encode(call.arguments).decode()


def logprob_entries(entries: Iterable[Logprob]) -> list[Json]:
    def one(entry: Logprob) -> Json:
        token = entry.piece.decode(errors="backslashreplace")
        return {"token": token, "logprob": entry.value, "bytes": list(entry.piece)}

    return [one(entry) | {"top_logprobs": list(map(one, entry.likeliest))} for entry in entries]
