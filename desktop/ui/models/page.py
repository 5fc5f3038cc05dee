"""The Models page: what the hub has, what is on this computer, and what is loaded."""

from functools import partial

from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from desktop.models.model import ModelChoice
from desktop.ui.models.detail import ModelDetail
from desktop.ui.models.discover import Discover
from desktop.ui.models.loaded import LoadedView
from desktop.ui.models.local import LocalModels
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import STRETCH, Button, ElidedLabel, Frame, Label, column, row, set_tip

_NOTHING_HERE = (
    "No models yet. Download one from Discover, or drop a model file or folder on this window. "
    "Models of LM Studio, Ollama, Jan, GPT4All and llama.cpp appear here by themselves."
)


class ModelsPage(QWidget):
    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager = manager
        self.discover, self.local = Discover(manager), LocalModels(manager)
        self.remote_detail = ModelDetail(
            manager, "Choose a model, search for one, or paste its link."
        )
        self.local_detail = ModelDetail(manager, _NOTHING_HERE)
        self._views = QStackedWidget()
        self._tabs = [
            Button(name, partial(self._show_tab, index), "tab")
            for index, name in enumerate(("Discover", "On this computer", "Loaded"))
        ]
        for tab in self._tabs:
            tab.setCheckable(True)
        self._sides: list[Frame] = []
        for side, detail in ((self.discover, self.remote_detail), (self.local, self.local_detail)):
            self._sides.append(Frame("column", column(side)))
            self._views.addWidget(Frame("", row(self._sides[-1], detail, spacing=0)))
            detail.looked_up.connect(self.show_discover)
        self.loaded = LoadedView(manager)
        self._views.addWidget(self.loaded)
        self.loaded.settings_requested.connect(self.show_local)
        self.loaded.refreshed.connect(self._refresh)
        self.discover.list.chosen.connect(self.remote_detail.show_choice)
        self.local.list.chosen.connect(self.local_detail.show_choice)
        self._summary = ElidedLabel("", "small")
        back = Button("", manager.chat_requested.emit, "quiet", "left", "Back to the chat")
        top = row(
            back,
            Label("Models", "heading"),
            10,
            *self._tabs,
            STRETCH,
            self._summary,
            margins=(10, 8, 18, 8),
        )
        self.setLayout(column(Frame("top", top), self._views, spacing=0))
        manager.installed.changed.connect(self._refresh)
        manager.machine.changed.connect(self._refresh)
        manager.session.changed.connect(self._refresh)

    def show_discover(self, text: str = "") -> None:
        self._show_tab(0)
        if text:
            self.discover.retrieve(text)

    def show_local(self, choice: ModelChoice | None = None) -> None:
        self._show_tab(1)
        if choice:
            self.local.query.clear()
            self.local.list.prefer(choice)
            self.local.refresh()

    def show_loaded(self) -> None:
        self._show_tab(2)

    def _show_tab(self, index: int) -> None:
        self._views.setCurrentIndex(index)
        for each, tab in enumerate(self._tabs):
            tab.setChecked(each == index)
        (self.discover.query, self.local.list, self.loaded)[index].setFocus()

    def showEvent(self, event: QShowEvent) -> None:
        self._manager.installed.refresh()
        self._manager.machine.assess()
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        for side in self._sides:
            side.setFixedWidth(max(240, min(372, self.width() // 3 + 20)))

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        counts = len(self._manager.installed.models), len(self._manager.pool.occupants())
        for tab, count in zip(self._tabs[1:], counts, strict=True):
            tab.set_label(tab.accessibleName() + f" ({count})" * bool(count))
        self._summary.setText(summary := self._manager.machine.summary)
        set_tip(self._summary, summary)
