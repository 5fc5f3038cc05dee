"""Sharing this computer: the switch, its limit, the code, and who may use it."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from backends.common.units import count_text, parse_size, size_text
from backends.protocol.failure import HomespunError
from desktop.cluster import codes, weights, wording
from desktop.cluster.settings import DEFAULT_PORT
from desktop.cluster.trust import COORDINATORS, PairedCoordinator
from desktop.ui.computers.service import ShareService
from desktop.ui.fields import OptionalNumber, Refusal, number_field, setting_row
from desktop.ui.notices import NoticeCard
from desktop.ui.text_view import TextView
from desktop.ui.theme import code_font
from desktop.ui.widgets import (
    STRETCH,
    Button,
    CopyButton,
    ElidedLabel,
    Fold,
    Frame,
    Label,
    clear,
    column,
    row,
)
from desktop.ui.worker import Worker

_SHARE = "Share this computer"
_PASTE = "On the other computer, open Computers and paste this."


class SharingView(QWidget):
    def __init__(self, service: ShareService, worker: Worker) -> None:
        super().__init__()
        self._service, self._worker = service, worker
        self._state = ElidedLabel("", "heading")
        self._switch = Button("", lambda: service.switch(not service.is_on), "primary", name=_SHARE)
        self._new_code = Button("Pair another computer", self._make_code)
        self._failure, self._coordinators = column(), column(spacing=0)
        self._code = TextView("Pairing code", "source")
        self._code.setFont(code_font())
        copy = CopyButton(lambda: self._code.plain_source, name="Copy the code")
        about = row(Label(f"{_PASTE} {wording.CODE_LIFE}", "small", wraps=True), copy)
        about.setStretch(0, 1)
        self._code_box = Frame(
            "", column(Frame("code", column(self._code, margins=(12, 8, 12, 8))), about)
        )
        self._expiry = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._expiry.timeout.connect(self._refresh)
        self._limit = number_field("Memory limit", 104)
        self._limit.setPlaceholderText("All that is free")
        self._limit.editingFinished.connect(self._read_limit)
        self._limit_problem = Refusal(self._limit)
        top = row(self._state, self._new_code, self._switch)
        top.setStretch(0, 1)
        limit = setting_row(
            "Memory limit", "The most that a model may take here, such as 8 GB.", self._limit
        )
        parts = (top, self._failure, self._code_box, limit, self._limit_problem, self._coordinators)
        more = self._more_rows()
        card = Frame("card", column(*parts, spacing=10, margins=(16, 12, 12, 12)))
        self.setLayout(column(card, Fold("Port and cached weights", more), more))
        service.changed.connect(self._refresh)

    def _more_rows(self) -> Frame:
        self._port = OptionalNumber(
            "Sharing port", str(DEFAULT_PORT), "Those already paired must pair again.", 1, 65535
        )
        self._port.changed.connect(lambda port: self._change(port=port or DEFAULT_PORT))
        self._cached = Label("", "small", wraps=True)
        empty = Button("Clear", self._clear_cache, name="Clear cached weights")
        return Frame(
            "", column(self._port, setting_row("Cached weights", self._cached, empty), spacing=16)
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _change(self, **fields: object) -> None:
        self._service.set_sharing(replace(self._service.sharing, **fields))

    def _read_limit(self) -> None:
        if not self._limit.isModified():
            return
        typed = self._limit.text().strip()
        self._limit.setModified(False)
        try:
            limit = parse_size(typed) if typed else None
        except ValueError:
            self._refresh()
            self._limit_problem.refuse(typed, "a size such as 8 GB, or nothing")
        else:
            self._change(limit=limit)
            self._refresh()

    def _make_code(self) -> None:
        if server := self._service.server:
            server.new_code()
        self._refresh()

    def _clear_cache(self) -> None:
        self._worker.start(lambda *_: weights.clear(), lambda _: self._refresh())

    def _revoke(self, coordinator: PairedCoordinator) -> None:
        self._worker.start(
            lambda *_: COORDINATORS.remove(coordinator.name), lambda _: self._refresh()
        )

    def _refresh(self) -> None:
        service, sharing = self._service, self._service.sharing
        server = service.server if service.is_on else None
        waiting = "Starting…" if service.is_on and not service.failure else "Not shared"
        self._state.setText(f"Shared as {server.name}" if server else waiting)
        self._switch.set_label("Stop sharing" if service.is_on else _SHARE)
        self._switch.setAccessibleDescription(self._switch.text())
        code = server.code if server else None
        self._code_box.setVisible(code is not None)
        self._new_code.setVisible(server is not None and code is None)
        if (text := code.text if code else "") != self._code.plain_source:
            self._code.show_plain(text)
            self._expiry.start(1000 * (codes.LIFE_S + 1))
        if not self._limit.isModified():
            self._limit.setText(size_text(sharing.limit) if sharing.limit else "")
        self._port.show_value(sharing.port)
        clear(self._failure)
        clear(self._coordinators)
        if service.failure:
            retry = Button("Try again", partial(service.apply, with_code=True))
            self._failure.addWidget(NoticeCard(service.failure, [retry]))
        try:
            for coordinator in COORDINATORS.all():
                self._coordinators.addWidget(self._coordinator_row(coordinator))
        except HomespunError as error:
            self._failure.addWidget(NoticeCard(error.failure))
        self._worker.start(lambda *_: weights.size_of(weights.root()), self._show_cached)

    def _show_cached(self, size: int) -> None:
        kept = f"The last {weights.MOST_MODELS} models are kept, so that each is sent once."
        self._cached.setText(f"{size_text(size) if size else 'None'} now. {kept}")

    def _coordinator_row(self, coordinator: PairedCoordinator) -> Frame:
        server, name = self._service.server, coordinator.name
        lease = server.lease if server else None
        state, buttons = Label("Paired, and not connected", "small"), []
        if server and lease and lease.coordinator == coordinator:
            share = f"{count_text(lease.share.layers, 'layer')}, {size_text(lease.share.size)}"
            state = ElidedLabel(f"● Running {lease.model} here: {share}", "good")
            stop = partial(self._worker.start, lambda *_: server.end_lease(), lambda _: None)
            buttons = [Button("Stop", stop, "quiet", name=f"Stop {name}")]
        revoke = Button(
            "Revoke", partial(self._revoke, coordinator), "quiet", name=f"Revoke {name}"
        )
        about = column(ElidedLabel(name), state, spacing=2)
        return Frame("row", row(about, STRETCH, *buttons, revoke, spacing=2, margins=(0, 8, 0, 4)))
