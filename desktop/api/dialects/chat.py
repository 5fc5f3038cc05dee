"""OpenAI's /v1/chat/completions."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, Field

from backends.protocol.events import Delta, Logprob
from backends.protocol.messages import CallPart, ImagePart, Part, ReasoningPart, Role, Tool
from desktop.api import images, request
from desktop.api.dialect import Json
from desktop.api.dialects import sse
from desktop.api.dialects.openai import OPENAI, logprob_entries
from desktop.api.encoder import Choice, ResponseEncoder, arguments_text
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest, HistoryBuilder

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


class ImageUrl(BaseModel):
    url: str


class ContentPart(BaseModel):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | ImageUrl | None = None

    def value(self) -> str | ImagePart:
        if self.type in ("image_url", "input_image"):
            given = self.image_url
            return images.from_url(given.url if isinstance(given, ImageUrl) else given)
        if self.type not in ("text", "input_text", "output_text", "refusal"):
            raise request.unsupported_part(self.type)
        return self.text or self.refusal or ""


ChatContent = Annotated[list[ContentPart], request.as_parts("text")]


def parts_of(content: list[ContentPart]) -> list[Part]:
    return request.content_of(part.value() for part in content)


class FunctionCall(BaseModel):
    name: str
    arguments: str | dict[str, Any] | None = None


class ChatToolCall(BaseModel):
    id: str | None = None
    function: FunctionCall


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: ChatContent = []
    reasoning_content: str | None = Field(
        None, validation_alias=AliasChoices("reasoning_content", "reasoning")
    )
    tool_calls: list[ChatToolCall] | None = None
    tool_call_id: str | None = None


class FunctionDefinition(BaseModel):
    name: request.ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None


class ChatTool(BaseModel):
    type: Literal["function"] = "function"
    function: FunctionDefinition


class JsonSchemaField(BaseModel):
    schema_: dict[str, Any] | None = Field(None, alias="schema")


class ResponseFormat(JsonSchemaField):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaField | None = None

    @property
    def output_schema(self) -> dict[str, Any] | None:
        schema = (self.json_schema or self).schema_
        if self.type == "json_schema" and schema is None:
            raise ApiError("The format is json_schema, and has no schema.")
        if self.type == "text":
            return None
        return {"type": "object"} if schema is None else schema


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChunkedRequest(request.RequestBody):
    max_tokens: request.TokenLimit = None
    max_completion_tokens: request.TokenLimit = None
    stop: request.Stops = []
    n: int | None = Field(None, ge=1, le=request.MAX_CHOICES)
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None

    @property
    def limit(self) -> int | None:
        return self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens

    @property
    def output_schema(self) -> dict[str, Any] | None:
        return self.response_format.output_schema if self.response_format else None

    @abstractmethod
    def to_request(self) -> CompletionRequest: ...


class ChatCompletionRequest(ChunkedRequest):
    messages: list[ChatMessage] = Field(min_length=1)
    logprobs: bool | None = None
    top_logprobs: request.TopLogprobs = None
    reasoning_effort: request.Effort | None = None
    tools: list[ChatTool] | None = Field(None, max_length=request.MAX_TOOLS)
    tool_choice: Literal["auto", "none", "required"] | ChatTool | None = None
    parallel_tool_calls: bool | None = None

    def to_request(self) -> CompletionRequest:
        history = HistoryBuilder()
        for message in self.messages:
            if message.role == "tool":
                history.add_result(message.tool_call_id, parts_of(message.content))
            else:
                history.add(ROLES[message.role], _parts(message))
        functions = [tool.function for tool in self.tools or ()]
        tools = [Tool(f.name, f.description or "", f.parameters or {}) for f in functions]
        choice = self.tool_choice
        named = choice.function.name if isinstance(choice, ChatTool) else None
        think = None if self.reasoning_effort is None else self.reasoning_effort != "none"
        return CompletionRequest(
            self,
            self.options(self.limit, self.stop, think, self.output_schema),
            history.messages,
            request.tool_config(tools, str(choice), named, self.parallel_tool_calls is False),
            n=self.n or 1,
            logprobs=(self.top_logprobs or 0) if self.logprobs else None,
        )


def _parts(message: ChatMessage) -> Iterator[Part]:
    is_assistant = message.role == "assistant"
    if is_assistant and message.reasoning_content:
        yield ReasoningPart(message.reasoning_content)
    yield from parts_of(message.content)
    for call in message.tool_calls or () if is_assistant else ():
        yield request.history_call(call.id, call.function.name, call.function.arguments)


class ChunkEncoder(ResponseEncoder):
    """What chat and plain completions share."""

    dialect = OPENAI
    body_object: str
    chunk_object: str

    def __init__(self, body: ChunkedRequest) -> None:
        super().__init__(body.to_request())
        self._streams_usage = body.stream_options and body.stream_options.include_usage

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        head = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        return head | {"choices": choices}

    def chunk(self, choice: Choice, content: Json) -> bytes:
        entry = {"index": choice.index, "logprobs": None, "finish_reason": None} | content
        return sse.event(self._envelope(self.chunk_object, [entry]))

    def _finish_fields(self, choice: Choice) -> Json:
        fields = {"index": choice.index, "finish_reason": choice.finish_reason}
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


class ChatCompletionEncoder(ChunkEncoder):
    id_prefix, body_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def start_events(self) -> Iterator[bytes]:
        for choice in self.choices:
            yield self.chunk(choice, {"delta": {"role": "assistant", "content": ""}})

    def delta_events(self, choice: Choice, delta: Delta) -> Iterator[bytes]:
        calls = enumerate(delta.calls, len(choice.calls) - len(delta.calls))
        fields = {
            "reasoning_content": delta.reasoning,
            "content": delta.text,
            "tool_calls": [{"index": index} | _call(call) for index, call in calls],
        }
        if changed := {key: value for key, value in fields.items() if value}:
            yield self.chunk(choice, {"delta": changed, "logprobs": self._logprobs(delta.logprobs)})

    def empty_content(self) -> Json:
        return {"delta": {}}

    def content(self, choice: Choice) -> Json:
        message: Json = {"role": "assistant", "content": choice.text}
        if choice.reasoning:
            message["reasoning_content"] = choice.reasoning
        if choice.calls:
            message |= {"content": choice.text or None, "tool_calls": [*map(_call, choice.calls)]}
        return {"message": message, "logprobs": self._logprobs(choice.logprobs)}

    def _logprobs(self, entries: Iterable[Logprob]) -> Json | None:
        return None if self.request.logprobs is None else {"content": logprob_entries(entries)}


def _call(call: CallPart) -> Json:
    function = {"name": call.name, "arguments": arguments_text(call)}
    return {"id": call.id, "type": "function", "function": function}
