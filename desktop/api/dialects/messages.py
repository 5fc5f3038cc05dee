"""Anthropic's /v1/messages."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from backends.protocol.events import Logprob
from backends.protocol.messages import ImagePart, Message, Part, ReasoningPart, TextPart, Tool
from desktop.api import images, request
from desktop.api.blocks import BlockEncoder, OutputBlock
from desktop.api.dialect import Json
from desktop.api.dialects import sse
from desktop.api.dialects.anthropic import ANTHROPIC
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest, HistoryBuilder

_STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use"}
_SIGNATURE = "homespun"  # clients resend a thinking block only if it is signed


class ImageSource(BaseModel):
    type: str
    data: str | None = None


class ContentBlock(BaseModel):
    type: str
    text: str = ""
    thinking: str = ""
    id: str | None = None
    name: str = ""
    input: dict[str, Any] | None = None
    tool_use_id: str | None = None
    content: Annotated[list["ContentBlock"], request.as_parts("text")] = []
    is_error: bool | None = None
    source: ImageSource | None = None

    def value(self) -> str | ImagePart:
        if self.type == "image":
            is_inline = self.source and self.source.type == "base64"
            data = self.source.data if self.source else None
            return images.from_base64(data) if is_inline else images.from_url(None)
        if self.type != "text":
            raise request.unsupported_part(self.type)
        return self.text


MessagesContent = Annotated[list[ContentBlock], request.as_parts("text")]


class MessageParam(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: MessagesContent


class MessagesTool(BaseModel):
    type: str | None = None
    name: request.ToolName
    description: str | None = None
    input_schema: dict[str, Any] | None = None


class MessagesToolChoice(BaseModel):
    type: Literal["auto", "none", "any", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class ThinkingConfig(BaseModel):
    type: str


class OutputFormat(BaseModel):
    schema_: dict[str, Any] = Field(alias="schema")


class OutputConfig(BaseModel):
    format: OutputFormat | None = None


class MessagesRequest(request.RequestBody):
    messages: list[MessageParam] = Field(min_length=1)
    system: MessagesContent = []
    max_tokens: request.TokenLimit = None
    stop_sequences: request.Stops = []
    thinking: ThinkingConfig | None = None
    tools: list[MessagesTool] | None = Field(None, max_length=request.MAX_TOOLS)
    tool_choice: MessagesToolChoice | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None

    def to_request(self) -> CompletionRequest:
        history = HistoryBuilder([Message("system", _parts(self.system))] if self.system else [])
        turns, prefix = self.messages, None
        if turns[-1].role == "assistant" and all(b.type == "text" for b in turns[-1].content):
            turns, prefix = turns[:-1], Message("assistant", _parts(turns[-1].content))
        for turn in turns:
            _add(history, turn)
        tools = [
            Tool(tool.name, tool.description or "", tool.input_schema or {})
            for tool in self.tools or ()
            if tool.type in (None, "custom")  # the others run in Anthropic's cloud
        ]
        choice = self.tool_choice or MessagesToolChoice(type="auto")
        mode = "required" if choice.type == "any" else choice.type
        named = (choice.name or "") if choice.type == "tool" else None
        output_format = (self.output_config and self.output_config.format) or self.output_format
        schema = output_format.schema_ if output_format else None
        # Here a model reasons only on request, as clients expect text in the first block.
        think = self.thinking is not None and self.thinking.type != "disabled"
        return CompletionRequest(
            self,
            self.options(self.max_tokens, self.stop_sequences, think, schema),
            history.messages,
            request.tool_config(tools, mode, named, bool(choice.disable_parallel_tool_use)),
            prefix=prefix,
        )


def _parts(content: list[ContentBlock]) -> tuple[Part, ...]:
    return tuple(request.content_of(block.value() for block in content))


def _add(history: HistoryBuilder, turn: MessageParam) -> None:
    reasoning: list[Part] = []
    calls: list[Part] = []
    content = []
    for block in turn.content:
        if block.type == "tool_result":
            failed = [TextPart("Error: ")] if block.is_error else []
            history.add_result(block.tool_use_id, [*failed, *_parts(block.content)])
        elif block.type == "tool_use" and turn.role == "assistant":
            calls.append(request.history_call(block.id, block.name, block.input))
        elif block.type in ("thinking", "redacted_thinking"):
            reasoning.append(ReasoningPart(block.thinking))
        else:
            content.append(block)
    if content or calls:
        history.add(turn.role, [*reasoning, *_parts(content), *calls])


class MessagesEncoder(BlockEncoder):
    dialect = ANTHROPIC
    id_prefix = "msg_"

    def start_events(self) -> Iterator[bytes]:
        yield _event("message_start", message=self.body())

    def block_start(self, block: OutputBlock) -> Iterator[bytes]:
        empty: Json = _content(block) | ({"input": {}} if block.call else {})
        yield _event("content_block_start", index=block.index, content_block=empty)

    def block_delta(
        self, block: OutputBlock, text: str, logprobs: Iterable[Logprob]
    ) -> Iterator[bytes]:
        delta = {
            "reasoning": {"type": "thinking_delta", "thinking": text},
            "text": {"type": "text_delta", "text": text},
            "call": {"type": "input_json_delta", "partial_json": text},
        }[block.kind]
        yield _event("content_block_delta", index=block.index, delta=delta)

    def block_stop(self, block: OutputBlock) -> Iterator[bytes]:
        if block.kind == "reasoning":
            delta = {"type": "signature_delta", "signature": _SIGNATURE}
            yield _event("content_block_delta", index=block.index, delta=delta)
        yield _event("content_block_stop", index=block.index)

    def end_events(self) -> Iterator[bytes]:
        yield from self.stop_last_block()
        yield _event("message_delta", delta=self._end(), usage=self._usage())
        yield _event("message_stop")

    def error_events(self, error: ApiError) -> Iterator[bytes]:
        yield sse.named_event(ANTHROPIC.error_body(error))

    def body(self) -> Json:
        head = {"id": self.id, "type": "message", "role": "assistant", "model": self.model}
        return (
            head | {"content": [*map(_content, self.blocks)], "usage": self._usage()} | self._end()
        )

    def _end(self) -> Json:
        result, reason, stop = self.choice.result, None, None
        if result:
            stop = result.stop_text if result.stop_text in self.request.options.stop else None
            otherwise = "stop_sequence" if stop else "end_turn"
            reason = _STOP_REASONS.get(result.finish_reason, otherwise)
        return {"stop_reason": reason, "stop_sequence": stop} | self.choice.malformed_fields

    def _usage(self) -> Json:
        usage = self.usage
        return {
            "input_tokens": usage.prompt - usage.cached,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.completion,
        }


def _content(block: OutputBlock) -> Json:
    if call := block.call:
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": _SIGNATURE}
    return {"type": "text", "text": block.text}


def _event(kind: str, **fields: object) -> bytes:
    return sse.named_event({"type": kind, **fields})
