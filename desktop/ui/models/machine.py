"""What this computer has, and how each starter model would run on it."""

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from backends.protocol.results import Device
from desktop.models import catalogue
from desktop.models.model import default_engine
from desktop.models.registry import ModelRegistry
from desktop.ui.worker import Worker

if TYPE_CHECKING:
    from desktop.inference.estimator import Estimate, Estimator

_Findings = tuple[list[Device], catalogue.CatalogueEntry, dict[str, "Estimate"]]


class Machine(QObject):
    """Empty until `assess` has finished, which takes a few seconds the first time."""

    changed = Signal()

    def __init__(
        self,
        parent: QObject,
        registry: ModelRegistry,
        estimator: Callable[[], "Estimator"],  # which is slow to import
        worker: Worker,
    ) -> None:
        super().__init__(parent)
        self._registry, self.estimator, self._worker = registry, estimator, worker
        self.assessing = False
        self.gpus: list[Device] = []
        self.recommended: catalogue.CatalogueEntry | None = None
        self.estimates: dict[str, Estimate] = {}
        self.failure: Failure | None = None

    def assess(self, recalibrate: bool = False) -> None:
        def work(_: Listener, cancel: CancelToken) -> _Findings:
            estimator = self.estimator()
            if recalibrate:
                estimator.forget()
            return estimator.account.gpus(default_engine(), cancel), *estimator.starters(cancel)

        if not self.assessing:
            self.assessing = True
            self._worker.start(work, self._found, on_failure=self._failed)

    def shelves(self) -> dict[str, list[catalogue.CatalogueEntry]]:
        levels = {name: estimate.level for name, estimate in self.estimates.items()}
        return catalogue.shelves(levels, self.recommended)

    def next_choices(self, after: catalogue.CatalogueEntry) -> list[catalogue.CatalogueEntry]:
        """The smaller starter models that fit, best first."""
        return [
            entry
            for entry in reversed(catalogue.entries())
            if entry.gb < after.gb
            if entry.name not in self.estimates or self.estimates[entry.name].plan.fit == "fits"
        ]

    @property
    def summary(self) -> str:
        from backends.hardware import system

        gpus = [gpu.name if gpu.shared else f"GPU {size_text(gpu.total)}" for gpu in self.gpus]
        root = self._registry.library.root
        free = shutil.disk_usage(next((f for f in (root, *root.parents) if f.exists()), ".")).free
        memory = f"{size_text(system.memory().available)} of memory free"
        return " · ".join([*gpus, memory, f"{size_text(free)} free on disk"])

    def _found(self, findings: _Findings) -> None:
        self.gpus, self.recommended, self.estimates = findings
        self.assessing, self.failure = False, None
        self.changed.emit()

    def _failed(self, failure: Failure) -> None:
        self.assessing, self.failure = False, failure
        self.changed.emit()
