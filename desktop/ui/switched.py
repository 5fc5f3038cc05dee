"""A service that the person switches on and off. Both can be slow, so both are done aside."""

import threading
from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from desktop.ui.worker import Worker


class SwitchedService(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, worker: Worker) -> None:
        super().__init__(parent)
        self._worker = worker
        self._switching = threading.Lock()
        self._job: CancelToken | None = None
        self.failure: Failure | None = None

    def close(self) -> None:
        with self._switching:
            self._stop()

    def _stop(self) -> None:
        raise NotImplementedError

    def _restart(self, start: Callable[[], None] | None) -> None:
        """With None it only stops. Of several calls in a row, the last one holds."""

        def work(_: object, cancel: CancelToken) -> None:
            with self._switching:
                cancel.check()
                self._stop()
                if start:
                    start()

        def ended(failure: Failure | None = None) -> None:
            if self._job is job:
                self._job, self.failure = None, failure
                self.changed.emit()

        if self._job:
            self._job.cancel()
        job = self._job = self._worker.start(work, ended, on_failure=ended)
        self.failure = None
        self.changed.emit()
