"""Chats and messages as they are stored. Fields may be added, with defaults, but never renamed."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from backends.events import FinishReason
from backends.failure import Failure
from backends.messages import Message


class Chat(msgspec.Struct, frozen=True):
    id: str
    title: str
    system_prompt: str
    draft: str
    leaf_id: str | None
    created_at: float
    updated_at: float


class ReplyDetails(msgspec.Struct, frozen=True):
    """With neither a finish reason nor a failure, it is running or was cut off by a crash."""

    model: str = ""
    engine: str = ""
    device: str = ""
    sampling: dict[str, float] = {}
    temperature_last: bool = False
    seed: int | None = None
    think: bool | None = None
    finish_reason: FinishReason | None = None
    failure: Failure | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    tokens: int = 0
    dropped_messages: int = 0
    context_full: bool = False
    first_token_s: float = 0
    reasoning_s: float = 0
    tokens_per_s: float = 0


class SavedMessage(msgspec.Struct, frozen=True):
    id: str
    parent_id: str | None
    message: Message
    details: ReplyDetails | None
    created_at: float
    damaged: bool = False


class Tree:
    """All the messages of one chat, oldest first. Siblings are alternatives to each other."""

    def __init__(self, messages: Sequence[SavedMessage]) -> None:
        self.messages: dict[str, SavedMessage] = {}
        self._children: defaultdict[str | None, list[SavedMessage]] = defaultdict(list)
        previous_id = None
        for saved in messages:
            if saved.parent_id is not None and saved.parent_id not in self.messages:
                # A lost parent must not hide the rest of the chat.
                saved = msgspec.structs.replace(saved, parent_id=previous_id)
            self.messages[saved.id] = saved
            self._children[saved.parent_id].append(saved)
            previous_id = saved.id

    def siblings(self, saved: SavedMessage) -> list[SavedMessage]:
        return self._children[saved.parent_id]

    def path_to(self, message_id: str | None) -> list[SavedMessage]:
        path = []
        while message_id is not None and message_id in self.messages:
            path.append(self.messages[message_id])
            message_id = path[-1].parent_id
        return path[::-1]

    def branch(self, message_id: str | None) -> list[SavedMessage]:
        """The path through a message, carried on to its newest descendant."""
        if message_id not in self.messages:
            message_id = next(reversed(self.messages), None)
        while message_id and self._children[message_id]:
            message_id = self._children[message_id][-1].id
        return self.path_to(message_id)
