"""A reply that uses tools: the model calls, the person approves, the tool answers, and again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Cancelled
from backends.protocol.messages import CallPart, Message, Part, ResultPart
from backends.protocol.results import Completion
from desktop.chat.reply_writer import ReplyWriter
from desktop.tools.provider import ToolContext
from desktop.tools.registry import BoundTool

Decision = Literal["once", "always", "deny"]
Approver = Callable[[CallPart, CancelToken], Decision]  # blocks until the person has chosen
MOST_ROUNDS = 10
_DENIED = "The user did not allow this call. Do not try it again."
_REPEATED = "This same call has already failed. Do it in another, simpler way."


@dataclass(frozen=True)
class ToolLoop:
    tools: Mapping[str, BoundTool]
    context: Callable[[tuple[Part, ...]], ToolContext]  # for a reply with these parts so far
    approve: Approver | None  # with nobody to ask, a call that needs approval is denied
    on_settled: Callable[[tuple[Part, ...]], object]

    def run(self, writer: ReplyWriter, listener: Listener, cancel: CancelToken) -> Completion:
        for _ in range(MOST_ROUNDS):
            done = writer.run(listener, cancel)
            if not writer.calls or done.finish_reason in ("cancelled", "length"):
                break
            calls = writer.calls = [self._with_group(call) for call in writer.calls]
            self.on_settled(writer.settle())
            try:
                for call in calls:
                    result = self._answer(call, self.context(writer.settled), listener, cancel)
                    self.on_settled(writer.settle(result))
            except Cancelled:
                writer.save(finish_reason="cancelled")
                raise
        return done

    def _with_group(self, call: CallPart) -> CallPart:
        tool = self.tools.get(call.name)
        return msgspec.structs.replace(call, server=tool.group if tool else "")

    def _answer(
        self, call: CallPart, context: ToolContext, listener: Listener, cancel: CancelToken
    ) -> ResultPart:
        cancel.check()
        if call.problem:  # told to the model, which often gets it right the next time
            return ResultPart(call.id, f"{call.problem} It was not run.", "failed")
        tool = self.tools[call.name]
        if tool.needs_approval(call, context):
            decision = self.approve(call, cancel) if self.approve else "deny"
            if decision == "deny":
                return ResultPart(call.id, _DENIED, "denied")
            if decision == "always":
                tool.allow_always()
        result = tool.run(call, context, cancel, listener)
        if result.outcome == "failed" and _has_failed_before(call, context.messages[-1]):
            return msgspec.structs.replace(result, text=f"{result.text}\n{_REPEATED}")
        return result


def _has_failed_before(call: CallPart, reply: Message) -> bool:
    failed = {each.call_id for each in reply.results.values() if each.outcome == "failed"}
    return any(
        each.id in failed and (each.name, each.arguments) == (call.name, call.arguments)
        for each in reply.calls
    )
