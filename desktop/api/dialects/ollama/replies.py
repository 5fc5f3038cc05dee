"""What /api/chat and /api/generate share: their fields, and the lines of a reply."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

from pydantic import Field

from backends.protocol.events import Delta, Logprob
from backends.protocol.options import LoadOptions
from backends.protocol.results import Completion
from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects.ollama import ndjson
from desktop.api.dialects.ollama.fields import ModelRequest, Options
from desktop.api.dialects.ollama.ndjson import OLLAMA, nanoseconds
from desktop.api.dialects.openai import logprob_entries
from desktop.api.encoder import Choice, ResponseEncoder
from desktop.api.errors import ApiError
from desktop.api.exchange import Exchange
from desktop.api.request import CompletionRequest


class ReplyRequest(ModelRequest):
    stream: bool | None = None
    format: Literal["", "json"] | dict[str, Any] | None = None
    options: Options | None = None
    think: bool | request.Effort | None = None
    truncate: bool | None = None
    logprobs: bool | None = None
    top_logprobs: request.TopLogprobs = None
    renders_only: Literal[False] | None = Field(None, alias="_debug_render_only")

    @property
    @abstractmethod
    def is_empty(self) -> bool:
        """It then only loads or unloads the model."""

    @abstractmethod
    def to_request(self) -> CompletionRequest: ...

    @abstractmethod
    def content(self, delta: Delta, earlier_calls: int = 0) -> Json:
        """The keys that hold what the model wrote."""

    def memory(self, request: CompletionRequest, text: str, result: Completion) -> Json:
        """What the last line gives the client for its next request."""
        return {}

    def event(self, model: str, content: Json, **ending: object) -> Json:
        """Apps match replies to requests by the name that they sent."""
        head = {"model": self.model or model, "created_at": ndjson.time_text(time.time())}
        return head | content | {"done": bool(ending)} | ending

    def request_with(self, **fields: Any) -> CompletionRequest:
        settled = {"model": self.model, "stream": self.stream is not False}
        options = (self.options or Options()).model_copy(update=settled)
        schema = {"type": "object"} if self.format == "json" else self.format
        think = None if self.think is None else self.think not in (False, "none")
        limit = max(0, options.num_predict or 0) or None
        return CompletionRequest(
            options,
            options.options(limit, options.stop, think, None if schema == "" else schema),
            logprobs=(self.top_logprobs or 0) if self.logprobs else None,
            effort=self.think if think and isinstance(self.think, str) else None,
            truncates=self.truncate is not False,
            load=LoadOptions(context=options.least_context),
            keep_alive_s=self.keep_alive,
            **fields,
        )


class ReplyEncoder(ResponseEncoder):
    id_prefix = ""

    def __init__(self, body: ReplyRequest, exchange: Exchange) -> None:
        super().__init__(body.to_request())
        self._body, self._exchange = body, exchange
        stream = partial(ndjson.response, idle_line=lambda: self._line(Delta()))
        self.dialect = replace(OLLAMA, stream=stream)

    def start_events(self) -> Iterable[bytes]:
        return ()

    def delta_events(self, choice: Choice, delta: Delta) -> Iterator[bytes]:
        if delta.text or delta.reasoning or delta.calls or delta.logprobs:
            yield self._line(delta, len(choice.calls) - len(delta.calls))

    def end_events(self) -> Iterator[bytes]:
        yield ndjson.line(self._ending(Delta()))

    def error_events(self, error: ApiError) -> Iterator[bytes]:
        yield ndjson.error_line(error)

    def body(self) -> Json:
        choice = self.choices[0]
        calls, logprobs = tuple(choice.calls), tuple(choice.logprobs)
        return self._ending(Delta(choice.text, choice.reasoning, calls, logprobs=logprobs))

    def _line(self, delta: Delta, earlier_calls: int = 0) -> bytes:
        content = self._body.content(delta, earlier_calls) | _logprobs(delta.logprobs)
        return ndjson.line(self._body.event(self.model, content))

    def _ending(self, delta: Delta) -> Json:
        choice, usage = self.choices[0], self.usage
        result = cast(Completion, choice.result)
        writing_s = usage.completion / result.tokens_per_s if result.tokens_per_s else 0
        return self._body.event(
            self.model,
            self._body.content(delta) | _logprobs(delta.logprobs),
            done_reason="length" if choice.finish_reason == "length" else "stop",
            **self._body.memory(self.request, choice.text, result),
            total_duration=nanoseconds(self._exchange.elapsed_s),
            load_duration=nanoseconds(self._exchange.waited_s),
            prompt_eval_count=usage.prompt,
            prompt_eval_duration=nanoseconds(result.first_token_s),
            eval_count=usage.completion,
            eval_duration=nanoseconds(writing_s),
            **choice.malformed_fields,
        )


def _logprobs(entries: tuple[Logprob, ...]) -> Json:
    return {"logprobs": logprob_entries(entries)} if entries else {}
