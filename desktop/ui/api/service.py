"""Runs the API inside the window, on the same pool of models."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace
from PySide6.QtCore import QObject, Signal

from backends.common.addresses import LOOPBACK
from backends.protocol.failure import Failure, HomespunError
from desktop.api.access import ACCESS, SWITCHED_ON, Access, change_key, key_of, stored_access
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
        self.served, self.stored, self.worker = served, stored, worker
        self.server: ApiServer | None = None
        self.access_log: deque[AccessLogEntry] = deque(maxlen=MOST_LOGGED)
        self.key_failure: Failure | None = None
        self._keys = {("", ""): ""}  # by `_key_id`
        self._is_reading = False

    @property
    def access(self) -> Access:
        return stored_access(self.stored)

    @property
    def address(self) -> str:
        """Where it serves, or would."""
        return (
            server.address if (server := self.server) else f"http://{LOOPBACK}:{self.access.port}"
        )

    @property
    def is_up(self) -> bool:
        return self.is_on and self.server is not None

    @property
    def key(self) -> str | None:
        """None until `read_key` has it."""
        return self._keys.get(_key_id(self.access))

    @property
    def is_on(self) -> bool:
        return self.stored.get(SWITCHED_ON)

    def switch(self, on: bool) -> None:
        self.stored.set(SWITCHED_ON, on)
        self.apply()

    def change_access(self, **fields: object) -> None:
        self.set_access(replace(self.access, **fields))

    def set_access(self, access: Access) -> None:
        old = self.access
        fields = {
            name: value
            for name, value in asdict(access).items()
            if name not in ("key", "secret") and value != getattr(old, name)
        }
        if _key_id(access) != _key_id(old):
            self.worker.start(
                lambda *_: change_key(self.stored, access.key, **fields), self._key_changed
            )
        elif fields:
            self.stored.update(ACCESS, lambda now: replace(now, **fields))
            self.apply()

    def read_key(self) -> None:
        """Not a part of `_start`, or closing the window would wait for the keychain's prompt."""
        if self._is_reading or self.key is not None:
            return
        access = self.access

        def ended(outcome: str | Failure) -> None:
            self._is_reading = False
            if _key_id(access) != _key_id(self.access):
                self._key_changed()
            elif isinstance(outcome, Failure):
                self.key_failure = outcome
                self._restart(partial(_refuse, outcome) if self.is_on else None)
            else:
                self._keys[_key_id(access)] = outcome
                self.apply()

        self._is_reading, self.key_failure = True, None
        self.worker.start(lambda *_: key_of(self.stored, access), ended, on_failure=ended)

    def apply(self) -> None:
        """Bring the server into line with the settings."""
        if self.is_on and (key := self.key) is not None:
            self._restart(partial(self._start, replace(self.access, key=key)))
            return
        if self.is_on:
            self.read_key()
        self._restart(None)

    def _key_changed(self, _: object = None) -> None:
        self.key_failure = None
        self.read_key()
        self.apply()

    def _stop(self) -> None:
        server, self.server = self.server, None
        if server:
            server.close()

    def _start(self, access: Access) -> None:
        from desktop.api.server import ApiServer

        server = ApiServer(access, self.served(), self._note)
        server.start()
        self.server = server

    def _note(self, entry: AccessLogEntry) -> None:
        def add() -> None:
            self.access_log.appendleft(entry)
            self.logged.emit()

        self.worker.post(add)


def _key_id(access: Access) -> tuple[str, str]:
    return access.key, access.secret


def _refuse(failure: Failure) -> None:
    raise HomespunError.of(failure)
