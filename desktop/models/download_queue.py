"""The download queue. One model is fetched at a time, so that the first is usable soonest."""

import contextlib
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Notice, Progress
from backends.protocol.failure import Failure, HomespunError
from desktop.common.hooks import Hook
from desktop.common.jobs import JobRunner
from desktop.models import settings
from desktop.models.model import Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.models.settings import QueuedDownload

State = Literal["queued", "running", "paused", "retrying", "cancelled"]
RETRY_S: float = 30


@dataclass(eq=False)
class Download:
    choice: ModelChoice
    state: State = "queued"
    name: str = ""  # what it is installed as, once the hub has been asked
    done: int = 0
    total: int = 0
    progress: Progress = field(default_factory=lambda: Progress("find"))
    failure: Failure | None = None
    turn: int = 0  # counts changes of state, so that a timer can tell that it is out of date

    def is_for(self, choice: ModelChoice) -> bool:
        from desktop.models.resolve import reference_for

        if choice == self.choice or choice.text == self.name:
            return True
        try:
            return reference_for(choice) == reference_for(self.choice)
        except HomespunError:
            return False


class DownloadQueue:
    """It lives on the event loop's thread."""

    def __init__(self, registry: ModelRegistry, jobs: JobRunner) -> None:
        self._registry, self._jobs = registry, jobs
        self.changed, self.noticed = Hook[[]](), Hook[Notice]()
        self.progressed, self.resumed = Hook[Download](), Hook[Download]()
        self.halted = Hook[Download]()  # paused by a failure that the person can mend
        self.finished = Hook[Download, Model]()
        self.dropped = Hook[Download, Failure | None]()  # None if it was cancelled
        self._job: tuple[Download, CancelToken] | None = None
        self._held = False
        self.queue: list[Download] = []

    def restore(self) -> None:
        """Carry on as the last window left off. What the terminal left unfinished is not taken."""
        self.queue = [
            Download(
                each.choice, "paused" if each.paused else "queued", each.name, each.done, each.total
            )
            for each in self._registry.settings.get(settings.QUEUE)
        ]
        if self.queue:
            self._advance()

    def find(self, choice: ModelChoice) -> Download | None:
        return next((each for each in self.queue if each.is_for(choice)), None)

    def add(self, choice: ModelChoice, first: bool = False) -> Download:
        if not (download := self.find(choice)):
            self.queue.append(download := Download(choice))
        if first:
            self.queue.sort(key=lambda each: each is not download)
            if self._job and self._job[0] is not download and self._job[0].state == "running":
                self._set(self._job[0], "queued")
        self.resume(download)
        return download

    def pause(self, download: Download) -> None:
        self._set(download, "paused")

    def resume(self, download: Download) -> None:
        if download.state != "running" and download in self.queue:
            download.failure = None
            self._set(download, "queued")
            self.resumed.emit(download)

    def cancel(self, download: Download, undo_s: float) -> None:
        """What has arrived is deleted after `undo_s`, so that a slip can be undone."""
        self._set(download, "cancelled", undo_s if download.done else 0)
        self.dropped.emit(download, None)

    def hold(self, held: bool) -> None:
        """Keep the whole queue still, without changing what the person has asked for."""
        self._held = held
        if held and self._job and self._job[0].state == "running":
            self._set(self._job[0], "queued")
        self._advance()

    def close(self) -> None:
        """Call once the jobs have stopped."""
        self._save()
        for download in self.queue:
            if download.state == "cancelled":
                self._registry.library.discard_unfinished(download.name)

    def _set(self, download: Download, state: State, lasts_s: float | None = None) -> None:
        download.state = state
        download.turn += 1
        if self._job and self._job[0] is download:
            self._job[1].cancel()
        if lasts_s is not None:
            self._jobs.post_after(lasts_s, partial(self._expire, download, download.turn))
        self._advance()

    def _expire(self, download: Download, turn: int) -> None:
        if download.turn != turn or download not in self.queue:
            return
        if download.state == "retrying":
            self.resume(download)
        elif self._job and self._job[0] is download:  # it has not let go of its folder yet
            self._set(download, "cancelled", 0.1)
        else:
            self.queue.remove(download)
            library = self._registry.library
            self._jobs.start(lambda *_: library.discard_unfinished(download.name), lambda _: None)
            self._advance()

    def _advance(self) -> None:
        waiting = [each for each in self.queue if each.state == "queued"]
        if waiting and not self._job and not self._held:
            from desktop.models.resolve import resolve

            download = waiting[0]
            download.state, download.progress = "running", Progress("find")
            self._job = (
                download,
                self._jobs.start(
                    partial(resolve, download.choice, self._registry),
                    on_done=partial(self._finish, download),
                    on_event=partial(self._follow, download),
                    on_failure=partial(self._fail, download),
                    on_cancelled=self._stopped,
                ),
            )
        self._save()
        self.changed.emit()

    def _follow(self, download: Download, event: Event) -> None:
        if isinstance(event, Notice):
            self.noticed.emit(event)
        elif isinstance(event, Progress):
            is_first_news = bool(event.model) or (event.stage == "download" and not download.total)
            download.progress, download.name = event, event.model or download.name
            if event.stage == "download":
                download.done, download.total = event.done, event.total
            if is_first_news:
                self._advance()
            self.progressed.emit(download)

    def _stopped(self) -> None:
        self._job = None
        self._advance()

    def _finish(self, download: Download, model: Model) -> None:
        self.queue.remove(download)
        self._stopped()
        self.finished.emit(download, model)

    def _fail(self, download: Download, failure: Failure) -> None:
        self._job, download.failure = None, failure
        if download.state != "running":  # it had been paused or cancelled already
            self._advance()
        elif failure.kind == "network" and download.done:
            self._set(download, "retrying", RETRY_S)
        elif failure.kind == "disk" or (failure.kind == "access" and download.done):
            self._set(download, "paused")
            self.halted.emit(download)
        else:
            self.queue.remove(download)
            self._advance()
            self.dropped.emit(download, failure)

    def _save(self) -> None:
        kept = [
            QueuedDownload(each.choice, each.state == "paused", each.name, each.done, each.total)
            for each in self.queue
            if each.state != "cancelled"
        ]
        with contextlib.suppress(HomespunError):  # on a full disk, the queue must still work
            self._registry.settings.set(settings.QUEUE, kept)
