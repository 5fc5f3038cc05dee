"""Divides the CPU among the engines that are at work at the same time.

An engine's threads spin while they wait for each other, so with more threads than cores, two
engines together can be a hundred times slower than one.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator

from backends.client import EngineProcess
from backends.protocol.requests import ShareCores


class CoreShare:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests = Counter[EngineProcess]()

    @contextlib.contextmanager
    def used_by(self, process: EngineProcess) -> Iterator[None]:
        self._count(process, 1)
        try:
            yield
        finally:
            self._count(process, -1)

    def _count(self, process: EngineProcess, change: int) -> None:
        with self._lock:
            before = set(self._requests)
            self._requests += Counter({process: change})
            after = set(self._requests)
            if before != after and len(before | after) > 1:
                for each in before | after:
                    each.send(ShareCores(len(after) if each in after else 1))
