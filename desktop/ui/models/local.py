"""The list of models on this computer, grouped by whose they are."""

from datetime import date
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from backends.common.units import size_text
from desktop.models.catalogue import friendly_title
from desktop.models.model import OURS, Model
from desktop.models.registry import LINKED
from desktop.models.settings import LastUse
from desktop.ui.flow import Flow
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.model_list import ModelList, ModelRow
from desktop.ui.models.picker import ask_for_file
from desktop.ui.widgets import Button, Label, column

_HEADINGS = {OURS: "Downloaded", LINKED: "Added by you"}


def last_use_text(use: LastUse | None) -> str:
    if not use:
        return "never used"
    days = (date.today() - date.fromtimestamp(use.at)).days
    return "used " + ("today" if days < 1 else "yesterday" if days == 1 else f"{days} days ago")


class LocalModels(QWidget):
    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager = manager
        self.query = QLineEdit(placeholderText="Filter")
        self.query.setAccessibleName("Filter models")
        self.list = ModelList("Models on this computer")
        adding = Flow(
            Button("Add a file…", lambda: ask_for_file(self, manager)),
            Button("Add a folder…", self._ask_for_folder),
        )
        hint = Label("Or drop one on this window. Nothing is copied.", "small", wraps=True)
        self.setLayout(column(self.query, self.list, adding, hint, margins=(12, 14, 12, 12)))
        self.query.textChanged.connect(self.refresh)
        manager.installed.changed.connect(self.refresh)
        manager.session.changed.connect(self.refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        uses, words = self._manager.registry.uses(), self.query.text().casefold().split()
        groups: dict[str, list[Model]] = {}
        for model in self._manager.installed.models:
            if all(word in f"{model.name} {model.source}".casefold() for word in words):
                groups.setdefault(model.source, []).append(model)
        rows = []
        for source, models in groups.items():
            total = size_text(sum(model.size for model in models))
            rows.append(ModelRow(f"{_HEADINGS.get(source, source)} · {total}"))
            rows += [self._row(model, uses.get(model.name)) for model in models]
        self.list.show_rows(rows)

    def _row(self, model: Model, use: LastUse | None) -> ModelRow:
        session = self._manager.session
        detail = " · ".join(
            filter(None, [model.quantisation, size_text(model.size), last_use_text(use)])
        )
        badge = "Damaged" if model.problem else "Loaded" * session.is_loaded(model)
        return ModelRow(
            friendly_title(model.name),
            model.choice,
            detail,
            badge,
            "bad" if model.problem else "good",
        )

    def _ask_for_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Add a folder", str(Path.home())):
            self._manager.add_path(Path(path))
