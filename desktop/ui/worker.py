"""The job runner on Qt's event loop. A job's `work` must not touch a widget."""

from PySide6.QtCore import QObject, Qt, Signal, Slot

from desktop.common.jobs import Call, JobRunner


class _Relay(QObject):
    posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    @Slot(object)
    def _call(self, call: Call) -> None:
        call()


class Worker(JobRunner):
    def __init__(self, parent: QObject) -> None:
        self._relay = _Relay(parent)
        super().__init__(self._relay.posted.emit)
