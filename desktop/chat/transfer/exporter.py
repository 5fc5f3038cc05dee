"""Takes chats out of a history, with their stored files, for the window and the terminal."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from backends.protocol.messages import AttachmentPart
from desktop.chat.transfer.chat_json import as_json
from desktop.chat.transfer.export import as_html, as_markdown
from desktop.store.chats import Chats
from desktop.store.merge_project import is_blank
from desktop.store.records import Chat, Project, WholeChat

T = TypeVar("T")


class Exporter:
    """It notes what it could not export whole, for the caller to tell."""

    def __init__(self, chats: Chats) -> None:
        self._chats = chats
        self.missing: list[str] = []  # attachments, by name
        self.damaged: list[str] = []  # messages, by id

    def text(self, chat: Chat, form: str) -> str:
        if form == "json":
            return self._json(self._chats.whole(chat), self._chats.projects.get(chat.folder))
        return self.written(chat, {"md": as_markdown, "html": as_html}[form])

    def written(self, chat: Chat, write: Callable[[WholeChat, Sequence[AttachmentPart]], T]) -> T:
        """`write` is given the chat, and those of its attachments that are missing."""
        whole = self._chats.whole(chat)
        return write(whole, self._check(whole))

    def everything(self) -> Iterator[str]:
        """A JSON array in pieces, so that a whole history is never in memory."""
        yield "["
        for index, document in enumerate(self._documents()):
            yield "," * bool(index) + "\n" + document.rstrip()
        yield "\n]\n"

    def _documents(self) -> Iterator[str]:
        """A project is written once, with the first of its chats."""
        projects, used = self._chats.projects.all(), self._chats.projects.in_use()
        waiting = {project.name: project for project in projects}
        for chat in self._chats.recent():
            yield self._json(self._chats.whole(chat), waiting.pop(chat.folder, None))
        for project in waiting.values():
            if not (is_blank(project) and project.name in used):  # a mere name, for the bin's chats
                yield self._json(WholeChat.of_project(project), project)

    def _json(self, whole: WholeChat, project: Project | None) -> str:
        whole = replace(whole, project=project)
        files = self._chats.blobs.pack(_attachments(whole))
        return as_json(replace(whole, files=files), self._check(whole))

    def _check(self, whole: WholeChat) -> list[AttachmentPart]:
        missing = self._chats.blobs.missing(_attachments(whole))
        self.missing += [part.name for part in missing]
        self.damaged += [saved.id for saved in whole.messages if saved.damaged]
        return missing


def _attachments(whole: WholeChat) -> list[AttachmentPart]:
    sent = [part for saved in whole.messages for part in saved.message.attachments]
    return [*sent, *(whole.project.files if whole.project else ())]
