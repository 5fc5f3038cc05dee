"""The computers that lend to this one, kept up to date while they are in view."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from backends.common.units import count_text, size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from desktop.cluster import wording
from desktop.cluster.peers import PeerStatus, pair, survey
from desktop.cluster.trust import PEERS, Peer
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.pool import ModelPool
from desktop.ui.fields import line_field
from desktop.ui.models.machine import Machine
from desktop.ui.notices import NoticeCard, Notices
from desktop.ui.widgets import Button, ElidedLabel, Frame, Label, clear, column, discard, row
from desktop.ui.worker import Worker

_ASK_EVERY_MS = 3000
_LEVELS = {"ready": "good", "busy": "caution", "offline": "small", "refused": "bad"}


class _PeerCard(Frame):
    """Updated in place, so that the keyboard's focus stays where it is."""

    def __init__(self, name: str, remove: Button) -> None:
        self._state, self._details = column(), Label("", "small", wraps=True)
        top = row(ElidedLabel(name, "heading"), self._state, remove)
        top.setStretch(0, 1)
        super().__init__("card", column(top, self._details, spacing=2, margins=(16, 10, 12, 12)))
        self.show_state("Asking…", "small", "")

    def show_state(self, state: str, level: str, details: str) -> None:
        clear(self._state)
        self._state.addWidget(Label(f"● {state}", level))
        self._details.show_text(details)


class PeersView(QWidget):
    def __init__(self, pool: ModelPool, machine: Machine, worker: Worker, notices: Notices) -> None:
        super().__init__()
        self._pool, self._machine, self._worker, self._notices = pool, machine, worker, notices
        self._cards: dict[str, _PeerCard] = {}
        self._asking: CancelToken | None = None
        self._list, self._problem = column(spacing=10), column()
        self._code = line_field(
            "Code from another computer", "Paste the code that the other computer shows"
        )
        self._add = Button("Add", self._pair, name="Add the computer")
        self._code.returnPressed.connect(self._add.click)
        self.setLayout(column(self._list, row(self._code, self._add), self._problem, spacing=10))
        self._timer = QTimer(self, singleShot=True, interval=_ASK_EVERY_MS)
        self._timer.timeout.connect(lambda: self._ask() if self.isVisible() else None)

    def showEvent(self, event: QShowEvent) -> None:
        self._ask()

    def _pair(self) -> None:
        def paired(_: Peer) -> None:
            self._code.clear()
            self._show_problem(None)
            self._changed()

        text = self._code.text()
        self._show_problem(None)
        self._add.setEnabled(False)
        self._worker.start(
            lambda _, cancel: pair(text, "", cancel), paired, on_failure=self._show_problem
        )

    def _show_problem(self, failure: Failure | None) -> None:
        self._add.setEnabled(True)
        clear(self._problem)
        if failure:
            self._problem.addWidget(NoticeCard(failure))

    def _remove(self, name: str) -> None:
        def removed(peer: Peer) -> None:
            for runner in self._pool.loaded(ChatRunner):
                if name in (share.name for share in runner.info.shares[1:]):
                    self._pool.unload(runner.model.path)
            undo = Button(
                "Undo",
                lambda: self._worker.start(lambda *_: PEERS.add(peer), lambda _: self._changed()),
            )
            self._notices.tell(f"peer {name}", f"Removed {name}.", [undo])
            self._changed()

        self._worker.start(lambda *_: PEERS.remove(name), removed)

    def _changed(self) -> None:
        self._ask()
        if self._machine.estimates:  # more, or fewer, of them may now fit
            self._machine.assess()

    def _ask(self) -> None:
        def work(_: Listener, cancel: CancelToken) -> list[PeerStatus]:
            known = PEERS.all()
            self._worker.post(lambda: None if cancel.cancelled else self._list_peers(known))
            return survey(known, "llama.cpp", cancel) if known else []

        self._timer.stop()
        if self._asking:
            self._asking.cancel()
        self._asking = self._worker.start(work, self._show_statuses, on_failure=self._show_problem)

    def _list_peers(self, peers: Sequence[Peer]) -> None:
        for name in self._cards.keys() - {peer.name for peer in peers}:
            discard(self._cards.pop(name))
        for name in (peer.name for peer in peers if peer.name not in self._cards):
            remove = Button("Remove", partial(self._remove, name), "quiet", name=f"Remove {name}")
            self._cards[name] = _PeerCard(name, remove)
            self._list.addWidget(self._cards[name])

    def _show_statuses(self, statuses: Sequence[PeerStatus]) -> None:
        runners = self._pool.loaded(ChatRunner)
        held = {share.name: share for runner in runners for share in runner.info.shares[1:]}
        for status in statuses:
            state = wording.state(status)
            if (share := held.get(status.peer.name)) and status.state == "ready":
                state = f"Running {count_text(share.layers, 'layer')}, {size_text(share.size)}"
            if card := self._cards.get(status.peer.name):
                card.show_state(state, _LEVELS[status.state], wording.details(status))
        if statuses:
            self._timer.start()
