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
        self._idle = (self._idle + 1) * (owes_an_answer and not self._has_worked())
        self._stopped = (self._stopped + 1) * self.is_stopped
        return self._stopped > STOPPED_CHECKS or self._idle > IDLE_CHECKS * patience

    def _has_worked(self) -> bool:
        """With its children, since a virtual environment's Python on Windows starts another."""
        before = self._cpu_s
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self._pid)
            family = (process, *process.children(recursive=True))
            self._cpu_s = sum(sum(each.cpu_times()[:2]) for each in family)
        return abs(self._cpu_s - before) >= _LEAST_CPU_S
