"""Logging for faults that can repeat without end, and would push all else out of the log."""

import logging
import sys
import threading
import time

INTERVAL_S = 300


class ThrottledLog:
    """Writes each message once in an interval, and counts the repeats. Safe on any thread.

    Every distinct message is remembered, so one must hold nothing that a stranger can choose.
    """

    def __init__(self, name: str) -> None:
        self._logger, self._lock = logging.getLogger(name), threading.Lock()
        self._written_at: dict[str, float] = {}
        self._repeats: dict[str, int] = {}

    def warning(self, message: str, address: str = "") -> None:
        if line := self._admit(message, address):
            self._logger.warning(line)

    def exception(self, message: str, address: str = "") -> None:
        """With the traceback of the exception that is being handled."""
        if line := self._admit(f"{message} ({type(sys.exception()).__name__})", address):
            self._logger.exception(line)

    def _admit(self, message: str, address: str) -> str | None:
        now = time.monotonic()
        with self._lock:
            if message in self._written_at and now - self._written_at[message] < INTERVAL_S:
                self._repeats[message] = self._repeats.get(message, 0) + 1
                return None
            self._written_at[message] = now
            repeats = self._repeats.pop(message, 0)
        line = f"{address}: {message}" if address else message
        return f"{line} [{repeats} more since it was last logged]" if repeats else line
