"""The settings that trade battery and disk for less waiting."""

from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from backends.common.units import size_text
from desktop.models.settings import CACHE_LIMIT_GB, SPECULATE, SPECULATIVE_PREFILL
from desktop.store import cache_folders
from desktop.store.settings import Settings
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.widgets import Label, column
from desktop.ui.worker import Worker

_ON_OFF = {True: "On", False: "Off"}
_LIMITS = {0: "Off", 2: "2 GB", 8: "8 GB", 32: "32 GB"}


class SpeedOptions(QWidget):
    def __init__(self, stored: Settings, worker: Worker) -> None:
        super().__init__()
        self._worker, self._stored = worker, stored
        self._ahead = ChoiceButton(
            "Read while I type", _ON_OFF, partial(self._stored.set, SPECULATIVE_PREFILL)
        )
        self._guess = ChoiceButton("Guess ahead", _ON_OFF, partial(self._stored.set, SPECULATE))
        self._limit = ChoiceButton("Remember what was read", _LIMITS, self._set_limit)
        self._used = Label("", "small", wraps=True)
        self.setLayout(
            column(
                Label("Speed", "heading"),
                setting_row(
                    "Read while I type",
                    "Replies start at once. It rests when the battery is low.",
                    self._ahead,
                ),
                setting_row("Remember what was read", self._used, self._limit),
                setting_row(
                    "Guess ahead",
                    "Quotes and edited code come about twice as fast. The words are the same.",
                    self._guess,
                ),
                spacing=16,
            )
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._ahead.show_value(self._stored.get(SPECULATIVE_PREFILL))
        self._guess.show_value(self._stored.get(SPECULATE))
        limit = self._stored.get(CACHE_LIMIT_GB)
        self._limit.labels = dict(sorted(({limit: f"{limit} GB"} | _LIMITS).items()))
        self._limit.show_value(limit)
        self._show_used(0)
        self._worker.start(lambda *_: cache_folders.size(), self._show_used)

    def _set_limit(self, limit_gb: int) -> None:
        def apply(*_: object) -> int:
            cache_folders.keep_within(limit_gb)
            return cache_folders.size()

        self._stored.set(CACHE_LIMIT_GB, limit_gb)
        self._worker.start(apply, self._show_used)

    def _show_used(self, size: int) -> None:
        used = f" It uses {size_text(size)} of disk now." if size else ""
        self._used.setText(f"An old chat goes on without being read again.{used}")
