"""Takes chats out of a history, with their stored files, for the window and the terminal."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import msgspec

from backends.protocol.messages import AttachmentPart
from desktop.chat.transfer.chat_json import as_json
from desktop.chat.transfer.export import as_html, as_markdown
from desktop.store.chats import Chats
from desktop.store.records import Chat, WholeChat

T = TypeVar("T")


class Exporter:
    """It notes what it could not export whole, for the caller to tell."""

    def __init__(self, chats: Chats) -> None:
        self._chats = chats
        self.missing: list[str] = []  # attachments, by name
        self.damaged: list[str] = []  # messages, by id

    def text(self, chat: Chat, form: str) -> str:
        return self.written(chat, {"md": as_markdown, "html": as_html, "json": self._json}[form])

    def written(self, chat: Chat, write: Callable[[WholeChat, Sequence[AttachmentPart]], T]) -> T:
        """`write` is given the chat, and those of its attachments that are missing."""
        whole = self._chats.whole(chat)
        missing = self._chats.blobs.missing(_attachments(whole))
        self.missing += [part.name for part in missing]
        self.damaged += [saved.id for saved in whole.messages if saved.damaged]
        return write(whole, missing)

    def everything(self) -> Iterator[str]:
        """A JSON array in pieces, so that a whole history is never in memory."""
        yield "["
        for index, chat in enumerate(self._chats.recent()):
            yield "," * bool(index) + "\n" + self.text(chat, "json").rstrip()
        yield "\n]\n"

    def _json(self, whole: WholeChat, missing: Sequence[AttachmentPart]) -> str:
        files = self._chats.blobs.pack(_attachments(whole))
        return as_json(msgspec.structs.replace(whole, files=files), missing)


def _attachments(whole: WholeChat) -> list[AttachmentPart]:
    return [part for saved in whole.messages for part in saved.message.attachments]
