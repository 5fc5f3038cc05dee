"""A turn that is waiting or running, as a view shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Progress
from backends.protocol.failure import Failure
from backends.protocol.messages import CallPart, Message, Part
from backends.protocol.results import Completion
from desktop.chat.service import ChatService, Turn
from desktop.chat.tool_loop import Decision
from desktop.models.model import Model, ModelChoice


class ApprovalRequest(NamedTuple):
    call: CallPart
    decide: Callable[[Decision], None]


@dataclass(eq=False)
class LiveReply:
    turn: Turn
    other_model: Model | None = None  # writes this one in place of the chat's, for a comparison
    service: ChatService | None = None  # in place of the history's, for a temporary chat
    own_model: ModelChoice | None = None  # its chat's, while the window has gone on to another
    text: str = ""
    reasoning: str = ""
    settled: tuple[Part, ...] | None = None  # its rounds of tool use, once it has added one
    calling: int = 0  # characters of the call that it is writing
    asking: ApprovalRequest | None = None
    looping: bool = False
    progress: Progress | None = None
    cancel: CancelToken | None = None  # None while it waits for the model
    held_up_by: str = ""  # why it waits, in a sentence
    done: Completion | None = None
    failure: Failure | None = None

    @property
    def id(self) -> str:
        return self.turn.id

    @property
    def chat_id(self) -> str:
        return self.turn.chat_id

    @property
    def is_temporary(self) -> bool:
        return bool(self.service and self.service.is_temporary)

    @property
    def stopped(self) -> bool:
        return self.cancel is not None and self.cancel.cancelled

    @property
    def has_finished(self) -> bool:
        """By itself, and not by Stop or a failure."""
        return bool(self.done and self.done.finish_reason != "cancelled" and not self.stopped)

    @property
    def shown(self) -> Message:
        """One that is continued shows its old words until it has new."""
        prefix = self.turn.prefix
        if prefix and self.settled is None and not (self.text or self.reasoning):
            return prefix.message
        settled = self.settled or (prefix.message.settled if prefix else ())
        return Message.of("assistant", self.text, self.reasoning, after=settled)
