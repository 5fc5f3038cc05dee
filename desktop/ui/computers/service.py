"""Lends this computer for as long as the window is open and the person wants it."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from desktop.cluster.settings import SHARING, SWITCHED_ON, Sharing
from desktop.store.settings import Settings
from desktop.ui.switched import SwitchedService
from desktop.ui.worker import Worker

if TYPE_CHECKING:
    from desktop.cluster.worker_server import WorkerServer


class ShareService(SwitchedService):
    def __init__(self, parent: QObject, stored: Settings, worker: Worker) -> None:
        super().__init__(parent, worker)
        self._stored = stored
        self.server: WorkerServer | None = None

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
        if self.server and (sharing.host, sharing.port) == (before.host, before.port):
            self.server.sharing = sharing
            self.changed.emit()
        elif sharing != before:
            self.apply(with_code=True)

    def apply(self, with_code: bool = False) -> None:
        """Bring the server into line with the settings. No code is made unless somebody asks."""
        self._restart(partial(self._start, self.sharing, with_code) if self.is_on else None)

    def _stop(self) -> None:
        server, self.server = self.server, None
        if server:
            server.close()

    def _start(self, sharing: Sharing, with_code: bool) -> None:
        from desktop.cluster.worker_server import WorkerServer

        server = WorkerServer(sharing, lambda _: self._worker.post(self.changed.emit))
        if with_code:
            server.new_code()
        self.server = server
