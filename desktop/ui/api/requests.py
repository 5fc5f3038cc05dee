"""The latest requests: who sent each, to which model, and how fast it went."""

import time

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent

from backends.common.units import count_text, speed_text
from desktop.api.access_log import AccessLogEntry
from desktop.ui.api.model_labels import short_title
from desktop.ui.api.service import ApiService
from desktop.ui.widgets import ElidedLabel, Frame, Label, clear, column, row

_REDRAW_MS = 300
_LONGEST_PROBLEM = 400


class RequestList(Frame):
    def __init__(self, service: ApiService) -> None:
        self._service, self._rows = service, column(spacing=0)
        super().__init__("", column(Label("Recent requests", "heading"), self._rows))
        self._redraw = QTimer(self, singleShot=True, interval=_REDRAW_MS)
        self._redraw.timeout.connect(self._refresh)
        service.logged.connect(self._note_request)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _note_request(self) -> None:
        if self.isVisible() and not self._redraw.isActive():
            self._redraw.start()

    def _refresh(self) -> None:
        clear(self._rows)
        for entry in self._service.access_log:
            self._rows.addWidget(_request_row(entry))
        if not self._service.access_log:
            self._rows.addWidget(Label("None yet. Their messages are never kept.", "small"))


def _request_row(entry: AccessLogEntry) -> Frame:
    names = entry.client, entry.model and short_title(entry.model), entry.route[:80]
    at = time.strftime("%H:%M:%S", time.localtime(entry.at))
    status = Label(str(entry.status), "bad" if entry.problem else "good")
    heading = row(ElidedLabel(" · ".join(filter(None, names))), status, Label(at, "small"))
    heading.setStretch(0, 1)
    summary = Label(entry.problem[:_LONGEST_PROBLEM] or _figures(entry), "small", wraps=True)
    return Frame("row", column(heading, summary, spacing=2, margins=(0, 8, 0, 8)))


def _figures(entry: AccessLogEntry) -> str:
    if not entry.prompt_tokens:
        return "Done"
    prompt = count_text(entry.prompt_tokens, "prompt token")
    if not entry.tokens:
        return prompt
    figures = [
        f"{prompt}, {100 * entry.cached_tokens // entry.prompt_tokens}% cached",
        f"first token {entry.first_token_s:.2f} s",
        f"{entry.tokens:,} written",
    ]
    return " · ".join(figures + [speed_text(entry.tokens_per_s)] * bool(entry.tokens_per_s))
