"""The Local API page: its switch and address, above the parts that the other modules make."""

import socket
from collections.abc import Callable

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from backends.common.addresses import LOOPBACK
from desktop.chat.session import ModelSession
from desktop.ui.api.access_rows import AccessRows
from desktop.ui.api.connect import ConnectCard
from desktop.ui.api.loaded import LoadedList
from desktop.ui.api.options import ServingOptions
from desktop.ui.api.requests import RequestList
from desktop.ui.api.service import ApiService
from desktop.ui.notices import NoticeCard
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
    "Agents, editors and scripts that speak OpenAI's, Anthropic's or Ollama's API can use your "
    "models. They share what is loaded, and your own chat goes first."
)


class ApiPage(QWidget):
    def __init__(
        self, service: ApiService, session: ModelSession, go_back: Callable[[], None]
    ) -> None:
        super().__init__()
        self._service = service
        self._switch = Button(
            "", lambda: service.switch(not service.is_on), "primary", name="Serve"
        )
        self._state, self._reached = ElidedLabel("", "heading"), Label("", "small", wraps=True)
        self._copy = CopyButton(lambda: f"{service.address}/v1", name="Copy the address")
        self._failure = column()
        status = row(self._state, self._copy, STRETCH, self._switch)
        connect, access = ConnectCard(service, session), AccessRows(service)
        options = ServingOptions(service)
        connect.chose_fallback.connect(options.read)
        folds = column(
            Fold("Port, key and who may connect", access),
            access,
            Fold("Ollama's apps, model names and saved prompts", options),
            options,
            spacing=6,
        )
        self.setLayout(
            page_layout(
                "Local API",
                go_back,
                Label(_ABOUT, "muted", wraps=True),
                Frame(
                    "card", column(status, self._reached, self._failure, margins=(16, 12, 12, 12))
                ),
                connect,
                folds,
                LoadedList(service, session),
                RequestList(service),
            )
        )
        service.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._service.read_key()
        self._refresh()

    def _refresh(self) -> None:
        service, access = self._service, self._service.access
        server = service.server if service.is_up else None
        waiting = "Not running" if service.failure else "Starting…" if service.is_on else "Off"
        self._state.setText(f"Serving at {server.address}/v1" if server else waiting)
        self._switch.set_label("Turn off" if service.is_on else "Turn on")
        self._switch.setAccessibleDescription(self._switch.text())
        self._copy.setVisible(bool(server))
        others = []
        if server and access.host != LOOPBACK:
            address = f"http://{socket.gethostname()}:{access.port}/v1"
            others.append(f"Other computers use {address}, with the key.")
        if server and server.ollama_address:
            others.append(f"Ollama's apps find it at {server.ollama_address}.")
        self._reached.show_text(" ".join(others))
        clear(self._failure)
        if failure := service.failure or (server and server.ollama_failure):
            self._failure.addWidget(NoticeCard(failure, [Button("Try again", service.apply)]))
