"""Indexes long attachments in the background, and gives way to any reply."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject

from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Progress
from backends.protocol.failure import Failure
from backends.protocol.messages import AttachmentPart
from desktop.common.progress_text import progress_figures
from desktop.documents.settings import EMBEDDER, STARTERS
from desktop.models.model import Model, ModelChoice
from desktop.ui.chat.live_reply import LiveReply
from desktop.ui.chat.replies import Replies
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import Button


class Indexer(QObject):
    def __init__(self, parent: QObject, replies: Replies, manager: ModelManager) -> None:
        super().__init__(parent)
        self._replies, self._manager, self._documents = replies, manager, replies.documents
        self._wanted: list[AttachmentPart] = []
        self._declined: set[str] = set()
        self._job: CancelToken | None = None
        self._has_offered = False
        replies.starting.connect(self._give_way)
        replies.ended.connect(self._reply_ended)
        manager.downloads.finished.connect(self._downloaded)

    def want(self, parts: Sequence[AttachmentPart]) -> None:
        wanted = [part for part in parts if part.contents not in self._declined]
        if wanted != self._wanted or not self._job:
            self._wanted = wanted
            self._start()

    def _reply_ended(self, reply: LiveReply) -> None:
        self.want(reply.searched or self._wanted)

    def _downloaded(self, _: object, model: Model) -> None:
        if model.kind == "embedding":
            self._manager.registry.settings.set(EMBEDDER, model.name)
            self._start()

    def _give_way(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None
        self._manager.notices.withdraw("indexing")

    def _decline(self) -> None:
        self._declined |= {part.contents for part in self._wanted}
        self._wanted = []
        self._give_way()

    def _start(self) -> None:
        self._give_way()
        documents, parts, notices = self._documents, self._wanted, self._manager.notices
        if not parts or self._replies.live:
            return
        names = ", ".join(part.name for part in parts)
        is_shown = False

        def work(listener: Listener, cancel: CancelToken) -> bool:
            scope = documents.scope(parts, listener, cancel)
            if model := documents.embedding_model:
                scope.embed(documents.embedder, model, listener, cancel)
            return model is not None

        def follow(event: Event) -> None:
            nonlocal is_shown
            if self._job is job and isinstance(event, Progress):
                text = f"Indexing {names}: {progress_figures(event)}. You can ask meanwhile."
                if not is_shown:
                    notices.post(
                        "indexing", text, [Button("Cancel", self._decline, name="Cancel indexing")]
                    )
                elif card := notices.cards.get("indexing"):
                    card.message.show_plain(text)
                is_shown = True

        def ended(outcome: bool | Failure) -> None:
            if self._job is not job:
                return
            self._give_way()
            if isinstance(outcome, Failure):
                self._decline()
                notices.post("index", outcome)
            elif outcome:
                self._wanted = []
            else:
                self._offer()

        job = self._job = self._manager.worker.start(work, ended, follow, ended)

    def _offer(self) -> None:
        stored, starter = self._manager.registry.settings, STARTERS[0]
        if self._has_offered or stored.get(EMBEDDER) == "":
            return
        self._has_offered = True
        fetch = partial(self._manager.downloads.add, ModelChoice(starter.name, "llama.cpp"))
        self._manager.notices.post(
            "embedder",
            "Long files are searched by keyword. A small extra model also finds passages that say "
            "it in other words.",
            [
                Button(f"Get it, {size_text(starter.size)}", fetch, name="Get the search model"),
                Button("No thanks", partial(stored.set, EMBEDDER, ""), "quiet"),
            ],
        )
