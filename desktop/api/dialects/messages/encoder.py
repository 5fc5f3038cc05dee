"""A message, and the events that build it."""

from collections.abc import Iterable, Iterator

from backends.protocol.events import Logprob
from desktop.api.blocks import BlockEncoder, OutputBlock
from desktop.api.dialect import Json
from desktop.api.dialects import sse
from desktop.api.dialects.anthropic import ANTHROPIC
from desktop.api.dialects.messages.body import MessagesRequest
from desktop.api.errors import ApiError
from desktop.api.files import Files

_STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use"}
_SIGNATURE = "homespun"  # clients resend a thinking block only if it is signed


class MessagesEncoder(BlockEncoder):
    dialect = ANTHROPIC
    id_prefix = "msg_"

    def __init__(self, body: MessagesRequest, files: Files) -> None:
        request, self._tools = body.translate(files)
        super().__init__(request)

    def start_events(self) -> Iterator[bytes]:
        yield _event("message_start", message=self.body())

    def block_start(self, block: OutputBlock) -> Iterator[bytes]:
        empty: Json = self._content(block) | ({"input": {}} if block.call else {})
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
            head
            | {"content": [*map(self._content, self.blocks)], "usage": self._usage()}
            | self._end()
        )

    def _end(self) -> Json:
        result, reason, stop = self.choice.result, None, None
        if result:
            stop = result.stop_text if result.stop_text in self.request.options.stop else None
            otherwise = "stop_sequence" if stop else "end_turn"
            reason = _STOP_REASONS.get(self.choice.finish_reason or "", otherwise)
            if result.context_full:
                reason = "model_context_window_exceeded"
        return {"stop_reason": reason, "stop_sequence": stop} | self.choice.malformed_fields

    def _usage(self) -> Json:
        usage = self.usage
        return {
            "input_tokens": usage.prompt - usage.cached,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.completion,
        }

    def _content(self, block: OutputBlock) -> Json:
        if call := block.call:
            called = self._tools.called_by(call)
            use = {"type": "tool_use", "id": call.id, "name": called.tool.name}
            toolset = {"toolset_name": called.namespace} if called.namespace else {}
            return {**use, "input": call.arguments, **toolset}
        if block.kind == "reasoning":
            return {"type": "thinking", "thinking": block.text, "signature": _SIGNATURE}
        return {"type": "text", "text": block.text}


def _event(kind: str, **fields: object) -> bytes:
    return sse.named_event({"type": kind, **fields})
