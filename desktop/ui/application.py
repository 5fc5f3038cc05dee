"""Starts Qt and the window."""

import gc
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from types import TracebackType

from PySide6.QtCore import (
    QEvent,
    QMessageLogContext,
    QSocketNotifier,
    Qt,
    QTimer,
    QtMsgType,
    qInstallMessageHandler,
)
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication, QMessageBox

from backends.protocol.failure import Failure, failure_from
from backends.protocol.options import LoadOptions
from desktop import APP_ID
from desktop.common import paths
from desktop.models.model import ModelChoice
from desktop.ui.import_hook import remove_import_hook
from desktop.ui.single_instance import Launch, SingleInstance
from desktop.ui.theme.icons import app_icon
from desktop.ui.windows import Windows

GiveUp = Callable[[list[str]], None]  # is given Qt's warnings, and ends the process


class _Application(QApplication):
    windows: Windows | None = None

    def event(self, event: QEvent) -> bool:
        # How macOS passes a file that was double-clicked.
        if (
            isinstance(event, QFileOpenEvent)
            and self.windows
            and event.file().lower().endswith(".gguf")
        ):
            self.windows.bring_forward(Launch(ModelChoice(event.file()), LoadOptions()))
        return super().event(event)


def open_window(launch: Launch, give_up: GiveUp) -> int:
    application = start_qt(give_up)
    instance = SingleInstance(paths.home())
    if not instance.claim(launch):
        return 0
    try:
        windows = application.windows = Windows(launch)

        def report(_: type, error: BaseException, __: TracebackType | None) -> None:
            traceback.print_exception(error)
            windows.report(failure_from(error))

        sys.excepthook = report
        instance.launched_again.connect(windows.bring_forward)
        gc.freeze()  # or each full collection walks the libraries, mid-reply
        gc.enable()
        return _run_until_closed(application, windows)
    finally:
        instance.release()


def start_qt(give_up: GiveUp) -> _Application:
    remove_import_hook()
    warnings: list[str] = []

    def explain(kind: QtMsgType, _: QMessageLogContext, text: str) -> None:
        warnings.append(text)
        if kind == QtMsgType.QtFatalMsg:
            give_up(warnings)

    previous = qInstallMessageHandler(explain)
    # The one style that obeys a style sheet alike everywhere. `setStyle` would return it, and so
    # make PySide build all of QStyle's enumerations.
    application = _Application(["homespun", "-style", "Fusion"])
    qInstallMessageHandler(previous)
    application.setApplicationName("Homespun")
    application.setDesktopFileName(APP_ID)  # Wayland finds the icon by it
    application.setWindowIcon(app_icon())
    return application


def show_failed_start(failure: Failure) -> None:
    from desktop.diagnostics.report import report

    box = QMessageBox(QMessageBox.Icon.Critical, "Homespun could not start", str(failure))
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.addButton(QMessageBox.StandardButton.Close)
    copy = box.addButton("Copy diagnostics", QMessageBox.ButtonRole.ActionRole)
    box.exec()
    while box.clickedButton() is copy:
        QApplication.clipboard().setText(f"{failure}\n\n{report()}")
        copy.setText("Copied")
        box.exec()


def _run_until_closed(application: QApplication, windows: Windows) -> int:
    status = 0

    def close_for(number: int, _: object) -> None:
        nonlocal status
        status = 128 + number
        QTimer.singleShot(0, windows.close)

    signal.signal(signal.SIGINT, close_for)
    signal.signal(signal.SIGTERM, close_for)
    # Python runs a signal handler only when it runs at all, so a signal must wake the event loop.
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    signal.set_wakeup_fd(theirs.fileno())
    waker = QSocketNotifier(ours.fileno(), QSocketNotifier.Type.Read, windows)
    waker.activated.connect(lambda: ours.recv(64))
    return application.exec() or status
