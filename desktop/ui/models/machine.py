"""What this computer can run, found once in the background."""

from PySide6.QtCore import QObject, Signal

from backends import hardware
from backends.events import Device
from backends.units import size_text
from desktop.doctor import examine
from desktop.models import catalogue
from desktop.models.model import default_engine
from desktop.worker import Worker


class Machine(QObject):
    """Until the engine has answered, this knows of no GPU."""

    changed = Signal()

    def __init__(self, parent: QObject, worker: Worker) -> None:
        super().__init__(parent)
        self._worker = worker
        self._asked = False
        self.memory = hardware.memory().total
        self.gpus: list[Device] = []

    def look_for_gpus(self) -> None:
        if not self._asked:
            self._asked = True
            self._worker.start(lambda *_: examine(default_engine()).devices, self._found)

    @property
    def recommended(self) -> catalogue.Entry:
        return catalogue.recommend(self.memory, hardware.thread_count(), self.gpus)

    @property
    def summary(self) -> str:
        gpus = [
            gpu.name if gpu.shared else f"{gpu.name}, {size_text(gpu.total)}" for gpu in self.gpus
        ]
        return " · ".join([*(gpus or ["No GPU in use"]), f"{self.memory / 2**30:.0f} GB of memory"])

    def _found(self, gpus: list[Device]) -> None:
        if gpus:
            self.gpus = gpus
            self.changed.emit()
