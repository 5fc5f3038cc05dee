"""One model in one engine process. Each kind of model has a subclass, and the pool owns all."""

import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from backends.client import EngineProcess
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from backends.protocol.options import LoadOptions
from desktop.inference.cores import CoreShare
from desktop.inference.room import RoomTest
from desktop.models.model import Model

if TYPE_CHECKING:
    from desktop.inference.account import MemoryAccount


class ModelRunner(ABC):
    # A small model that serves a chat's turn, which already holds a lease. It never waits for
    # another model, because that could be waiting for the very lease.
    is_auxiliary: ClassVar[bool] = False
    keep_alive_s: ClassVar[float | None] = None  # None follows the person's setting
    process: EngineProcess  # once it has loaded

    def __init__(self, model: Model, options: LoadOptions, cores: CoreShare) -> None:
        self.model, self.options, self._cores = model, options, cores
        self.load_s = 0.0
        self.is_retired = False  # unloaded on purpose, or about to be: it gets no new lease
        self.system_bytes, self.gpu_bytes = model.size, 0  # as planned, once it has loaded

    @abstractmethod
    def room_test(self, account: "MemoryAccount", cancel: CancelToken) -> RoomTest:
        """May block. What it returns must be quick."""

    @abstractmethod
    def _start(self, free_bytes: int | None, listener: Listener, cancel: CancelToken) -> None:
        """Sets `process`, and leaves none behind if it raises."""

    def load(self, free_bytes: int | None, listener: Listener, cancel: CancelToken) -> None:
        """`free_bytes` is what the other loaded models leave, if there are any."""
        began = time.perf_counter()
        self._start(free_bytes, listener, cancel)
        self.load_s = time.perf_counter() - began

    @property
    def alive(self) -> bool:
        return self.process.alive

    @property
    def pid(self) -> int | None:
        return self.process.pid if hasattr(self, "process") and self.alive else None

    @property
    def is_deleted(self) -> bool:
        """A disk that fails to answer is not taken for a deleted file."""
        try:
            Path(self.model.path).stat()
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def close(self, reason: Failure) -> None:
        """Returns once its memory is free. Requests that still run fail with `reason`."""
        self.process.close(reason)
