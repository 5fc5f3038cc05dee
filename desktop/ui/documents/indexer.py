"""Has long attachments indexed in idle time, and shows how far that is."""

from collections.abc import Sequence
from functools import partial

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Progress
from backends.protocol.failure import Failure
from backends.protocol.messages import AttachmentPart
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.common.progress_text import progress_figures
from desktop.documents.library import Documents
from desktop.models.download_queue import DownloadQueue
from desktop.models.for_search import CHOICES
from desktop.models.model import Model
from desktop.store.settings import Settings
from desktop.ui.notices import Notices
from desktop.ui.widgets import Button
from desktop.ui.worker import Worker


class Indexer:
    def __init__(
        self,
        documents: Documents,
        replies: GenerationController,
        downloads: DownloadQueue,
        stored: Settings,
        worker: Worker,
        notices: Notices,
    ) -> None:
        self._usual = self._documents = documents
        self._stored = stored
        self._worker, self._notices = worker, notices
        self._wanted: list[AttachmentPart] = []
        self._declined: set[str] = set()
        self._job: CancelToken | None = None
        replies.ended.connect(self._reply_ended)
        downloads.finished.connect(self._downloaded)

    def want(self, parts: Sequence[AttachmentPart], documents: Documents | None = None) -> None:
        """A temporary chat has `documents` of its own."""
        wanted = [part for part in parts if part.contents not in self._declined]
        documents = documents or self._usual
        if (wanted, documents) != (self._wanted, self._documents) or not self._job:
            self._wanted, self._documents = wanted, documents
            self._start()

    def forget(self, documents: Documents) -> None:
        """Call it before they are closed."""
        if documents is self._documents:
            self.want([])

    def _reply_ended(self, reply: LiveReply) -> None:
        if reply.turn.searched:
            self.want(reply.turn.searched, reply.service.documents if reply.service else None)

    def _downloaded(self, _: object, model: Model) -> None:
        if model.kind in ("embedding", "reranking"):
            self._stored.set(CHOICES[model.kind], model.name)
            self._start()

    def _stop(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None
        self._notices.withdraw("indexing")

    def _decline(self) -> None:
        self._declined |= {part.contents for part in self._wanted}
        self._wanted = []
        self._stop()

    def _start(self) -> None:
        self._stop()
        parts, notices = self._wanted, self._notices
        if not parts:
            return
        names = ", ".join(part.name for part in parts)
        is_shown = False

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

        def ended(outcome: Failure | None) -> None:
            if self._job is not job:
                return
            self._stop()
            if isinstance(outcome, Failure):
                self._decline()
                notices.post("index", outcome)

        work = partial(self._documents.index_when_idle, parts)
        job = self._job = self._worker.start(work, ended, follow, ended)
