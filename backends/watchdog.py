"""Tells a frozen engine from a slow one, by what the system says of its process."""

import contextlib

import psutil

# Counted in checks, a second apart, rather than by the clock, which a computer's sleep moves.
STOPPED_CHECKS = 5  # a profiler stops a process for less
IDLE_CHECKS = 120  # a virus scan of a library, or a GPU's compiler, is over sooner
_LEAST_CPU_S = 0.02  # between two checks. A driver's threads tick over with less.


class Watchdog:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._stopped = self._idle = 0
        self._cpu_s = 0.0

    @property
    def is_stopped(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._pid).status() == psutil.STATUS_STOPPED
        return False

    def finds_frozen(self, owes_an_answer: bool, patience: int = 1) -> bool:
        """One check. `owes_an_answer` if a request waits, and no event came since the last."""
        before = self._cpu_s
        with contextlib.suppress(psutil.Error):
            self._cpu_s = sum(psutil.Process(self._pid).cpu_times()[:2])
        is_idle = owes_an_answer and self._cpu_s - before < _LEAST_CPU_S
        self._idle = (self._idle + 1) * is_idle
        self._stopped = (self._stopped + 1) * self.is_stopped
        return self._stopped > STOPPED_CHECKS or self._idle > IDLE_CHECKS * patience
