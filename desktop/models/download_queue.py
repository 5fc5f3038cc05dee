"""The download queue. One model is fetched at a time, so that the first is usable soonest."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Notice, Progress
from backends.protocol.failure import Cancelled, Failure, HomespunError, failure_from
from desktop.models import settings
from desktop.models.model import Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.models.resolve import reference_for, resolve
from desktop.models.settings import QueuedDownload

State = Literal["queued", "running", "paused", "retrying", "cancelled"]
_CLOSE_PATIENCE_S = 2


@dataclass(eq=False)
class Download:
    """Only its queue changes it."""

    choice: ModelChoice
    state: State = "queued"
    name: str = ""  # what it is installed as, once the hub has been asked
    done: int = 0
    total: int = 0
    progress: Progress = field(default_factory=lambda: Progress("find"))
    failure: Failure | None = None

    def is_for(self, choice: ModelChoice) -> bool:
        if choice == self.choice or choice.text == self.name:
            return True
        try:
            return reference_for(choice) == reference_for(self.choice)
        except HomespunError:
            return False


class QueueEvent(NamedTuple):
    kind: Literal[
        "changed",  # the list, or a state in it
        "progressed",
        "noticed",  # with a Notice
        "resumed",
        "halted",  # paused by a failure that the person can mend
        "finished",  # with its Model
        "dropped",  # with its Failure, unless it was cancelled
    ]
    download: Download | None = None
    detail: Notice | Model | Failure | None = None


class _Job(NamedTuple):
    download: Download
    cancel: CancelToken
    thread: threading.Thread


class DownloadQueue:
    """Any thread may call any method.

    The listener is called with the lock held, so that events come in order. It may call the
    queue, but must not wait for another thread that does.
    """

    def __init__(
        self, registry: ModelRegistry, listener: Callable[[QueueEvent], object], retry_s: float
    ) -> None:
        self._registry, self._listener, self._retry_s = registry, listener, retry_s
        self._lock = threading.RLock()
        self._downloads: list[Download] = []
        self._timers: dict[Download, threading.Timer] = {}
        self._job: _Job | None = None
        self._held = self._closed = False

    @property
    def downloads(self) -> list[Download]:
        with self._lock:
            return list(self._downloads)

    def restore(self) -> None:
        """Carry on with the saved queue. What the terminal left unfinished is not in it."""
        with self._lock:
            for each in self._registry.settings.get(settings.QUEUE):
                state: State = "paused" if each.paused else "queued"
                download = Download(each.choice, state, each.name, each.done, each.total)
                self._downloads.append(download)
            if self._downloads:
                self._advance()

    def find(self, choice: ModelChoice) -> Download | None:
        return next((each for each in self.downloads if each.is_for(choice)), None)

    def add(self, choice: ModelChoice, first: bool = False) -> Download:
        with self._lock:
            if not (download := self.find(choice)):
                self._downloads.append(download := Download(choice))
            if first:
                self._downloads.sort(key=lambda each: each is not download)
                if download.state != "running":
                    self._requeue_running()
            self.resume(download)
            return download

    def pause(self, download: Download) -> None:
        with self._lock:
            self._set(download, "paused")

    def resume(self, download: Download) -> None:
        with self._lock:
            if download.state != "running" and download in self._downloads:
                download.failure = None
                self._set(download, "queued")
                self._listener(QueueEvent("resumed", download))

    def cancel(self, download: Download, undo_s: float) -> None:
        """What has arrived is deleted after `undo_s`, unless `resume` comes first."""
        with self._lock:
            if download in self._downloads:
                self._set(download, "cancelled", undo_s if download.done else 0)
                self._listener(QueueEvent("dropped", download))

    def hold(self, held: bool) -> None:
        """Keep the whole queue still, without changing what the person has asked for."""
        with self._lock:
            self._held = held
            if held:
                self._requeue_running()
            self._advance()

    def close(self) -> None:
        """Stop, save the queue for `restore`, and delete what was cancelled."""
        with self._lock:
            self._closed, job = True, self._job
            while self._timers:
                self._timers.popitem()[1].cancel()
        if job:
            job.cancel.cancel()
            job.thread.join(_CLOSE_PATIENCE_S)
        with self._lock:
            self._save()
        for download in self.downloads:
            if download.state == "cancelled":
                self._registry.library.discard_unfinished(download.name)

    def _run(self, download: Download, cancel: CancelToken) -> None:
        outcome: Model | Failure | None = None
        try:
            follow = partial(self._follow, download)
            outcome = resolve(download.choice, self._registry, follow, cancel)
        except Cancelled:
            pass
        except Exception as error:
            outcome = failure_from(error)
        with self._lock:
            self._job = None
            if self._closed:
                return
            if isinstance(outcome, Model):
                self._remove(download)
                self._listener(QueueEvent("finished", download, outcome))
            elif outcome:
                self._fail(download, outcome)
            else:
                self._advance()

    def _follow(self, download: Download, event: Event) -> None:
        with self._lock:
            if isinstance(event, Notice):
                self._listener(QueueEvent("noticed", download, event))
            elif isinstance(event, Progress):
                is_first_news = event.model or (event.stage == "download" and not download.total)
                download.progress, download.name = event, event.model or download.name
                if event.stage == "download":
                    download.done, download.total = event.done, event.total
                if is_first_news:
                    self._advance()
                self._listener(QueueEvent("progressed", download))

    def _expire(self, download: Download) -> None:
        """Runs on the download's timer, which any change of state makes stale."""
        timer = threading.current_thread()
        if (job := self._job) and job.download is download and download.state == "cancelled":
            job.thread.join()  # it has not let go of its folder yet
        with self._lock:
            if self._timers.get(download) is not timer:
                return
            if download.state == "retrying":
                self.resume(download)
                return
        failure = None
        try:  # without the lock, since deleting a large file is slow
            self._registry.library.discard_unfinished(download.name)
        except (HomespunError, OSError) as error:
            failure = failure_from(error)
        with self._lock:
            if self._timers.get(download) is timer:
                self._remove(download)
                if failure:
                    self._listener(QueueEvent("noticed", download, Notice(str(failure))))

    # The rest is called with the lock held.

    def _fail(self, download: Download, failure: Failure) -> None:
        download.failure = failure
        if download.state != "running":  # it had been paused or cancelled already
            self._advance()
        elif failure.kind == "network" and download.done:
            self._set(download, "retrying", self._retry_s)
        elif failure.kind == "disk" or (failure.kind == "access" and download.done):
            self._set(download, "paused")
            self._listener(QueueEvent("halted", download))
        else:
            self._remove(download)
            self._listener(QueueEvent("dropped", download, failure))

    def _requeue_running(self) -> None:
        if self._job and self._job.download.state == "running":
            self._set(self._job.download, "queued")

    def _set(self, download: Download, state: State, lasts_s: float | None = None) -> None:
        download.state = state
        self._stop_timer(download)
        if self._job and self._job.download is download:
            self._job.cancel.cancel()
        if lasts_s is not None:
            timer = self._timers[download] = threading.Timer(lasts_s, self._expire, [download])
            timer.daemon = True
            timer.start()
        self._advance()

    def _stop_timer(self, download: Download) -> None:
        if timer := self._timers.pop(download, None):
            timer.cancel()

    def _remove(self, download: Download) -> None:
        self._stop_timer(download)
        self._downloads.remove(download)
        self._advance()

    def _advance(self) -> None:
        if self._closed:
            return
        download = next((each for each in self._downloads if each.state == "queued"), None)
        if download and not self._job and not self._held:
            download.state, download.progress = "running", Progress("find")
            cancel = CancelToken()
            # A daemon, so that the app can quit while a name lookup hangs.
            thread = threading.Thread(target=self._run, args=(download, cancel), daemon=True)
            thread.start()
            self._job = _Job(download, cancel, thread)
        self._save()
        self._listener(QueueEvent("changed"))

    def _save(self) -> None:
        kept = [
            QueuedDownload(each.choice, each.state == "paused", each.name, each.done, each.total)
            for each in self._downloads
            if each.state != "cancelled"
        ]
        with contextlib.suppress(HomespunError):  # on a full disk, the queue must still work
            self._registry.settings.set(settings.QUEUE, kept)
