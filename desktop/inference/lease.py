"""A caller's claim on a model: it waits in the pool's queue, then keeps the model loaded."""

import queue
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener
from backends.protocol.failure import Cancelled, Failure, HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from desktop.inference.runner import ModelRunner
from desktop.models.model import Model

R = TypeVar("R", bound=ModelRunner)


class Lease(Generic[R]):
    """It must be released, whether or not it was granted. Releasing twice does no harm."""

    def __init__(
        self,
        kind: type[R],
        model: Model,
        options: LoadOptions,
        priority: Priority,
        on_release: Callable[["Lease[Any]"], None],
    ) -> None:
        self.kind, self.model, self.options, self.priority = kind, model, options, priority
        self.runner: R | None = None
        self.failure: Failure | None = None
        self.client = ""  # the program that asks, if one does
        self.least_context = 0  # if it needs more than `options` give
        self.generates = True  # else it only has the model loaded
        self.had_company = False  # another request ran meanwhile, so its speed says little
        self._on_release = on_release
        self._inbox: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self.is_settled = False

    def wait(self, listener: Listener, cancel: CancelToken) -> R:
        """Block until the model is loaded, calling `listener` on this thread meanwhile."""
        with cancel.on_cancel(lambda: self._inbox.put(None)):
            while not (self.is_settled and self._inbox.empty()):
                event = self._inbox.get()
                cancel.check()
                if event:
                    listener(event)
        if self.failure:
            raise HomespunError.of(self.failure)
        if not self.runner:
            raise Cancelled
        return self.runner

    def release(self) -> None:
        self._on_release(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def is_for(self, runner: ModelRunner) -> bool:
        """A runner whose context was enlarged serves everyone, or they would reload it in turn."""
        wanted = self.kind, self.model.identity, self.options
        is_same = wanted == (type(runner), runner.model.identity, runner.options)
        return is_same and self.least_context <= runner.least_context

    def tell(self, event: Event) -> None:
        self._inbox.put(event)

    def settle(self, runner: R | None = None, failure: Failure | None = None) -> None:
        """For the pool. With neither, the lease is withdrawn."""
        self.runner, self.failure, self.is_settled = runner, failure, True
        self._inbox.put(None)
