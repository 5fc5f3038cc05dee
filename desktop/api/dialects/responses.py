"""OpenAI's /v1/responses."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import msgspec
from pydantic import BaseModel, BeforeValidator, Field

from backends.protocol.events import Logprob
from backends.protocol.messages import Message, Part, ReasoningPart, Tool
from desktop.api import request
from desktop.api.blocks import BlockEncoder, OutputBlock
from desktop.api.dialect import Json
from desktop.api.dialects import sse
from desktop.api.dialects.chat import ROLES, ChatContent, ResponseFormat, parts_of
from desktop.api.dialects.openai import OPENAI, logprob_entries
from desktop.api.errors import ApiError
from desktop.api.request import CompletionRequest, HistoryBuilder

MAX_STORED, MAX_STORED_BYTES = 100, 32_000_000
_EVENTS = {
    "reasoning": "reasoning_text",
    "text": "output_text",
    "call": "function_call_arguments",
}


class ResponseStore:
    """The latest histories, for `previous_response_id`. They are never written to the disk."""

    def __init__(self) -> None:
        self._histories: dict[str, tuple[tuple[Message, ...], int]] = {}

    def get(self, response_id: str) -> tuple[Message, ...]:
        if response_id not in self._histories:
            message = "That response is no longer kept. Send the whole chat as input."
            raise ApiError(message, 400, "previous_response_not_found", "previous_response_id")
        return self._histories[response_id][0]

    def add(self, response_id: str, messages: tuple[Message, ...]) -> None:
        items = self._histories
        items[response_id] = messages, len(msgspec.json.encode(messages))
        while len(items) > MAX_STORED or sum(size for _, size in items.values()) > MAX_STORED_BYTES:
            del items[next(iter(items))]


class InputItem(BaseModel):
    type: Literal["message", "function_call", "function_call_output", "reasoning"] = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: ChatContent = []
    summary: ChatContent = []
    call_id: str | None = None
    name: str = ""
    arguments: str | None = None
    output: ChatContent = []


class ResponsesTool(BaseModel):
    type: str
    name: request.ToolName | None = None
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class NamedFunction(BaseModel):
    type: Literal["function"]
    name: request.ToolName


class TextConfig(BaseModel):
    format: ResponseFormat | None = None


class ReasoningConfig(BaseModel):
    effort: request.Effort | None = None


def _as_items(value: object) -> object:
    return [{"content": value}] if isinstance(value, str) else value


class ResponsesRequest(request.RequestBody):
    input: Annotated[list[InputItem], BeforeValidator(_as_items)]
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    background: Literal[False] | None = None
    conversation: None = None
    max_output_tokens: request.TokenLimit = None
    stop: request.Stops = []
    text: TextConfig | None = None
    reasoning: ReasoningConfig | None = None
    include: list[str] | None = None
    top_logprobs: request.TopLogprobs = None
    tools: list[ResponsesTool] | None = Field(None, max_length=request.MAX_TOOLS)
    tool_choice: Literal["auto", "none", "required"] | NamedFunction | None = None
    parallel_tool_calls: bool | None = None
    metadata: dict[str, str] | None = None

    @property
    def functions(self) -> list[ResponsesTool]:
        """The other kinds run in OpenAI's cloud."""
        return [tool for tool in self.tools or () if tool.type == "function" and tool.name]

    def to_request(self, store: ResponseStore) -> CompletionRequest:
        previous = self.previous_response_id
        history = HistoryBuilder(store.get(previous) if previous else ())
        for item in self.input:
            if item.type == "function_call_output":
                history.add_result(item.call_id, parts_of(item.output))
            else:
                role = ROLES[item.role] if item.type == "message" else "assistant"
                history.add(role, _parts(item), joins=True)
        system = (Message.of("system", self.instructions),) if self.instructions else ()
        tools = [
            Tool(f.name or "", f.description or "", f.parameters or {}) for f in self.functions
        ]
        choice = self.tool_choice
        named = choice.name if isinstance(choice, NamedFunction) else None
        effort = self.reasoning and self.reasoning.effort
        schema = self.text.format.output_schema if self.text and self.text.format else None
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in (self.include or ())
        return CompletionRequest(
            self,
            self.options(
                self.max_output_tokens, self.stop, effort != "none" if effort else None, schema
            ),
            system + history.messages,
            request.tool_config(tools, str(choice), named, self.parallel_tool_calls is False),
            logprobs=(self.top_logprobs or 0) if wants_logprobs else None,
        )


def _parts(item: InputItem) -> list[Part]:
    if item.type == "function_call":
        return [request.history_call(item.call_id, item.name, item.arguments)]
    if item.type == "reasoning":
        return [ReasoningPart("\n".join(each.text or "" for each in item.content or item.summary))]
    return parts_of(item.content)


class ResponsesEncoder(BlockEncoder):
    dialect = OPENAI
    id_prefix = "resp_"

    def __init__(self, body: ResponsesRequest, store: ResponseStore) -> None:
        super().__init__(body.to_request(store))
        self._body, self._store = body, store
        self._numbers = itertools.count()

    def _event(self, kind: str, **fields: object) -> bytes:
        head = {"type": f"response.{kind}", "sequence_number": next(self._numbers)}
        return sse.named_event(head | fields)

    def _block_event(self, block: OutputBlock, kind: str, **fields: object) -> bytes:
        place = {"item_id": self._id_of(block), "output_index": block.index}
        return self._event(kind, **place, **({} if block.call else {"content_index": 0}), **fields)

    def _id_of(self, block: OutputBlock) -> str:
        prefix = {"reasoning": "rs", "text": "msg", "call": "fc"}[block.kind]
        return f"{prefix}_{self.id.removeprefix(self.id_prefix)}{block.index}"

    def start_events(self) -> Iterator[bytes]:
        yield self._event("created", response=self.body())
        yield self._event("in_progress", response=self.body())

    def block_start(self, block: OutputBlock) -> Iterator[bytes]:
        item: Json = (
            self._item(block) | {"status": "in_progress"} | ({} if block.call else {"content": []})
        )
        yield self._event("output_item.added", output_index=block.index, item=item)
        if not block.call:
            yield self._block_event(block, "content_part.added", part=_content(block))

    def block_delta(
        self, block: OutputBlock, text: str, logprobs: Iterable[Logprob]
    ) -> Iterator[bytes]:
        probs = {"logprobs": logprob_entries(logprobs)} if block.kind == "text" else {}
        yield self._block_event(block, f"{_EVENTS[block.kind]}.delta", delta=text, **probs)

    def block_stop(self, block: OutputBlock) -> Iterator[bytes]:
        done = f"{_EVENTS[block.kind]}.done"
        if block.call:
            yield self._block_event(block, done, name=block.call.name, arguments=block.text)
        else:
            yield self._block_event(
                block, done, text=block.text, logprobs=logprob_entries(block.logprobs)
            )
            yield self._block_event(block, "content_part.done", part=_content(block))
        yield self._event("output_item.done", output_index=block.index, item=self._item(block))

    def end_events(self) -> Iterator[bytes]:
        if self._body.store is not False:
            self._save()
        yield from self.stop_last_block()
        response = self.body()
        yield self._event(response["status"], response=response)

    def _save(self) -> None:
        history = HistoryBuilder(self.request.messages[bool(self._body.instructions) :])
        choice = self.choice
        calls = [request.history_call(call.id, call.name, call.arguments) for call in choice.calls]
        history.add(
            "assistant", [*Message.of("assistant", choice.text, choice.reasoning).parts, *calls]
        )
        self._store.add(self.id, history.messages)

    def error_events(self, error: ApiError) -> Iterator[bytes]:
        details = {"code": "server_error", "message": error.message}
        yield self._event("failed", response=self.body() | {"status": "failed", "error": details})

    def body(self) -> Json:
        body, reason, usage = self._body, self.choice.finish_reason, self.usage
        statuses = {None: "in_progress", "length": "incomplete"}
        echoed = {"instructions", "previous_response_id", "max_output_tokens", "metadata"}
        choice = body.tool_choice or "auto"
        totals = {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens": usage.completion,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.prompt + usage.completion,
        }
        return {
            "id": self.id,
            "object": "response",
            "created_at": self.created,
            "model": self.model,
            "status": statuses.get(reason, "completed"),
            "incomplete_details": {"reason": "max_output_tokens"} if reason == "length" else None,
            "error": None,
            "output": [*map(self._item, self.blocks)],
            "usage": totals if reason else None,
            "tools": [tool.model_dump() for tool in body.functions],
            "tool_choice": choice if isinstance(choice, str) else choice.model_dump(),
            "parallel_tool_calls": body.parallel_tool_calls is not False,
            **body.model_dump(include={*echoed, "temperature", "top_p"}),
            **self.choice.malformed_fields,
        }

    def _item(self, block: OutputBlock) -> Json:
        is_cut = self.choice.finish_reason == "length" and block is self.blocks[-1]
        head = {"id": self._id_of(block), "status": "incomplete" if is_cut else "completed"}
        if call := block.call:
            fields = {"call_id": call.id, "name": call.name, "arguments": block.text}
            return head | {"type": "function_call"} | fields
        if block.kind == "reasoning":
            return head | {"type": "reasoning", "summary": [], "content": [_content(block)]}
        return head | {"type": "message", "role": "assistant", "content": [_content(block)]}


def _content(block: OutputBlock) -> Json:
    part: Json = {"type": _EVENTS[block.kind], "text": block.text}
    if block.kind == "text":
        part |= {"annotations": [], "logprobs": logprob_entries(block.logprobs)}
    return part
