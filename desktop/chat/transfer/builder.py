"""Builds a chat from another app's loose records, where any field may be missing or null."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from backends.protocol.messages import Message, Part, Role
from backends.protocol.results import FinishReason
from desktop.chat.transfer.assets import Asset
from desktop.common.text_input import well_formed
from desktop.store.chats import title_from
from desktop.store.merge import derived_id
from desktop.store.records import Chat, Project, ReplyDetails, SavedMessage, WholeChat
from desktop.store.rows import LATEST_TIME


class Picture(NamedTuple):
    note: str  # the paragraph that stands for it in the message
    name: str
    file: Asset | None


class Extract(NamedTuple):
    """The text that another app read from a file."""

    name: str
    text: str


class FoundChat(NamedTuple):
    whole: WholeChat
    pictures: dict[str, list[Picture]]  # by message id, and not read yet
    extracts: Mapping[str, Sequence[Extract]] = {}  # by message or project, and not stored yet


def field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def words(value: Any, *path: str) -> str:
    found = field(value, *path)
    return well_formed(found) if isinstance(found, str) else ""


def items(value: Any, *path: str) -> list[Any]:
    found = field(value, *path)
    return found if isinstance(found, list) else []


def joined(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def absence_note(what: str) -> str:
    return f"[Not imported: {' '.join(re.findall('[A-Za-z0-9]+', what[:80]))}]"


def moment(value: Any) -> float:
    """Seconds, from seconds, milliseconds or ISO 8601. 0 if it is none of those."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        try:
            parsed = datetime.fromisoformat(value)
        except (TypeError, ValueError):
            return 0
        number = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    number = number / 1000 if number >= LATEST_TIME else number
    return number if 0 <= number < LATEST_TIME else 0


class ChatBuilder:
    """Ids come from the source's own, so that a second import meets the first."""

    def __init__(self, app: str, key: object) -> None:
        self._id = derived_id(app, key)
        self._messages: dict[str, SavedMessage] = {}
        self._pictures: dict[str, list[Picture]] = {}
        self._extracts: dict[str, Sequence[Extract]] = {}

    def add(
        self,
        key: object,
        parent: str | None,
        role: Role,
        text: str,
        reasoning: str = "",
        at: Any = 0,
        model: str = "",
        pictures: Sequence[Picture] = (),
        finish_reason: FinishReason | None = "stop",
        steps: tuple[Part, ...] = (),
        extracts: Sequence[Extract] = (),
    ) -> str:
        """`steps` are a reply's earlier rounds, with their tool calls."""
        message_id = derived_id(self._id, key)
        details = ReplyDetails(model, finish_reason=finish_reason) if role == "assistant" else None
        saved = SavedMessage(
            message_id, parent, Message.of(role, text, reasoning, steps), details, moment(at)
        )
        if self._messages.setdefault(message_id, saved) is saved:
            if pictures:
                self._pictures[message_id] = list(pictures)
            if extracts:
                self._extracts[message_id] = extracts
        return message_id

    def finish(
        self,
        title: str,
        leaf: str | None,
        created: Any,
        updated: Any,
        system: str = "",
        pinned: bool = False,
        folder: str = "",
        project: Project | None = None,
    ) -> FoundChat:
        messages = list(self._messages.values())
        first = next((saved.message.text for saved in messages if saved.message.role == "user"), "")
        times = [moment(created), moment(updated), *(saved.created_at for saved in messages)]
        began = moment(created) or min(filter(None, times), default=0)
        title = " ".join(title.split()) or title_from(first)
        chat = Chat(self._id, title, system, "", leaf, began, max(times), pinned, folder)
        return FoundChat(WholeChat(chat, messages, project=project), self._pictures, self._extracts)
