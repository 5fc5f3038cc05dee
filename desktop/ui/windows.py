"""Which window is up: the main one, or the lock screen. A locked history has no main window."""

import os
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtWidgets import QApplication, QMainWindow

from backends.protocol.failure import Failure, HomespunError
from backends.spawn import PASSPHRASE
from desktop.common import paths
from desktop.store import unlocking
from desktop.ui import theme
from desktop.ui.background_work import mark_background_work
from desktop.ui.drops import Drops
from desktop.ui.locking.actions import Conversion
from desktop.ui.menus import build_menus
from desktop.ui.single_instance import Launch
from desktop.ui.window import MainWindow

if TYPE_CHECKING:
    from desktop.store.keys import Key
    from desktop.ui.locking.screen import LockScreen

_LATER = Qt.ConnectionType.QueuedConnection  # a window must not go inside its own handler


def make_window(key: "Key | None" = None) -> MainWindow:
    build_menus(window := MainWindow(key))
    mark_background_work(window)
    Drops(window)
    return window


class Windows(QObject):
    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self._home, self._launch = paths.home(), launch
        self.current: QMainWindow | None = None
        key, problem = None, ""
        if is_locked := unlocking.is_locked(self._home):
            try:
                given = os.environ.get(PASSPHRASE)
                key = (
                    unlocking.unlock(self._home, given)
                    if given
                    else unlocking.remembered(self._home)
                )
            except HomespunError as error:
                problem = f"{PASSPHRASE}: {error}"
        if is_locked and not key:
            self._show_screen().ask(problem)
        else:
            self._show_main(key)

    def bring_forward(self, launch: Launch) -> None:
        if window := self.current:
            window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
            window.raise_()
            window.activateWindow()
        if launch.model and isinstance(window, MainWindow):
            window.models.select(launch.model, launch.options)
            window.show_chat()
        elif launch.model:
            self._launch = launch

    def report(self, failure: Failure) -> None:
        if isinstance(self.current, MainWindow):
            self.current.report(failure)

    def close(self) -> None:
        if self.current:
            self.current.close()

    def _show_main(self, key: "Key | None", news: str | Failure = "") -> None:
        window = make_window(key)
        lock = window.organiser.transfers.lock
        lock.lock_requested.connect(self._lock_now, _LATER)
        lock.conversion_requested.connect(self._convert, _LATER)
        window.models.flags = self._launch.options
        window.manager.start(self._launch.model)
        self._launch = Launch(None, self._launch.options)
        if news:
            window.notices.tell("lock", news)
        self._swap(window)

    def _show_screen(self) -> "LockScreen":
        from desktop.ui.locking.screen import LockScreen

        screen = LockScreen(self._home)
        if self.current:
            screen.setStyleSheet(self.current.styleSheet())
            screen.restoreGeometry(self.current.saveGeometry())
        else:  # the person's choice is among what is locked
            theme.apply(screen, "system", 100)
        screen.unlocked.connect(self._show_main, _LATER)
        self._swap(screen)
        return screen

    def _swap(self, window: QMainWindow) -> None:
        old, self.current = self.current, window
        window.show()  # first, or closing the last window would end the app
        if old:
            old.close()
            old.deleteLater()
        if isinstance(old, MainWindow):
            # Now, or a timer of its that is due would still fire, and find the history closed.
            QApplication.sendPostedEvents(old, QEvent.Type.DeferredDelete)
            old.app.database.retire()

    def _lock_now(self) -> None:
        if isinstance(self.current, MainWindow) and (key := self.current.app.database.key):
            (screen := self._show_screen()).ask()
            screen.forget(key)

    def _convert(self, work: Conversion, key: "Key") -> None:
        def reopen(news: str | Failure) -> None:
            self._show_main(key if unlocking.is_locked(self._home) else None, news)

        self._show_screen().convert(work, reopen)
