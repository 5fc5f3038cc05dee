"""A reply that uses tools: the model calls, the person allows, the server answers, and again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Cancelled
from backends.protocol.messages import CallPart, Part, ResultPart
from backends.protocol.results import Completion
from desktop.chat.conversation import ReplyWriter
from desktop.tools.mcp import servers
from desktop.tools.mcp.servers import BoundTool
from desktop.tools.registry import ToolRegistry

Decision = Literal["once", "always", "deny"]
MOST_ROUNDS = 10
_DENIED = "The user did not allow this call. Do not try it again."


@dataclass(frozen=True)
class ToolLoop:
    tool_registry: ToolRegistry
    offers: Mapping[str, BoundTool]
    longest_result: int
    ask: Callable[[CallPart, CancelToken], Decision]  # blocks until the person has chosen
    show: Callable[[tuple[Part, ...]], object]

    def run(self, writer: ReplyWriter, listener: Listener, cancel: CancelToken) -> Completion:
        for _ in range(MOST_ROUNDS):
            done = writer.run(listener, cancel)
            if not writer.calls or done.finish_reason in ("cancelled", "length"):
                break
            calls = writer.calls = [self._placed(call) for call in writer.calls]
            self.show(writer.settle())
            try:
                for call in calls:
                    self.show(writer.settle(self._answer(call, cancel)))
            except Cancelled:
                writer.save(finish_reason="cancelled")
                raise
        return done

    def _placed(self, call: CallPart) -> CallPart:
        offer = self.offers.get(call.name)
        return msgspec.structs.replace(call, server=offer.server if offer else "")

    def _answer(self, call: CallPart, cancel: CancelToken) -> ResultPart:
        cancel.check()
        if call.problem:  # told to the model, which often gets it right the next time
            return ResultPart(call.id, f"{call.problem} It was not run.", "failed")
        offer = self.offers[call.name]
        decision = "once" if self.tool_registry.is_always_allowed(offer) else self.ask(call, cancel)
        if decision == "deny":
            return ResultPart(call.id, _DENIED, "denied")
        if decision == "always":
            servers.set_always(self.tool_registry.stored, offer.server, offer.own_name, True)
        return self.tool_registry.run(offer, call, self.longest_result, cancel)
