"""The settings for how long attachments are searched."""

from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from backends.common.units import size_text
from desktop.documents.settings import EXPANDS, STARTERS
from desktop.models import for_search
from desktop.models.model import Model, ModelChoice
from desktop.store.settings import Settings
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.models.actions import AuxiliaryModelButton
from desktop.ui.models.manager import ModelManager

_OFF = {"": "Off"}
_WORDING: dict[for_search.SearchKind, tuple[str, str]] = {
    "embedding": (
        "Search by meaning",
        "For attachments that are too long to go in whole. Off searches by keyword alone.",
    ),
    "reranking": (
        "Rerank what is found",
        "A second model reads the best passages beside the question, and puts them in order.",
    ),
}


class SearchOption(QWidget):
    def __init__(self, kind: for_search.SearchKind, manager: ModelManager) -> None:
        super().__init__()
        self._kind, self._manager = kind, manager
        name, meaning = _WORDING[kind]
        self._button = AuxiliaryModelButton(name, manager, self._choose)
        self.setLayout(setting_row(name, meaning, self._button))
        manager.downloads.finished.connect(lambda *_: self._list())
        manager.installed.changed.connect(self._list)

    def showEvent(self, event: QShowEvent) -> None:
        self._list()

    def _list(self, *_: object) -> None:
        def look(*_: object) -> tuple[list[Model], Model | None]:
            registry, kind = self._manager.registry, self._kind
            return for_search.available(registry, kind), for_search.chosen(registry, kind)

        self._manager.worker.start(look, lambda found: self._show(*found))

    def _show(self, models: list[Model], chosen: Model | None) -> None:
        offers = {s.name: f"Get {s.title} ({size_text(s.size)})" for s in STARTERS[self._kind]}
        self._button.show_models(models, _OFF | offers, chosen.name if chosen else "")

    def _choose(self, name: str) -> None:
        if not name or self._button.has(name):
            self._manager.registry.settings.set(for_search.CHOICES[self._kind], name)
        else:
            self._manager.downloads.add(ModelChoice(name, "llama.cpp"))


class ExpansionOption(QWidget):
    def __init__(self, stored: Settings) -> None:
        super().__init__()
        self._stored, name = stored, "Search in other words too"
        self._button = ChoiceButton(name, {True: "On", False: "Off"}, partial(stored.set, EXPANDS))
        meaning = "If a question's own words match little, the model suggests more. A short wait."
        self.setLayout(setting_row(name, meaning, self._button))

    def showEvent(self, event: QShowEvent) -> None:
        self._button.show_value(self._stored.get(EXPANDS))
