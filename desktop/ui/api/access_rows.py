"""The API's port and key, and who may connect."""

import re

from PySide6.QtGui import QShowEvent

from backends.common.addresses import EVERY_ADDRESS, LOOPBACK
from backends.protocol.failure import HomespunError
from desktop.api.access import DEFAULT_PORT, new_key, tidied_origins
from desktop.ui.api.service import ApiService
from desktop.ui.fields import ChoiceButton, OptionalNumber, Refusal, line_field, setting_row
from desktop.ui.widgets import Button, CopyButton, Frame, Label, column

_REACHES = {LOOPBACK: "This computer only", EVERY_ADDRESS: "My network too"}


class AccessRows(Frame):
    def __init__(self, service: ApiService) -> None:
        super().__init__()
        self._service, change = service, service.change_access
        self._port = OptionalNumber(
            "Port", str(DEFAULT_PORT), "Change it if it is taken.", 1, 65535
        )
        self._port.changed.connect(lambda port: change(port=port or DEFAULT_PORT))
        self._reach = ChoiceButton("Reachable from", _REACHES, self._set_reach)
        self._key = Label("", "small", wraps=True)
        self._copy_key = CopyButton(lambda: service.key or "", name="Copy the key")
        self._drop_key = Button("Remove", lambda: change(key="", secret=""), name="Remove the key")
        renew = Button("New key", lambda: change(key=new_key()))
        self._origins = line_field("Web pages that may connect", "None")
        self._origins.setFixedWidth(260)
        self._origins.editingFinished.connect(self._read_origins)
        self._origin_problem = Refusal(self._origins)
        network = "Other computers always need the key. The traffic is not encrypted."
        pages = "Such as http://localhost:3000 or app://obsidian.md, with commas between."
        rows = (
            self._port,
            setting_row("Reachable from", network, self._reach),
            setting_row("Key", self._key, self._copy_key, self._drop_key, renew),
            setting_row("Web pages that may connect", pages, self._origins),
            self._origin_problem,
        )
        self.setLayout(column(*rows, spacing=16, margins=(0, 4, 0, 12)))
        service.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _set_reach(self, host: str) -> None:
        if host == LOOPBACK or self._service.access.has_key:
            self._service.change_access(host=host)
        else:
            self._service.change_access(host=host, key=new_key())

    def _read_origins(self) -> None:
        try:
            origins = tidied_origins(re.split(r"[,\s]", self._origins.text()))
            self._service.change_access(origins=origins)
        except HomespunError as error:
            self._origin_problem.show_text(str(error))

    def _refresh(self) -> None:
        service, access = self._service, self._service.access
        self._port.show_value(access.port)
        self._reach.show_value(access.host)
        if (key := service.key) is None:
            self._key.setText(str(service.key_failure or "Waiting for the keychain…"))
        else:
            self._key.setText(key or "None: any program on this computer may connect.")
        self._copy_key.setVisible(bool(key))
        self._drop_key.setVisible(access.has_key and access.host == LOOPBACK)
        self._origins.setText(", ".join(access.origins))
