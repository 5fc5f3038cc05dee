"""Stops ggml's threads from spinning while other programs want their cores. Linux only.

At each of a pass's hundreds of barriers, libgomp spins for milliseconds on behalf of a thread that
has no core. It spins only briefly if it has more threads than there are cores, so a team of
sleeping threads is the switch. Left on, that would slow an idle computer by up to a third.
"""

import contextlib
import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

_LOOK_EVERY_S = 0.2  # of passes, as is the next
_CALM_S = 3
# Threads that are waiting for a core, on average: to switch it on, and to keep it on.
_CROWDED, _STILL_CROWDED = 0.5, 0.15


class SpinThrottle:
    def __init__(self) -> None:
        self._release: threading.Event | None = None
        self._busy_s = self._calm_s = 0.0
        self._delay_s = run_delay_s()

    @property
    def is_on(self) -> bool:
        return self._release is not None

    @contextlib.contextmanager
    def around_pass(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._busy_s += time.perf_counter() - began
        if self._busy_s >= _LOOK_EVERY_S:
            before, self._delay_s = self._delay_s, run_delay_s()
            self.note(self._busy_s, self._delay_s - before)
            self._busy_s = 0

    def note(self, seconds: float, delay_s: float) -> None:
        is_crowded = delay_s > seconds * (_STILL_CROWDED if self.is_on else _CROWDED)
        self._calm_s = 0 if is_crowded else self._calm_s + seconds
        if is_crowded and not self._release:
            self._release = threading.Event()
            threading.Thread(target=_keep_a_team, args=[self._release], daemon=True).start()
        elif self._release and self._calm_s >= _CALM_S:
            self._release.set()
            self._release = None


def run_delay_s() -> float:
    """How long this process's threads have waited for a core. 0 where the system does not say."""
    nanoseconds = 0
    for task in Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):  # it has just ended
            nanoseconds += int((task / "schedstat").read_bytes().split()[1])
    return nanoseconds / 1e9


def _keep_a_team(release: threading.Event) -> None:
    """A team lasts as long as the thread that started it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a build without libgomp
            libgomp = ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
            libgomp.GOMP_parallel(ctypes.CDLL(None).getpid, None, (os.cpu_count() or 1) + 1, 0)
            release.wait()


throttle = SpinThrottle()
