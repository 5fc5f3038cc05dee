"""The download queue's events, as signals on the UI thread."""

import threading
from functools import partial

from PySide6.QtCore import QObject, Signal

from desktop.models.download_queue import Download, DownloadQueue, QueueEvent
from desktop.models.registry import ModelRegistry
from desktop.ui.notices import UNDO_MS
from desktop.ui.worker import Worker

__all__ = ["Download", "Downloads"]

RETRY_MS = 30_000


class Downloads(QObject):
    changed = Signal()
    progressed = Signal(object)
    noticed = Signal(object)
    resumed = Signal(object)
    halted = Signal(object)
    finished = Signal(object, object)  # the download, and its model
    dropped = Signal(object, object)  # the download, and its failure if it was not cancelled

    def __init__(self, parent: QObject, registry: ModelRegistry, worker: Worker) -> None:
        super().__init__(parent)
        self._worker = worker
        self._queue = queue = DownloadQueue(registry, self._receive, RETRY_MS / 1000)
        self.queue: list[Download] = []  # as of the last `changed`, so that views agree with it
        self.restore, self.find, self.add = queue.restore, queue.find, queue.add
        self.pause, self.resume = queue.pause, queue.resume
        self.hold, self.close = queue.hold, queue.close

    def cancel(self, download: Download) -> None:
        self._queue.cancel(download, UNDO_MS / 1000)

    def _receive(self, event: QueueEvent) -> None:
        if threading.current_thread() is threading.main_thread():
            self._emit(event)  # a click shows its effect at once
        else:
            self._worker.post(partial(self._emit, event))

    def _emit(self, event: QueueEvent) -> None:
        match event.kind:
            case "changed":
                self.queue = self._queue.downloads
                self.changed.emit()
            case "progressed" if event.download in self.queue:
                self.progressed.emit(event.download)
            case "noticed":
                self.noticed.emit(event.detail)
            case "resumed":
                self.resumed.emit(event.download)
            case "halted":
                self.halted.emit(event.download)
            case "finished":
                self.finished.emit(event.download, event.detail)
            case "dropped":
                self.dropped.emit(event.download, event.detail)
