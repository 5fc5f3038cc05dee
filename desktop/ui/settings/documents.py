"""The settings for how long attachments are searched."""

from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from backends.common.units import size_text
from desktop.documents.settings import EXPANDS, STARTERS
from desktop.models import for_search
from desktop.models.download_queue import DownloadQueue
from desktop.models.model import OURS, Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.store.settings import Settings
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.worker import Worker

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
    def __init__(
        self,
        kind: for_search.SearchKind,
        registry: ModelRegistry,
        downloads: DownloadQueue,
        worker: Worker,
    ) -> None:
        super().__init__()
        self._kind, self._choice = kind, for_search.CHOICES[kind]
        self._registry, self._stored = registry, registry.settings
        self._downloads, self._worker = downloads, worker
        self._installed: dict[str, str] = {}
        name, meaning = _WORDING[kind]
        self._button = ChoiceButton(name, _OFF, self._choose)
        self.setLayout(setting_row(name, meaning, self._button))
        downloads.finished.connect(lambda *_: self._list())

    def showEvent(self, event: QShowEvent) -> None:
        self._list()

    def _list(self, *_: object) -> None:
        def look(*_: object) -> tuple[list[Model], Model | None]:
            registry, kind = self._registry, self._kind
            return for_search.available(registry, kind), for_search.chosen(registry, kind)

        self._worker.start(look, lambda found: self._show(*found))

    def _show(self, models: list[Model], chosen: Model | None) -> None:
        self._installed = {
            model.name: model.title + f" ({model.source})" * (model.source != OURS)
            for model in models
        }
        offers = {s.name: f"Get {s.title} ({size_text(s.size)})" for s in STARTERS[self._kind]}
        self._button.labels = _OFF | offers | self._installed
        self._button.show_value(chosen.name if chosen else "")

    def _choose(self, name: str) -> None:
        if name in (*self._installed, ""):
            self._stored.set(self._choice, name)
        else:
            self._downloads.add(ModelChoice(name, "llama.cpp"))


class ExpansionOption(QWidget):
    def __init__(self, stored: Settings) -> None:
        super().__init__()
        self._stored, name = stored, "Search in other words too"
        self._button = ChoiceButton(name, {True: "On", False: "Off"}, partial(stored.set, EXPANDS))
        meaning = "If a question's own words match little, the model suggests more. A short wait."
        self.setLayout(setting_row(name, meaning, self._button))

    def showEvent(self, event: QShowEvent) -> None:
        self._button.show_value(self._stored.get(EXPANDS))
