"""What is loaded and for whom, and the engines that had to be restarted."""

import time
from functools import cached_property

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent

from backends.common.units import size_text
from backends.protocol.failure import Failure
from desktop.chat.loaded import LoadedModel, LoadedModels
from desktop.chat.session import ModelSession
from desktop.inference.pool import ModelPool
from desktop.ui.api.model_labels import short_title
from desktop.ui.api.service import ApiService
from desktop.ui.widgets import ElidedLabel, Frame, Label, clear, column, row

_REFRESH_MS = 1000
_MOST_RESTARTS = 3
_Row = tuple[str, str, str]  # a title, its figures, and whom it serves


class LoadedList(Frame):
    def __init__(self, service: ApiService, session: ModelSession) -> None:
        self._rows, self._problems = column(spacing=0), Label("", "caution", wraps=True)
        super().__init__("", column(Label("Loaded now", "heading"), self._rows, self._problems))
        self._service, self._session = service, session
        self._shown: list[_Row] | None = None
        self._is_reading = False
        self._problems.hide()
        self._timer = QTimer(self, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._read)

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()
        self._read()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    @cached_property
    def _source(self) -> tuple[ModelPool, LoadedModels]:
        return (pool := self._service.served().pool), LoadedModels(pool)

    def _read(self) -> None:
        def work(*_: object) -> tuple[list[_Row], list[str]]:
            (pool, loaded), chosen = self._source, self._session.model
            restarts = [
                f"{time.strftime('%H:%M:%S', time.localtime(at))} {short_title(model.name)}: "
                f"{failure.message} It starts again with the next request."
                for at, model, failure in list(pool.restarts)[-_MOST_RESTARTS:]
            ]
            return [*map(_row_of, loaded.describe(chosen.path if chosen else None))], restarts

        def failed(failure: Failure) -> None:
            self._show([], [str(failure)])

        if not self._is_reading:
            self._is_reading = True
            self._service.worker.start(work, lambda found: self._show(*found), on_failure=failed)

    def _show(self, rows: list[_Row], problems: list[str]) -> None:
        self._is_reading = False
        self._problems.show_text("\n".join(problems))
        if rows == self._shown:
            return
        self._shown = rows
        clear(self._rows)
        for title, figures, status in rows:
            top = row(ElidedLabel(title), Label(figures, "small"))
            top.setStretch(0, 1)
            lines = column(top, ElidedLabel(status, "small"), spacing=2, margins=(0, 8, 0, 8))
            self._rows.addWidget(Frame("row", lines))
        if not rows:
            self._rows.addWidget(Label("Nothing. A model loads when it is asked for.", "small"))


def _row_of(loaded: LoadedModel) -> _Row:
    context, on_gpu = loaded.facts.get("Context", "…"), loaded.runner.gpu_bytes
    figures = [f"{context} of context"] * (context != "…")
    figures += [f"{size_text(loaded.resident_bytes)} in RAM"]
    figures += [f"{size_text(on_gpu)} on the GPU"] * bool(on_gpu)
    return loaded.title, " · ".join(figures), loaded.status
