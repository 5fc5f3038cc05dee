"""Asks before the person closes a window that is still at work."""

import time

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QGuiApplication

from backends.common.units import count_text
from desktop.api.access_log import AccessLogEntry
from desktop.models.catalogue import friendly_title
from desktop.ui.dialogs import confirm
from desktop.ui.window import MainWindow

_BETWEEN_REQUESTS_S = 60  # an agent is at work while it runs its tools, too


def _is_recent_reply(entry: AccessLogEntry) -> bool:
    took_s = entry.first_token_s + (entry.tokens / entry.tokens_per_s if entry.tokens_per_s else 0)
    return bool(entry.model) and time.time() - (entry.at + took_s) < _BETWEEN_REQUESTS_S


def consequences(window: MainWindow) -> list[str]:
    """What closing would end, a sentence for each."""
    ended = []
    # One that still waits for its model is answered after a restart.
    if replies := [each for each in window.replies.live.values() if each.cancel]:
        which = "A reply" if len(replies) == 1 else f"{len(replies)} replies"
        ended.append(f"{which} will be cut short.")
    queue = window.manager.downloads.queue
    if coming := [each for each in queue if each.state in ("running", "queued", "retrying")]:
        which = f"The download of {friendly_title(coming[0].choice.text)}"
        which = which if len(coming) == 1 else count_text(len(coming), "download")
        ended.append(f"{which} will pause until Homespun is next open.")
    if window.api.server and (requests := window.api.server.open_requests):
        ended.append(f"{count_text(requests, 'request')} to the local API will fail.")
    elif window.api.is_up and any(map(_is_recent_reply, window.api.access_log)):
        ended.append("The local API, which a program used in the last minute, will stop.")
    if window.sharing.server and window.sharing.server.lease:
        ended.append("The model that another computer is running on this one will stop.")
    if window.chat.has_temporary:
        ended.append("The temporary chat will be gone for good.")
    return ended


class CloseGuard(QObject):
    """`window.close()` never asks, since a signal, locking and logging out all close that way."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        window.installEventFilter(self)

    def ask_and_close(self) -> None:
        if not self._asks():
            self._window.close()

    def _asks(self) -> bool:
        if ended := consequences(self._window):
            question = "\n".join(["Close Homespun?\n", *ended])
            confirm(self._window, question, "Close anyway", self._window.close)
        return bool(ended)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close or not event.spontaneous():
            return False
        application = QGuiApplication.instance()
        is_logging_out = isinstance(application, QGuiApplication) and application.isSavingSession()
        if is_logging_out or not self._asks():
            return False
        event.ignore()
        return True
