"""What chat and plain completions share: several choices, each streamed as chunks."""

from abc import abstractmethod
from collections.abc import Iterator

from pydantic import BaseModel, Field

from desktop.api import request
from desktop.api.dialect import Json
from desktop.api.dialects import sse
from desktop.api.dialects.fields import GenerationBody
from desktop.api.dialects.openai import OPENAI
from desktop.api.dialects.refused import refusal
from desktop.api.encoder import Choice, ResponseEncoder
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChunkedRequest(GenerationBody):
    n: int | None = Field(None, ge=1, le=request.MAX_CHOICES)
    best_of: int | None = None
    stream_options: StreamOptions | None = None

    @property
    def choices(self) -> int:
        if (self.best_of or 1) > (self.n or 1):
            raise refusal("best_of")
        return self.n or 1


class ChunkEncoder(ResponseEncoder):
    dialect = OPENAI
    body_object: str
    chunk_object: str

    def __init__(self, body: ChunkedRequest, request: CompletionRequest) -> None:
        super().__init__(request)
        self._streams_usage = body.stream_options and body.stream_options.include_usage

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        head = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        return head | {"choices": choices}

    def chunk(self, choice: Choice, content: Json) -> bytes:
        entry = {"index": choice.index, "logprobs": None, "finish_reason": None} | content
        return sse.event(self._envelope(self.chunk_object, [entry]))

    def finish_reason(self, choice: Choice) -> str | None:
        return choice.finish_reason

    def _finish_fields(self, choice: Choice) -> Json:
        fields = {"index": choice.index, "finish_reason": self.finish_reason(choice)}
        return fields | choice.malformed_fields

    def end_events(self) -> Iterator[bytes]:
        for choice in self.choices:
            yield self.chunk(choice, self.empty_content() | self._finish_fields(choice))
        if self._streams_usage:
            yield sse.event(self._envelope(self.chunk_object, []) | self._usage())
        yield b"data: [DONE]\n\n"

    def error_events(self, error: ApiError) -> Iterator[bytes]:
        yield sse.event(OPENAI.error_body(error))

    def body(self) -> Json:
        choices = [self.content(choice) | self._finish_fields(choice) for choice in self.choices]
        return self._envelope(self.body_object, choices) | self._usage()

    def _usage(self) -> Json:
        usage = self.usage
        return {
            "usage": {
                "prompt_tokens": usage.prompt,
                "completion_tokens": usage.completion,
                "total_tokens": usage.prompt + usage.completion,
                "prompt_tokens_details": {"cached_tokens": usage.cached},
                "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            }
        }

    @abstractmethod
    def empty_content(self) -> Json: ...

    @abstractmethod
    def content(self, choice: Choice) -> Json: ...
