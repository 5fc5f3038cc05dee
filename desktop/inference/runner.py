"""One model in one engine process. Each kind of model has a subclass, and the pool owns all."""

import contextlib
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

from backends.client import EngineProcess
from backends.common.files import paths_in
from backends.formats.gguf_header import shard_names
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Request
from desktop.inference.cores import CoreShare
from desktop.inference.room import RoomTest
from desktop.models.model import Model

if TYPE_CHECKING:
    from desktop.inference.account import MemoryAccount

R = TypeVar("R")
OVERWRITTEN = Failure(
    "engine", "The model's file changed while it was loaded.", "Try again.", code="unloaded"
)
# A file that was deleted or renamed over stays whole for the engine that has it open.
FileChange = Literal["gone", "overwritten"]
_Stamps = dict[str, tuple[int, int, int]]  # each file's inode, size and time


def _stamps(model: Model) -> _Stamps:
    path = Path(model.path)
    files = (
        paths_in(path, "*.safetensors")
        if path.is_dir()
        else map(path.with_name, shard_names(path.name))
    )
    found = {file.name: file.stat() for file in files}
    return {name: (each.st_ino, each.st_size, each.st_mtime_ns) for name, each in found.items()}


class ModelRunner(ABC):
    # A small model that serves a chat's turn, which already holds a lease. It never waits for
    # another model, because that could be waiting for the very lease.
    is_auxiliary: ClassVar[bool] = False
    keep_alive_s: ClassVar[float | None] = None  # None follows the person's setting
    process: EngineProcess  # once it has loaded
    uses_cpu: bool  # likewise

    def __init__(self, model: Model, options: LoadOptions, cores: CoreShare) -> None:
        self.model, self.options, self._cores = model, options, cores
        self.load_s = 0.0
        self.least_context = 0  # that a program asked for, in place of the options' own
        self._stamps: _Stamps = {}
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
        with contextlib.suppress(OSError):  # the engine says what is wrong with it
            self._stamps = _stamps(self.model)
        self._start(free_bytes, listener, cancel)
        self.load_s = time.perf_counter() - began

    def compute(self, request: Request[R], listener: Listener, cancel: CancelToken) -> R:
        """For a request that runs the model, and so needs its share of the cores."""
        with self._cores.used_by(self.process) if self.uses_cpu else contextlib.nullcontext():
            return self.process.run(request, listener, cancel)

    @property
    def alive(self) -> bool:
        return self.process.alive

    @property
    def death(self) -> Failure | None:
        """Set if its engine crashed or froze."""
        return self.process.fault

    @property
    def is_stalled(self) -> bool:
        return self.process.is_stalled

    @property
    def pid(self) -> int | None:
        return self.process.pid if hasattr(self, "process") and self.alive else None

    def file_change(self) -> FileChange | None:
        """Since the load. A disk that fails to answer is not taken for a change."""
        try:
            now = _stamps(self.model)
        except OSError as error:
            return "gone" if isinstance(error, FileNotFoundError) else None
        changed = [name for name, stamp in self._stamps.items() if now.get(name) != stamp]
        if any(name in now and now[name][0] == self._stamps[name][0] for name in changed):
            return "overwritten"
        return "gone" if changed else None

    def close(self, reason: Failure) -> None:
        """Returns once its memory is free. Requests that still run fail with `reason`."""
        self.process.close(reason)
