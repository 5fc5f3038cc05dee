"""The Loaded tab: a card for each model that holds memory now."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout

from backends.common.units import count_text, size_text
from backends.protocol.failure import Failure
from desktop.chat.loaded import LoadedModel, LoadedModels
from desktop.inference.runner import ModelRunner
from desktop.ui.flow import Flow
from desktop.ui.models.manager import ModelManager
from desktop.ui.reveal import show_in_folder
from desktop.ui.widgets import (
    STRETCH,
    Button,
    CopyButton,
    ElidedLabel,
    Frame,
    Label,
    Scroller,
    centred,
    column,
    discard,
    row,
    set_tip,
)

_REFRESH_MS = 1000
_NOTHING = (
    "No model is loaded, so none takes any memory. One loads when you send a message, "
    "search a document, or a program asks for it."
)


class _Card(Frame):
    def __init__(self, first: LoadedModel, unload: Button, *links: Button) -> None:
        self._unload, self._status = unload, ElidedLabel("", "small")
        self._values: dict[str, Label] = {}
        facts = QGridLayout()
        facts.setHorizontalSpacing(18)
        facts.setVerticalSpacing(6)
        facts.setColumnStretch(1, 1)
        for line, name in enumerate(first.facts):
            self._values[name] = value = Label(wraps=True)
            facts.addWidget(Label(name, "muted"), line, 0, Qt.AlignmentFlag.AlignTop)
            facts.addWidget(value, line, 1)
        top = row(column(ElidedLabel(first.title, "heading"), self._status, spacing=2), unload)
        top.setStretch(0, 1)
        layout = column(top, facts, Flow(*links), spacing=12, margins=(18, 16, 18, 12))
        super().__init__("card", layout)

    def refresh(self, loaded: LoadedModel) -> None:
        self._status.setText(loaded.status)
        self._unload.setEnabled(not loaded.is_leaving)
        for name, text in loaded.facts.items():
            self._values[name].setText(text)
        set_tip(self._values["Path"], loaded.runner.model.path)


class LoadedView(Scroller):
    settings_requested = Signal(object)
    refreshed = Signal()

    def __init__(self, manager: ModelManager) -> None:
        self._total, self._list = Label("", "muted", wraps=True), column(spacing=12)
        self._total.setMinimumHeight(32)  # as tall as the button beside it
        self._unload_all = Button("Unload everything", manager.unload)
        top = row(self._total, self._unload_all)
        top.setStretch(0, 1)
        body = Frame("", column(top, self._list, STRETCH, spacing=12))
        super().__init__("Loaded models", centred(body, (24, 18, 24, 24)))
        self._unload_all.hide()
        self._manager, self._models = manager, LoadedModels(manager.pool)
        self._cards: dict[ModelRunner, _Card] = {}
        self._is_reading = self._is_stale = False
        self._timer = QTimer(self, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._read)
        manager.session.changed.connect(self._read)

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()
        self._read()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    def _read(self) -> None:
        self._is_stale = self._is_reading
        if self._timer.isActive() and not self._is_reading:
            self._is_reading, chosen = True, self._manager.session.model
            path = chosen.path if chosen else None
            self._manager.worker.start(
                lambda *_: self._models.describe(path), self._show, on_failure=self._fail
            )

    def _fail(self, failure: Failure) -> None:
        self._is_reading = False
        self._total.setText(str(failure))

    def _show(self, models: list[LoadedModel]) -> None:
        self._is_reading = False
        for gone in self._cards.keys() - {each.runner for each in models}:
            discard(self._cards.pop(gone))
        for each in models:
            if each.runner not in self._cards:
                self._cards[each.runner] = card = self._card(each)
                self._list.addWidget(card)
            self._cards[each.runner].refresh(each)
        held = size_text(sum(each.resident_bytes for each in models))
        total = f"{count_text(len(models), 'model')}, with {held} in RAM now."
        self._total.setText(total if models else _NOTHING)
        self._unload_all.setVisible(len(models) > 1)
        self.refreshed.emit()
        if self._is_stale:
            self._read()

    def _card(self, loaded: LoadedModel) -> _Card:
        model, title = loaded.runner.model, loaded.title
        unload = Button("Unload", partial(self._manager.unload, model), name=f"Unload {title}")
        links = [
            Button("Show in folder", partial(show_in_folder, Path(model.path)), "quiet", "folder"),
            CopyButton(lambda: model.path, "Copy the path"),
        ]
        if not loaded.runner.is_auxiliary:
            show = partial(self.settings_requested.emit, model.choice)
            links.insert(0, Button("Load settings", show, "quiet", "sliders"))
        return _Card(loaded, unload, *links)
