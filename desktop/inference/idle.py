"""The one idle priority: background work runs only while nobody waits for a model."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError

T = TypeVar("T")


class IdleGate:
    """Any thread may call it."""

    def __init__(self) -> None:
        self.is_busy = False
        self._lock = threading.Lock()
        self._admitted: dict[CancelToken, threading.Event] = {}

    def set_busy(self, is_busy: bool) -> None:
        with self._lock:
            self.is_busy = is_busy
            for token, admitted in self._admitted.items():
                if not is_busy:
                    admitted.set()
                elif admitted.is_set():
                    token.cancel()

    @contextlib.contextmanager
    def _enter(self, cancel: CancelToken) -> Iterator[CancelToken]:
        """Waits for idle time. The token is cancelled when that ends, or with `cancel`."""
        token, admitted = CancelToken(), threading.Event()
        with cancel.on_cancel(token.cancel), token.on_cancel(admitted.set):
            with self._lock:
                self._admitted[token] = admitted
                if not self.is_busy:
                    admitted.set()
            try:
                admitted.wait()
                yield token
            finally:
                with self._lock:
                    del self._admitted[token]

    def run(self, work: Callable[[CancelToken], T], cancel: CancelToken, retries: bool = True) -> T:
        """An interruption starts `work` again, or else cancels it."""
        while True:
            with self._enter(cancel) as token:
                try:
                    token.check()
                    return work(token)
                except (Cancelled, HomespunError):
                    if not token.cancelled:
                        raise
            if cancel.cancelled or not retries:
                raise Cancelled
