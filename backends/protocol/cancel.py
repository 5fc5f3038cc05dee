"""A flag that one thread raises to stop another's work."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from backends.protocol.failure import Cancelled

T = TypeVar("T")


class CancelToken:
    """Every method may be called from any thread."""

    def __init__(self) -> None:
        self._flag = threading.Event()
        self._lock = threading.Lock()
        self._hooks: list[Callable[[], None]] = []

    @property
    def cancelled(self) -> bool:
        return self._flag.is_set()

    def cancel(self) -> None:
        with self._lock:
            if not self._flag.is_set():
                self._flag.set()
                for hook in self._hooks:
                    hook()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        self._flag.wait(seconds)
        self.check()

    def wait_for(self, work: Callable[[], T]) -> T:
        """Run a call that cannot be interrupted on another thread, and abandon it if cancelled."""
        future: Future[T] = Future()
        woken = threading.Event()

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            woken.set()

        threading.Thread(target=run, daemon=True).start()
        with self.on_cancel(woken.set):
            woken.wait()
        self.check()
        return future.result()

    @contextmanager
    def on_cancel(self, hook: Callable[[], None]) -> Iterator[None]:
        """Call `hook`, which must not block, if cancelled before or during the block."""
        with self._lock:
            self._hooks.append(hook)
            if self.cancelled:
                hook()
        try:
            yield
        finally:
            with self._lock:
                self._hooks.remove(hook)
