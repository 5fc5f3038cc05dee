"""The one way for an event loop to do slow work.

`work` runs on a thread of its own. Every callback runs on the loop's thread, so the classes that
start jobs need no locks. A failure with no `on_failure` goes to `failed`, so none is ever lost.
"""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener
from backends.protocol.failure import Cancelled, Failure, failure_from
from desktop.common.hooks import Hook

T = TypeVar("T")
Call = Callable[[], object]
_SHUTDOWN_PATIENCE_S = 2


class JobRunner:
    def __init__(self, enqueue: Callable[[Call], object]) -> None:
        """`enqueue` hands a call from any thread to the loop."""
        self.failed = Hook[Failure]()
        self._enqueue = enqueue
        self._jobs: dict[threading.Thread, CancelToken] = {}
        self._closed = False

    @property
    def idle(self) -> bool:
        return not self._jobs

    def start(
        self,
        work: Callable[[Listener, CancelToken], T],
        on_done: Callable[[T], object],
        on_event: Callable[[Event], object] = lambda _: None,
        on_failure: Callable[[Failure], object] | None = None,
        on_cancelled: Callable[[], object] = lambda: None,
    ) -> CancelToken:
        """Exactly one of `on_done`, `on_failure` and `on_cancelled` is called."""
        cancel = CancelToken()

        def run() -> None:
            outcome: Callable[[], object]
            try:
                result = work(lambda event: self.post(partial(on_event, event)), cancel)
                outcome = partial(on_done, result)
            except Cancelled:
                outcome = on_cancelled
            except Exception as error:
                outcome = partial(on_failure or self.failed.emit, failure_from(error))
            self.post(partial(self._finish, thread, outcome))

        # A daemon, unlike a QThread, lets the app quit while a name lookup hangs.
        thread = threading.Thread(target=run, daemon=True)
        self._jobs[thread] = cancel
        thread.start()
        return cancel

    def post(self, call: Call) -> None:
        """Run `call` on the loop's thread. May be called from any thread."""
        if not self._closed:
            self._enqueue(lambda: self._closed or call())

    def post_after(self, seconds: float, call: Call) -> None:
        timer = threading.Timer(seconds, self.post, [call])
        timer.daemon = True
        timer.start()

    def shut_down(self) -> None:
        """Cancel everything, and give replies a moment to save their last words."""
        self._closed = True
        for cancel in self._jobs.values():
            cancel.cancel()
        deadline = time.monotonic() + _SHUTDOWN_PATIENCE_S
        for thread in self._jobs:
            thread.join(max(0, deadline - time.monotonic()))

    def _finish(self, thread: threading.Thread, outcome: Call) -> None:
        del self._jobs[thread]
        outcome()
