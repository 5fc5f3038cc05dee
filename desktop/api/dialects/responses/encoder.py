"""A response object, and the events that build it."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import msgspec

from backends.protocol.events import Logprob
from desktop.api.blocks import BlockEncoder, OutputBlock
from desktop.api.dialect import Dialect, Json
from desktop.api.dialects import sse
from desktop.api.dialects.openai import OPENAI, logprob_entries
from desktop.api.dialects.responses.body import ResponsesRequest
from desktop.api.dialects.responses.echo import echoed
from desktop.api.dialects.responses.store import ResponseStore
from desktop.api.dialects.responses.tools import call_fields
from desktop.api.errors import CONTEXT_EXCEEDED, ApiError
from desktop.api.files import Files

_ID_PREFIXES = {"reasoning": "rs", "text": "msg", "call": "fc"}
# The calls whose text is streamed: the item's key for it, and the name of its events.
_STREAMED_CALLS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty")


class ResponsesEncoder(BlockEncoder):
    id_prefix = "resp_"

    def __init__(
        self, body: ResponsesRequest, store: ResponseStore, files: Files, headers: Mapping[str, str]
    ) -> None:
        translation = body.translate(store, files)
        super().__init__(translation.request)
        self._tools, self._store = translation.tools, store
        self._echoed = echoed(body, "x-stainless-lang" in headers)
        self._input = None
        if body.store is not False:
            self._input = msgspec.json.encode([item.raw for item in translation.items])
        self._summarizes = bool(body.reasoning and body.reasoning.summary not in (None, "none"))
        # The two specifications name these events differently, and most clients know OpenAI's.
        self._thoughts = "reasoning" if "openresponses-version" in headers else "reasoning_text"
        self._numbers = itertools.count()
        self._ended_at: int | None = None

    @property
    def dialect(self) -> Dialect:  # type: ignore[override]
        return replace(OPENAI, stream=partial(sse.response, keep_alive=self._keep_alive))

    def _event(self, kind: str, **fields: object) -> bytes:
        head = {"type": f"response.{kind}", "sequence_number": next(self._numbers)}
        return sse.named_event(head | fields)

    def _block_event(self, block: OutputBlock, kind: str, **fields: object) -> bytes:
        place: Json = {"item_id": self._id_of(block), "output_index": block.index}
        if not block.call:
            place["summary_index" if self._is_summary(block) else "content_index"] = 0
        return self._event(kind, **place, **fields)

    def _id_of(self, block: OutputBlock) -> str:
        return f"{_ID_PREFIXES[block.kind]}_{self.id.removeprefix(self.id_prefix)}{block.index}"

    def _is_summary(self, block: OutputBlock) -> bool:
        """A client that asks for a summary shows nothing else, so it gets the reasoning as one."""
        return block.kind == "reasoning" and self._summarizes

    def _names(self, block: OutputBlock) -> tuple[str, str]:
        """Of the events for a block's part, and for its text."""
        if self._is_summary(block):
            return "reasoning_summary_part", "reasoning_summary_text"
        return "content_part", "output_text" if block.kind == "text" else self._thoughts

    def _part(self, block: OutputBlock) -> Json:
        if self._is_summary(block):
            return {"type": "summary_text", "text": block.text}
        return _content(block)

    def _keep_alive(self) -> bytes:
        """Codex's idle timer takes no notice of a comment."""
        if self._ended_at:
            return sse.COMMENT
        return self._event("in_progress", response=self._response("in_progress", []))

    def start_events(self) -> Iterator[bytes]:
        yield self._event("created", response=self.body())
        yield self._event("in_progress", response=self.body())

    def block_start(self, block: OutputBlock) -> Iterator[bytes]:
        item = self._item(block) | {"status": "in_progress"}
        if not block.call:
            item |= {key: [] for key in ("content", "summary") if key in item}
        elif item["type"] in _STREAMED_CALLS:
            item[_STREAMED_CALLS[item["type"]][0]] = ""
        yield self._event("output_item.added", output_index=block.index, item=item)
        if not block.call:
            yield self._block_event(block, f"{self._names(block)[0]}.added", part=self._part(block))

    def block_delta(
        self, block: OutputBlock, text: str, logprobs: Iterable[Logprob]
    ) -> Iterator[bytes]:
        if not block.call:
            probs = {"logprobs": logprob_entries(logprobs)} if block.kind == "text" else {}
            yield self._block_event(block, f"{self._names(block)[1]}.delta", delta=text, **probs)
        elif (item := self._item(block))["type"] in _STREAMED_CALLS:
            key, name = _STREAMED_CALLS[item["type"]]
            yield self._block_event(block, f"{name}.delta", delta=item[key])

    def block_stop(self, block: OutputBlock) -> Iterator[bytes]:
        item = self._item(block)
        if not block.call:
            part, text = self._names(block)
            probs = logprob_entries(block.logprobs)
            yield self._block_event(block, f"{text}.done", text=block.text, logprobs=probs)
            yield self._block_event(block, f"{part}.done", part=self._part(block))
        elif item["type"] in _STREAMED_CALLS:
            key, name = _STREAMED_CALLS[item["type"]]
            yield self._block_event(block, f"{name}.done", name=item["name"], **{key: item[key]})
        yield self._event("output_item.done", output_index=block.index, item=item)

    def end_events(self) -> Iterator[bytes]:
        self._ended_at = int(time.time())
        response = self.body()
        if self._input:
            self._store.add(response, self._input)
        yield from self.stop_last_block()
        yield self._event(response["status"], response=response)

    def error_events(self, error: ApiError) -> Iterator[bytes]:
        self._ended_at = int(time.time())
        code = error.code if error.code == CONTEXT_EXCEEDED else "server_error"
        failed = {"status": "failed", "error": {"code": code, "message": error.message}}
        yield self._event("failed", response=self.body() | failed)

    def body(self) -> Json:
        statuses = {None: "in_progress", "length": "incomplete"}
        status = statuses.get(self.choice.finish_reason, "completed")
        return self._response(status, [*map(self._item, self.blocks)])

    def _response(self, status: str, output: list[Json]) -> Json:
        usage, sampling = self.usage, self.request.sampling
        totals = {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens": usage.completion,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.prompt + usage.completion,
        }
        is_cut = status == "incomplete"
        return {
            "id": self.id,
            "object": "response",
            "created_at": self.created,
            "completed_at": self._ended_at if status == "completed" else None,
            "model": self.model,
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "error": None,
            "output": output,
            "usage": None if status == "in_progress" else totals,
            **{name: getattr(sampling, name) for name in _SAMPLING},
            **self._echoed,
            **self.choice.malformed_fields,
        }

    def _item(self, block: OutputBlock) -> Json:
        is_cut = self.choice.finish_reason == "length" and block is self.blocks[-1]
        head = {"id": self._id_of(block), "status": "completed"}
        if call := block.call:  # which is whole, or it would not be offered
            return head | call_fields(call, self._tools.called_by(call))
        item: Json = head | {"content": [_content(block)]}
        item["status"] = "incomplete" if is_cut else "completed"
        if block.kind == "reasoning":
            return item | {"type": "reasoning", "summary": [self._part(block)] * self._summarizes}
        return item | {"type": "message", "role": "assistant"}


def _content(block: OutputBlock) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": block.text}
    probs = logprob_entries(block.logprobs)
    return {"type": "output_text", "text": block.text, "annotations": [], "logprobs": probs}
