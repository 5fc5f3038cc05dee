"""OpenAI's /v1/completions: a raw prompt, with no chat template."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Annotated

from msgspec import structs
from pydantic import Field, StrictInt

from backends.protocol.events import Delta, Logprob
from backends.protocol.options import MAX_CONTEXT
from backends.protocol.requests import RawPrompt
from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects.chunks import ChunkedRequest, ChunkEncoder
from desktop.api.dialects.openai import logprob_entries
from desktop.api.dialects.refused import refusal
from desktop.api.encoder import Choice
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest, Many

TokenIds = Many[Annotated[StrictInt, Field(ge=0, le=MAX_CONTEXT)]]


class TextCompletionRequest(ChunkedRequest):
    prompt: str | Many[str] | TokenIds | Many[TokenIds]
    suffix: str | None = None
    echo: bool | None = None
    logprobs: request.TopLogprobs = None

    def to_request(self) -> CompletionRequest:
        given = self.prompt
        starts: list[str | list[int]] = [given] if isinstance(given, str) else []
        if isinstance(given, list):
            tokens = [each for each in given if isinstance(each, int)]
            starts = [tokens] if tokens else [each for each in given if not isinstance(each, int)]
        if (self.echo or self.suffix) and not all(isinstance(each, str) for each in starts):
            raise ApiError("echo and suffix need a prompt of text.", param="prompt")
        if self.echo and self.logprobs is not None:
            raise ApiError("A prompt's own logprobs are not kept. Leave echo out.", param="echo")
        made = self.completion(
            prompts=(RawPrompt(start, self.suffix or "") for start in starts),
            n=self.choices,
            logprobs=self.logprobs,
        )
        if made.truncates:
            raise refusal("truncation")
        return replace(made, options=structs.replace(made.options, think=False))


class TextCompletionEncoder(ChunkEncoder):
    id_prefix, body_object, chunk_object = "cmpl-", "text_completion", "text_completion"

    def __init__(self, body: TextCompletionRequest) -> None:
        super().__init__(body, body.to_request())
        self._echoes = body.echo

    def _echo(self, choice: Choice) -> str:
        prompt = self.request.prompts[choice.index // self.request.n]
        return str(prompt.start) if self._echoes else ""

    def start_events(self) -> Iterator[bytes]:
        for choice in self.choices if self._echoes else ():
            yield self.chunk(choice, {"text": self._echo(choice)})

    def delta_events(self, choice: Choice, delta: Delta) -> Iterator[bytes]:
        logprobs = self._logprobs(delta.logprobs, len(choice.text) - len(delta.text))
        yield self.chunk(choice, {"text": delta.text, "logprobs": logprobs})

    def empty_content(self) -> Json:
        return {"text": ""}

    def content(self, choice: Choice) -> Json:
        logprobs = self._logprobs(choice.logprobs, 0)
        return {"text": self._echo(choice) + choice.text, "logprobs": logprobs}

    def _logprobs(self, entries: Sequence[Logprob], offset: int) -> Json | None:
        if self.request.logprobs is None:
            return None
        listed = logprob_entries(entries)
        lengths = (sum(byte & 0xC0 != 0x80 for byte in entry.piece) for entry in entries)
        return {
            "tokens": [each["token"] for each in listed],
            "token_logprobs": [each["logprob"] for each in listed],
            "top_logprobs": [
                {other["token"]: other["logprob"] for other in each["top_logprobs"]}
                for each in listed
            ],
            "text_offset": list(accumulate(lengths, initial=offset))[:-1],
        }
