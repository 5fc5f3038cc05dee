"""Runs the API inside the window, on the same pool of models."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from desktop.api.access import ACCESS, SWITCHED_ON, Access
from desktop.api.access_log import AccessLogEntry
from desktop.store.settings import Settings
from desktop.ui.switched import SwitchedService
from desktop.ui.worker import Worker

if TYPE_CHECKING:
    from desktop.api.served_models import ServedModels
    from desktop.api.server import ApiServer

MOST_LOGGED = 30


class ApiService(SwitchedService):
    logged = Signal()

    def __init__(
        self,
        parent: QObject,
        served: Callable[[], "ServedModels"],
        stored: Settings,
        worker: Worker,
    ) -> None:
        super().__init__(parent, worker)
        self._served, self._stored = served, stored
        self.server: ApiServer | None = None
        self.access_log: deque[AccessLogEntry] = deque(maxlen=MOST_LOGGED)

    @property
    def access(self) -> Access:
        return self._stored.get(ACCESS)

    @property
    def is_on(self) -> bool:
        return self._stored.get(SWITCHED_ON)

    def switch(self, on: bool) -> None:
        self._stored.set(SWITCHED_ON, on)
        self.apply()

    def set_access(self, access: Access) -> None:
        if access != self.access:
            self._stored.set(ACCESS, access)
            self.apply()

    def apply(self) -> None:
        """Bring the server into line with the settings."""
        self._restart(partial(self._start, self.access) if self.is_on else None)

    def _stop(self) -> None:
        server, self.server = self.server, None
        if server:
            server.close()

    def _start(self, access: Access) -> None:
        from desktop.api.server import ApiServer

        server = ApiServer(access, self._served(), self._note)
        server.start()
        self.server = server

    def _note(self, entry: AccessLogEntry) -> None:
        def add() -> None:
            self.access_log.appendleft(entry)
            self.logged.emit()

        self._worker.post(add)
