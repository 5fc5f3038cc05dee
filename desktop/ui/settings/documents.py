"""The setting for how long attachments are searched."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from backends.common.units import size_text
from desktop.documents.settings import STARTERS
from desktop.inference.embedder import embedding_models
from desktop.models.download_queue import DownloadQueue
from desktop.models.model import Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.models.settings import EMBEDDER
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.worker import Worker

_OFF = {"": "Off"}


class SearchOption(QWidget):
    def __init__(self, registry: ModelRegistry, downloads: DownloadQueue, worker: Worker) -> None:
        super().__init__()
        self._registry, self._stored = registry, registry.settings
        self._downloads, self._worker = downloads, worker
        self._installed: dict[str, str] = {}
        self._button = ChoiceButton("Search by meaning", _OFF, self._choose)
        meaning = "For attachments that are too long to go in whole. Off searches by keyword alone."
        self.setLayout(setting_row("Search by meaning", meaning, self._button))
        downloads.finished.connect(lambda *_: self._list())

    def showEvent(self, event: QShowEvent) -> None:
        self._list()

    def _list(self, *_: object) -> None:
        self._worker.start(lambda *_: embedding_models(self._registry), self._show)

    def _show(self, models: list[Model]) -> None:
        self._installed = {model.name: model.title for model in models}
        offers = {each.name: f"Get {each.title} ({size_text(each.size)})" for each in STARTERS}
        self._button.labels = _OFF | offers | self._installed
        is_on = models and self._stored.get(EMBEDDER) != ""
        self._button.show_value(models[0].name if is_on else "")

    def _choose(self, name: str) -> None:
        if name in (*self._installed, ""):
            self._stored.set(EMBEDDER, name)
        else:
            self._downloads.add(ModelChoice(name, "llama.cpp"))
