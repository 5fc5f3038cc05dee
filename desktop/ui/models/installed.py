"""The list of models on this computer, read in the background."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from backends.protocol.failure import Failure
from desktop.models import catalogue
from desktop.models.model import Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.ui.worker import Worker


class Installed(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, registry: ModelRegistry, worker: Worker) -> None:
        super().__init__(parent)
        self._registry, self._worker = registry, worker
        self._all: list[Model] = []
        self._hidden: set[str] = set()
        self._reading = self._stale = False

    @property
    def models(self) -> list[Model]:
        return [model for model in self._all if not self.is_hidden(model)]

    def is_hidden(self, model: Model) -> bool:
        return any(map(Path(model.path).is_relative_to, self._hidden))

    def named(self, name: str) -> Model | None:
        return next((m for m in self.models if m.name.casefold() == name.casefold()), None)

    def standing_for(self, choice: ModelChoice) -> Model | None:
        """The model of that name, or any sound version of the starter model of that name."""
        if not (entry := catalogue.named(choice.text)):
            return self.named(choice.text)
        versions = self.versions_in(entry.repository) + self.versions_in(entry.mlx_repository)
        return min(versions, key=lambda m: m.quantisation != entry.quantisation, default=None)

    def versions_in(self, repository: str) -> list[Model]:
        wanted = repository.casefold()
        return [
            m for m in self.models if (m.repository or "").casefold() == wanted and not m.problem
        ]

    def version_of(self, choice: ModelChoice) -> Model | None:
        """The model that a `repository:quantisation` stands for, whichever app fetched it."""
        repository, _, label = choice.text.casefold().partition(":")
        for model in self.versions_in(repository):
            if (model.quantisation or "").casefold() == label:
                return model
        named = self.standing_for(choice)
        return None if named and named.problem else named

    def can_download(self, choice: ModelChoice) -> bool:
        from desktop.models.resolve import can_download

        return can_download(choice, self._registry)

    def hide(self, path: str, hidden: bool) -> None:
        """For what is about to be removed."""
        (self._hidden.add if hidden else self._hidden.discard)(path)
        self.changed.emit()

    def forget(self, path: str) -> None:
        """For what was hidden, and is now gone."""
        self._all = [model for model in self._all if not Path(model.path).is_relative_to(path)]
        self.hide(path, False)
        self.refresh()

    def refresh(self) -> None:
        self._stale = self._reading
        if not self._reading:
            self._reading = True
            self._worker.start(
                lambda *_: self._registry.models(), self._show, on_failure=self._fail
            )

    def _show(self, models: list[Model]) -> None:
        self._reading = False
        if self._stale:
            self.refresh()
        elif models != self._all:
            self._all = models
            self.changed.emit()

    def _fail(self, failure: Failure) -> None:
        self._reading = False
        self._worker.failed.emit(failure)
