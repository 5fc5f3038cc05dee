"""A small model beside a chat's: it is loaded whole, on the GPU if that works."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from backends.client import EngineProcess
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Request
from backends.protocol.results import AuxiliaryInfo
from desktop.inference.room import Room, RoomTest
from desktop.inference.runner import ModelRunner

if TYPE_CHECKING:
    from desktop.inference.account import MemoryAccount


class AuxiliaryRunner(ModelRunner):
    is_auxiliary = True
    keep_alive_s = 300

    @abstractmethod
    def _planned_bytes(self) -> int: ...

    @abstractmethod
    def _load_request(self, on_gpu: bool) -> Request[AuxiliaryInfo]: ...

    def room_test(self, account: "MemoryAccount", cancel: CancelToken) -> RoomTest:
        needed = self._planned_bytes()
        return lambda beside: Room.FULL if account.free_bytes(beside) >= needed else Room.NONE

    def _start(self, free_bytes: int | None, listener: Listener, cancel: CancelToken) -> None:
        try:
            self._start_process(True, cancel)
        except HomespunError:
            self._start_process(False, cancel)
        self.system_bytes = self._planned_bytes()

    def _start_process(self, on_gpu: bool, cancel: CancelToken) -> None:
        self.process = EngineProcess()
        try:
            info = self.process.run(self._load_request(on_gpu), lambda _: None, cancel)
            self.uses_cpu = not info.on_gpu
        except BaseException:
            self.process.close()
            raise
