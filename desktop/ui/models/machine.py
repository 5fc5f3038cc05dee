"""What this computer has, and how each starter model would run on it."""

import shutil
from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from backends.cancel import CancelToken
from backends.events import Device, Listener
from backends.failure import Failure
from backends.units import size_text
from desktop.models import catalogue
from desktop.models.model import default_engine
from desktop.models.shelf import Shelf
from desktop.worker import Worker

if TYPE_CHECKING:
    from desktop.models.advisor import Advisor, Estimate

_Findings = tuple[list[Device], catalogue.Entry, dict[str, "Estimate"]]


class Machine(QObject):
    """Empty until `assess` has finished, which takes a few seconds the first time."""

    changed = Signal()

    def __init__(self, parent: QObject, shelf: Shelf, worker: Worker) -> None:
        super().__init__(parent)
        self._shelf, self._worker = shelf, worker
        self.assessing = False
        self.gpus: list[Device] = []
        self.recommended: catalogue.Entry | None = None
        self.estimates: dict[str, Estimate] = {}
        self.failure: Failure | None = None

    @cached_property
    def advisor(self) -> "Advisor":
        from desktop.models.advisor import Advisor

        return Advisor(self._shelf)

    def assess(self, recalibrate: bool = False) -> None:
        def work(_: Listener, cancel: CancelToken) -> _Findings:
            if recalibrate:
                self.advisor.forget()
            return self.advisor.gpus(default_engine(), cancel), *self.advisor.starters(cancel)

        if not self.assessing:
            self.assessing = True
            self._worker.start(work, self._found, on_failure=self._failed)

    def next_choices(self, after: catalogue.Entry) -> list[catalogue.Entry]:
        """The smaller starter models that fit, best first."""
        return [
            entry
            for entry in reversed(catalogue.entries())
            if entry.gb < after.gb
            if entry.name not in self.estimates or self.estimates[entry.name].plan.fit == "fits"
        ]

    @property
    def summary(self) -> str:
        from backends import hardware

        gpus = [gpu.name if gpu.shared else f"GPU {size_text(gpu.total)}" for gpu in self.gpus]
        root = self._shelf.library.root
        free = shutil.disk_usage(next((f for f in (root, *root.parents) if f.exists()), ".")).free
        memory = f"{size_text(hardware.memory().available)} of memory free"
        return " · ".join([*gpus, memory, f"{size_text(free)} free on disk"])

    def _found(self, findings: _Findings) -> None:
        self.gpus, self.recommended, self.estimates = findings
        self.assessing, self.failure = False, None
        self.changed.emit()

    def _failed(self, failure: Failure) -> None:
        self.assessing, self.failure = False, failure
        self.changed.emit()
