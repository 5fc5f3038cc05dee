"""The Local API page: the switch, the address, a first request, and the latest ones."""

import re
import socket
import time
from collections.abc import Callable

from msgspec.structs import replace
from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from backends.common.addresses import EVERY_ADDRESS, LOOPBACK
from backends.protocol.failure import HomespunError
from desktop.api.access import DEFAULT_PORT, new_key, tidied_origins
from desktop.api.access_log import AccessLogEntry
from desktop.chat.session import ModelSession
from desktop.models.model import title_of
from desktop.ui.api import snippets
from desktop.ui.api.service import ApiService
from desktop.ui.fields import ChoiceButton, OptionalNumber, line_field, setting_row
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
    page_layout,
    row,
)

_ABOUT = (
    "Editors, scripts and agents that speak OpenAI's or Anthropic's API can use your models. "
    "They share what is loaded, and your own chat goes first."
)
_REACHES = {LOOPBACK: "This computer only", EVERY_ADDRESS: "My network too"}
_REDRAW_MS = 300


class ApiPage(QWidget):
    def __init__(
        self, service: ApiService, session: ModelSession, go_back: Callable[[], None]
    ) -> None:
        super().__init__()
        self._session, self._service = session, service
        self._switch = Button(
            "", lambda: service.switch(not service.is_on), "primary", name="Serve"
        )
        self._state, self._reached = ElidedLabel("", "heading"), Label("", "small", wraps=True)
        self._copy = CopyButton(lambda: f"{self._address}/v1", name="Copy the address")
        self._failure = column()
        self._kind = ChoiceButton("Example", snippets.KINDS, lambda _: self._show_snippet())
        self._snippet = TextView("Example request", "listing")
        self._snippet.setFont(code_font())
        self._access_log = column(spacing=0)
        status = row(self._state, self._copy, STRETCH, self._switch)
        example = row(
            Label("Try it", "heading"),
            STRETCH,
            CopyButton(lambda: self._snippet.plain_source, name="Copy the example"),
            self._kind,
        )
        access = self._access_rows()
        self.setLayout(
            page_layout(
                "Local API",
                go_back,
                Label(_ABOUT, "muted", wraps=True),
                Frame(
                    "card", column(status, self._reached, self._failure, margins=(16, 12, 12, 12))
                ),
                column(example, Frame("code", column(self._snippet, margins=(14, 12, 14, 10)))),
                Fold("Port, key and who may connect", access),
                access,
                column(Label("Recent requests", "heading"), self._access_log),
            )
        )
        self._redraw = QTimer(self, singleShot=True, interval=_REDRAW_MS)
        self._redraw.timeout.connect(self._show_access_log)
        service.logged.connect(self._note_visit)
        service.changed.connect(self._refresh)
        self._session.changed.connect(self._show_snippet)

    def _access_rows(self) -> Frame:
        self._port = OptionalNumber(
            "Port", str(DEFAULT_PORT), "Change it if it is taken.", 1, 65535
        )
        self._port.changed.connect(lambda port: self._change(port=port or DEFAULT_PORT))
        self._reach = ChoiceButton("Reachable from", _REACHES, self._set_reach)
        self._key = Label("", "small", wraps=True)
        self._copy_key = CopyButton(lambda: self._service.key or "", name="Copy the key")
        self._drop_key = Button(
            "Remove", lambda: self._change(key="", secret=""), name="Remove the key"
        )
        renew = Button("New key", lambda: self._change(key=new_key()))
        self._origins = line_field("Web pages that may connect", "None")
        self._origins.setFixedWidth(260)
        self._origins.editingFinished.connect(self._read_origins)
        self._origin_problem = Label("", "bad", wraps=True)
        self._origin_problem.hide()
        network = "Other computers always need the key. The traffic is not encrypted."
        pages = "Such as http://localhost:3000 or app://obsidian.md, with commas between."
        rows = (
            self._port,
            setting_row("Reachable from", network, self._reach),
            setting_row("Key", self._key, self._copy_key, self._drop_key, renew),
            setting_row("Web pages that may connect", pages, self._origins),
            self._origin_problem,
        )
        return Frame("", column(*rows, spacing=16))

    def showEvent(self, event: QShowEvent) -> None:
        self._service.read_key()
        self._refresh()
        self._show_access_log()

    @property
    def _address(self) -> str:
        server = self._service.server
        return server.address if server else f"http://{LOOPBACK}:{self._service.access.port}"

    def _change(self, **fields: object) -> None:
        self._service.set_access(replace(self._service.access, **fields))

    def _set_reach(self, host: str) -> None:
        if host == LOOPBACK or self._service.access.has_key:
            self._change(host=host)
        else:
            self._change(host=host, key=new_key())

    def _read_origins(self) -> None:
        try:
            self._change(origins=tidied_origins(re.split(r"[,\s]", self._origins.text())))
            self._origin_problem.hide()
        except HomespunError as error:
            self._origin_problem.show_text(str(error))

    def _refresh(self) -> None:
        service, access = self._service, self._service.access
        is_up = service.is_on and service.server is not None
        waiting = "Not running" if service.failure else "Starting…" if service.is_on else "Off"
        self._state.setText(f"Serving at {self._address}/v1" if is_up else waiting)
        self._switch.set_label("Turn off" if service.is_on else "Turn on")
        self._switch.setAccessibleDescription(self._switch.text())
        self._copy.setVisible(is_up)
        others = (
            f"Other computers use http://{socket.gethostname()}:{access.port}/v1, with the key."
        )
        self._reached.show_text(others if is_up and access.host != LOOPBACK else "")
        clear(self._failure)
        if service.failure:
            self._failure.addWidget(
                NoticeCard(service.failure, [Button("Try again", service.apply)])
            )
        self._port.show_value(access.port)
        self._reach.show_value(access.host)
        if (key := service.key) is None:
            self._key.setText(str(service.key_failure or "Waiting for the keychain…"))
        else:
            self._key.setText(key or "None: any program on this computer may connect.")
        self._copy_key.setVisible(bool(key))
        self._drop_key.setVisible(access.has_key and access.host == LOOPBACK)
        self._origins.setText(", ".join(access.origins))
        self._show_snippet()

    def _show_snippet(self) -> None:
        model, key = self._session.model, self._service.key
        key = "YOUR_KEY" if key is None else key
        name = model.name if model else "default"
        self._snippet.show_plain(snippets.snippet(self._kind.value, self._address, key, name))

    def _note_visit(self) -> None:
        if self.isVisible() and not self._redraw.isActive():
            self._redraw.start()

    def _show_access_log(self) -> None:
        clear(self._access_log)
        for entry in self._service.access_log:
            self._access_log.addWidget(_visit_row(entry))
        if not self._service.access_log:
            self._access_log.addWidget(Label("None yet. Their text is never kept.", "small"))


def _visit_row(entry: AccessLogEntry) -> Frame:
    what = " · ".join(filter(None, [entry.route[:80], entry.model and title_of(entry.model)]))
    at = time.strftime("%H:%M:%S", time.localtime(entry.at))
    status = Label(str(entry.status), "bad" if entry.problem else "good")
    heading = row(ElidedLabel(what), status, Label(at, "small"))
    heading.setStretch(0, 1)
    summary = Label(entry.summary, "small", wraps=True)
    return Frame("row", column(heading, summary, spacing=2, margins=(0, 8, 0, 8)))
