"""The pool's record of one model, from the first lease that asks for it until it is unloaded."""

import math
import threading
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from backends.protocol.requests import Priority
from desktop.inference.room import RoomTest
from desktop.inference.runner import ModelRunner
from desktop.models.model import Model

State = Literal["queued", "planning", "loading", "ready", "closing"]
_MOST_CLIENTS = 8


class Restart(NamedTuple):
    """An engine that crashed or froze. The next lease starts it again."""

    at: float
    model: Model
    failure: Failure


@dataclass(eq=False)
class Slot:
    runner: ModelRunner
    priority: Priority  # of the lease that first asked for it
    state: State = "queued"
    room: RoomTest | None = None
    is_blocked: bool = False  # by a model that is in use, which its leases have been told
    last_used: float = 0
    served: set[Priority] = field(default_factory=set)
    clients: list[str] = field(default_factory=list)  # the programs served, the latest first
    asked_keep_alive_s: float | None = None  # by a program
    cancel: CancelToken = field(default_factory=CancelToken)  # ends its planning or its load
    gone: threading.Event = field(default_factory=threading.Event)

    def note_served(self, priority: Priority, client: str) -> None:
        self.served.add(priority)
        if client:
            self.clients = [*dict.fromkeys([client, *self.clients])][:_MOST_CLIENTS]

    def keep_alive_s(self, usual_s: float) -> float:
        """A program cannot shorten it for a model that the person uses too."""
        own_s = self.runner.keep_alive_s or usual_s or math.inf
        if (asked_s := self.asked_keep_alive_s) is None:
            return own_s
        return max(own_s, asked_s) if {self.priority, *self.served} - {Priority.API} else asked_s
