"""A reply that is waiting or running, as the window knows it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Progress
from backends.protocol.failure import Failure
from backends.protocol.messages import AttachmentPart, CallPart, Message, Part
from backends.protocol.results import Completion
from desktop.chat.conversation import AssistantPrefix, ReplyWriter
from desktop.chat.tool_loop import Decision
from desktop.models.model import Model
from desktop.store.records import ReplyOptions, SavedMessage, Sources


class Question(NamedTuple):
    call: CallPart
    decide: Callable[[Decision], None]


@dataclass(eq=False)
class LiveReply:
    chat_id: str
    id: str
    options: ReplyOptions
    question: SavedMessage | None = None  # if it was just typed, and can go back to the composer
    prefix: AssistantPrefix | None = None
    rival: Model | None = None  # writes this one in place of the chat's model, for a comparison
    rival_fits: bool | None = None  # beside the chat's model
    text: str = ""
    reasoning: str = ""
    settled: tuple[Part, ...] | None = None  # its rounds of tool use, once it has added one
    calling: int = 0  # characters of the call that it is writing
    asking: Question | None = None
    sources: Sources | None = None
    searched: Sequence[AttachmentPart] = ()
    had_company: bool = False  # so its speed says little about the model
    looping: bool = False
    progress: Progress | None = None
    cancel: CancelToken | None = None  # None while it waits for the model
    writer: ReplyWriter | None = None
    done: Completion | None = None
    failure: Failure | None = None

    @property
    def stopped(self) -> bool:
        return self.cancel is not None and self.cancel.cancelled

    @property
    def shown(self) -> Message:
        """One that is carried on shows its old words until it has new."""
        if self.prefix and self.settled is None and not (self.text or self.reasoning):
            return self.prefix.message
        settled = self.settled or (self.prefix.message.settled if self.prefix else ())
        return Message.of("assistant", self.text, self.reasoning, after=settled)
