"""Anthropic's /v1/messages."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from backends.protocol.events import Logprob
from backends.protocol.messages import ImagePart, Message, Part, ReasoningPart, TextPart, Tool
from desktop.api import images, request
from desktop.api.blocks import BlockEncoder, OutputBlock
from desktop.api.encoder import Json, event
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest, History

_MODES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}
_STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use"}
_SIGNATURE = "homespun"  # clients keep thoughts only if they are signed


class Source(BaseModel):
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
    source: Source | None = None

    def piece(self) -> str | ImagePart:
        if self.type == "image":
            is_inline = self.source and self.source.type == "base64"
            data = self.source.data if self.source else None
            return images.from_base64(data) if is_inline else images.from_address(None)
        if self.type != "text":
            raise request.unsupported_part(self.type)
        return self.text


Content = Annotated[list[ContentBlock], request.as_parts("text")]


class Turn(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: Content


class MessagesTool(BaseModel):
    type: str | None = None
    name: request.ToolName
    description: str | None = None
    input_schema: dict[str, Any] | None = None


class MessagesToolChoice(BaseModel):
    type: Literal["auto", "none", "any", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class Thinking(BaseModel):
    type: str


class OutputFormat(BaseModel):
    schema_: dict[str, Any] = Field(alias="schema")


class OutputConfig(BaseModel):
    format: OutputFormat | None = None


class MessagesBody(request.Body):
    messages: list[Turn] = Field(min_length=1)
    system: Content = []
    max_tokens: request.TokenLimit = None
    stop_sequences: request.Stops = []
    thinking: Thinking | None = None
    tools: list[MessagesTool] | None = Field(None, max_length=request.MOST_TOOLS)
    tool_choice: MessagesToolChoice | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None

    def ask(self) -> CompletionRequest:
        history = History([Message("system", _parts(self.system))] if self.system else [])
        turns, start = self.messages, None
        if turns[-1].role == "assistant" and all(b.type == "text" for b in turns[-1].content):
            turns, start = turns[:-1], Message("assistant", _parts(turns[-1].content))
        for turn in turns:
            _add(history, turn)
        tools = [
            Tool(tool.name, tool.description or "", tool.input_schema or {})
            for tool in self.tools or ()
            if tool.type in (None, "custom")  # the others run in Anthropic's cloud
        ]
        choice = self.tool_choice or MessagesToolChoice(type="auto")
        named = (choice.name or "") if choice.type == "tool" else None
        wanted = (self.output_config and self.output_config.format) or self.output_format
        # Here a model thinks only when asked, as clients expect text in the first block.
        think = self.thinking is not None and self.thinking.type != "disabled"
        return CompletionRequest(
            self,
            self.options(
                self.max_tokens, self.stop_sequences, think, wanted.schema_ if wanted else None
            ),
            history.messages,
            request.tool_use(
                tools, _MODES[choice.type], named, bool(choice.disable_parallel_tool_use)
            ),
            start=start,
        )


def _parts(content: list[ContentBlock]) -> tuple[Part, ...]:
    return tuple(request.content_of(block.piece() for block in content))


def _add(history: History, turn: Turn) -> None:
    thoughts: list[Part] = []
    calls: list[Part] = []
    said = []
    for block in turn.content:
        if block.type == "tool_result":
            failed = [TextPart("Error: ")] if block.is_error else []
            history.add_result(block.tool_use_id, [*failed, *_parts(block.content)])
        elif block.type == "tool_use" and turn.role == "assistant":
            calls.append(request.past_call(block.id, block.name, block.input))
        elif block.type in ("thinking", "redacted_thinking"):
            thoughts.append(ReasoningPart(block.thinking))
        else:
            said.append(block)
    if said or calls:
        history.add(turn.role, [*thoughts, *_parts(said), *calls])


class MessagesEncoder(BlockEncoder):
    id_prefix = "msg_"

    def opening(self) -> Iterator[bytes]:
        yield _event("message_start", message=self.whole())

    def opened(self, block: OutputBlock) -> Iterator[bytes]:
        empty: Json = _content(block) | ({"input": {}} if block.call else {})
        yield _event("content_block_start", index=block.index, content_block=empty)

    def grown(self, block: OutputBlock, text: str, logprobs: Iterable[Logprob]) -> Iterator[bytes]:
        delta = {
            "reasoning": {"type": "thinking_delta", "thinking": text},
            "text": {"type": "text_delta", "text": text},
            "call": {"type": "input_json_delta", "partial_json": text},
        }[block.kind]
        yield _event("content_block_delta", index=block.index, delta=delta)

    def closed(self, block: OutputBlock) -> Iterator[bytes]:
        if block.kind == "reasoning":
            delta = {"type": "signature_delta", "signature": _SIGNATURE}
            yield _event("content_block_delta", index=block.index, delta=delta)
        yield _event("content_block_stop", index=block.index)

    def ending(self) -> Iterator[bytes]:
        yield from self.close_last()
        yield _event("message_delta", delta=self._end(), usage=self._usage())
        yield _event("message_stop")

    def broken(self, refusal: ApiError) -> Iterator[bytes]:
        yield event(refusal.for_anthropic(), is_named=True)

    def whole(self) -> Json:
        head = {"id": self.id, "type": "message", "role": "assistant", "model": self.model}
        return (
            head | {"content": [*map(_content, self.blocks)], "usage": self._usage()} | self._end()
        )

    def _end(self) -> Json:
        done, reason, stop = self.choice.done, None, None
        if done:
            stop = done.stop_text if done.stop_text in self.ask.options.stop else None
            reason = _STOP_REASONS.get(done.finish_reason, "stop_sequence" if stop else "end_turn")
        return {"stop_reason": reason, "stop_sequence": stop} | self.choice.complaints

    def _usage(self) -> Json:
        usage = self.usage
        return {
            "input_tokens": usage.prompt - usage.cached,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.written,
        }


def _content(block: OutputBlock) -> Json:
    if call := block.call:
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": _SIGNATURE}
    return {"type": "text", "text": block.text}


def _event(kind: str, **fields: object) -> bytes:
    return event({"type": kind, **fields}, is_named=True)
