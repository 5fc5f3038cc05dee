"""An event loop with no Qt, for the classes that the window adapts."""

import queue
import time

from desktop.common.jobs import JobRunner


class Loop(JobRunner):
    def __init__(self):
        self._calls = queue.SimpleQueue()
        super().__init__(self._calls.put)
        self.failures = []
        self.failed.connect(self.failures.append)

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline and not self.failures, self.failures
            try:
                call = self._calls.get(timeout=0.01)
            except queue.Empty:
                continue
            call()
        return value
