"""Lends this computer for as long as the window is open and the person wants it."""

import threading
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from backends.cancel import CancelToken
from backends.failure import Failure
from desktop.cluster.settings import SHARING, SWITCHED_ON, Sharing
from desktop.store.settings import Settings
from desktop.worker import Worker

if TYPE_CHECKING:
    from desktop.cluster.lender import Lender


class ShareService(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, stored: Settings, worker: Worker) -> None:
        super().__init__(parent)
        self._stored, self._worker = stored, worker
        self._switching = threading.Lock()
        self._job: CancelToken | None = None
        self.lender: Lender | None = None
        self.failure: Failure | None = None

    @property
    def sharing(self) -> Sharing:
        return self._stored.get(SHARING)

    @property
    def is_on(self) -> bool:
        return self._stored.get(SWITCHED_ON)

    def switch(self, on: bool) -> None:
        self._stored.set(SWITCHED_ON, on)
        self.apply(with_code=True)

    def set_sharing(self, sharing: Sharing) -> None:
        """A new limit is for the next model, and does not end the one that is running."""
        before = self.sharing
        self._stored.set(SHARING, sharing)
        if self.lender and (sharing.host, sharing.port) == (before.host, before.port):
            self.lender.sharing = sharing
            self.changed.emit()
        elif sharing != before:
            self.apply(with_code=True)

    def apply(self, with_code: bool = False) -> None:
        """Bring the lender into line with the settings. No code is made unless somebody asks."""
        sharing = self.sharing if self.is_on else None

        def ended(failure: Failure | None = None) -> None:
            if self._job is job:
                self._job, self.failure = None, failure
                self.changed.emit()

        if self._job:
            self._job.cancel()
        job = self._job = self._worker.start(
            lambda _, cancel: self._replace(sharing, with_code, cancel), ended, on_failure=ended
        )
        self.failure = None
        self.changed.emit()

    def close(self) -> None:
        self._replace(None, False, CancelToken())

    def _replace(self, sharing: Sharing | None, with_code: bool, cancel: CancelToken) -> None:
        with self._switching:
            cancel.check()
            lender, self.lender = self.lender, None
            if lender:
                lender.close()
            if sharing:
                from desktop.cluster.lender import Lender

                lender = Lender(sharing, lambda _: self._worker.post(self.changed.emit))
                if with_code:
                    lender.new_code()
                self.lender = lender
