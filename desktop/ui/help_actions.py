"""What the Help menu does."""

import subprocess
import sys
from typing import TYPE_CHECKING

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QMainWindow

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from desktop import __version__
from desktop.common import edition, log
from desktop.ui.models.machine import Machine
from desktop.ui.notices import Notices
from desktop.ui.reveal import show_in_folder
from desktop.ui.text_view import open_link
from desktop.ui.widgets import Button
from desktop.ui.worker import Worker

if TYPE_CHECKING:
    from desktop.diagnostics.updates import Updates

_MAKE_LINK = """on run argv
set link to "ln -sf " & quoted form of (item 1 of argv) & " /usr/local/bin/homespun"
do shell script "mkdir -p /usr/local/bin && " & link with administrator privileges
end run"""


def show_about(notices: Notices) -> None:
    text = (
        f"Homespun {__version__} ({edition.current().name}). Free software under the MIT licence. "
        "It uses Qt and PySide, copyright The Qt Company and others, under the LGPL version 3."
    )
    address = QUrl.fromLocalFile(edition.LICENCES)
    licences = [Button("Licences", lambda: QDesktopServices.openUrl(address))]
    notices.tell("about", text, licences if edition.LICENCES.exists() else [])


def show_manual(window: QMainWindow, worker: Worker, page: str) -> None:
    from desktop.ui.commands import commands
    from desktop.ui.manual.window import ManualWindow

    manual = window.findChild(ManualWindow)
    if not (manual and manual.isVisible()):
        manual = ManualWindow(window, commands(window.menuBar()), worker)
    manual.go_to(page)
    manual.show()
    manual.raise_()
    manual.activateWindow()
    manual.view.setFocus()


def show_log() -> None:
    show_in_folder(log.folder() / "homespun.log")


def copy_diagnostics(worker: Worker, notices: Notices) -> None:
    def gather(*_: object) -> str:
        from desktop.diagnostics.report import report

        return report()

    def copy(text: str) -> None:
        QGuiApplication.clipboard().setText(text)
        notices.tell("diagnostics", "Diagnostics copied. They hold no chat text.")

    notices.post("diagnostics", "Gathering diagnostics…")
    worker.start(gather, copy)


def check_for_updates(worker: Worker, notices: Notices, machine: Machine) -> None:
    def check(_: Listener, cancel: CancelToken) -> "Updates":
        from desktop.diagnostics import updates

        return updates.check(cancel)

    def show(found: "Updates") -> None:
        link = QUrl(found.download or "")
        actions = [Button("Download", lambda: open_link(link))] if found.download else []
        (notices.post if actions else notices.tell)("updates", found.summary, actions)
        if found.catalogue_changed:
            machine.assess()

    notices.post("updates", "Checking for updates…")
    worker.start(check, show, on_failure=lambda why: notices.post("updates", why))


def install_command(worker: Worker, notices: Notices) -> None:
    """For macOS, where dragging an app to Applications puts nothing on the PATH."""

    def link(*_: object) -> str:
        if sys.executable.startswith("/Volumes/") or "/AppTranslocation/" in sys.executable:
            return "Move Homespun to Applications first, and open it from there."
        command = ["/usr/bin/osascript", "-e", _MAKE_LINK, sys.executable]
        if subprocess.run(command, capture_output=True).returncode:
            return f"Nothing was changed. The command is {sys.executable}."
        return "`homespun` now works in Terminal."

    worker.start(link, lambda text: notices.tell("command", text))
