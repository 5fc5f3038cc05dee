"""Runs the API inside the window, on the window's own host."""

import contextlib
import queue
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled
from desktop.api.access import ACCESS, SWITCHED_ON, Access
from desktop.api.access_log import AccessLogEntry
from desktop.inference.runner import LoadedModel
from desktop.models.model import Model
from desktop.ui.chat.replies import Replies
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.session import Loan
from desktop.ui.switched import SwitchedService

if TYPE_CHECKING:
    from desktop.api.server import ApiServer

MOST_VISITS = 30
_ASK_AGAIN_S = 0.1


class ApiService(SwitchedService):
    visited = Signal()

    def __init__(self, parent: QObject, manager: ModelManager, replies: Replies) -> None:
        super().__init__(parent, manager.worker)
        self._manager, self._stored = manager, manager.registry.settings
        self._owner = _WindowOwner(manager, replies)
        self._embedder = replies.documents.embedder
        self.server: ApiServer | None = None
        self.visits: deque[AccessLogEntry] = deque(maxlen=MOST_VISITS)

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
        from desktop.api.served_models import ServedModels
        from desktop.api.server import ApiServer

        lender = ServedModels(self._manager.registry, self._owner, self._embedder)
        server = ApiServer(access, lender, self._note)
        server.start()
        self.server = server

    def _note(self, visit: AccessLogEntry) -> None:
        def add() -> None:
            self.visits.appendleft(visit)
            self.visited.emit()

        self._worker.post(add)


class _WindowOwner:
    """Called on the API's threads. The session decides on the window's, so nothing can race."""

    def __init__(self, manager: ModelManager, replies: Replies) -> None:
        self._session, self._post, self._replies = manager.session, manager.worker.post, replies

    def usual_models(self) -> dict[str, Model]:
        return {model.name: model} if (model := self._session.model) else {}

    @contextlib.contextmanager
    def lend(self, model: Model, cancel: CancelToken) -> Iterator[LoadedModel]:
        while True:
            answers: queue.SimpleQueue[Loan | None] = queue.SimpleQueue()
            self._post(partial(self._ask, model, answers))
            if loan := answers.get():
                try:
                    if loaded := self._load(model, loan):
                        yield loaded
                        return
                finally:
                    self._post(self._session.end_loan)
            cancel.sleep(_ASK_AGAIN_S)

    def _ask(self, model: Model, answers: queue.SimpleQueue[Loan | None]) -> None:
        is_comparing = any(reply.rival for reply in self._replies.live.values())
        answers.put(None if is_comparing else self._session.lend(model))

    def _load(self, model: Model, loan: Loan) -> LoadedModel | None:
        try:
            loaded = loan.host.load(model, loan.options, lambda _: None, loan.recalled)
        except Cancelled:
            return None
        self._post(self._wake_if_ours)
        return loaded

    def _wake_if_ours(self) -> None:
        if self._session.guest and self._session.is_current(self._session.guest):
            self._session.wake()
