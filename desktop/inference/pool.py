"""Owns every loaded model: leases by priority, one load at a time, eviction and keep-alive.

All decisions are made in `_dispatch`, under one lock, and nothing there blocks. Planning, loading
and unloading are background tasks, which change a slot's state and dispatch again.
"""

import contextlib
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Progress
from backends.protocol.failure import Cancelled, Failure, HomespunError, failure_from
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from desktop.common import log
from desktop.common.hooks import Hook
from desktop.inference.cores import CoreShare
from desktop.inference.eviction import Resident, choose_staying
from desktop.inference.idle import IdleGate
from desktop.inference.lease import Lease, R
from desktop.inference.runner import OVERWRITTEN, ModelRunner
from desktop.inference.slot import Restart, Slot, State
from desktop.models.model import Model

if TYPE_CHECKING:
    from desktop.inference.account import MemoryAccount

SWEEP_INTERVAL_S = 2.0
_CLOSING_PATIENCE_S = 5
_MOST_RESTARTS = 20
_RECENT_S = 300  # a program that used a model so lately will probably be back
_UNLOADED = Failure("engine", "The model was unloaded.", "Try again.", code="unloaded")
_PREEMPTED = Failure(
    "engine",
    "The model was unloaded, because the window needed its memory for another.",
    "Try again.",
    code="unloaded",
)
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Occupant:
    """A model that holds memory, as it stood at one moment."""

    runner: ModelRunner
    state: State
    served: frozenset[Priority]  # everyone who has asked for it since it began to load
    is_working: bool  # for somebody who waits, so not in the background
    unloads_in_s: float | None  # if nothing uses it meanwhile
    clients: tuple[str, ...] = ()  # the programs that it has served, the latest first
    active_clients: tuple[str, ...] = ()  # those that it serves, or loads for, now


def _in_thread(task: Callable[[], None]) -> None:
    threading.Thread(target=task, daemon=True).start()


class ModelPool:
    """Any thread may call it. Only `acquire`, `drain` and `close` block."""

    def __init__(
        self,
        keep_alive_s: Callable[[], float],  # 0 is for ever
        in_background: Callable[[Callable[[], None]], object] = _in_thread,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.changed = Hook[[]]()  # what is loaded; emitted on any thread
        self.idle = IdleGate()
        self.restarts: deque[Restart] = deque(maxlen=_MOST_RESTARTS)
        self.restarted = Hook[Restart]()  # emitted on any thread
        self._keep_alive_s, self._in_background, self._clock = keep_alive_s, in_background, clock
        self._lock, self._cores = threading.RLock(), CoreShare()
        self._slots: list[Slot] = []
        self._leases: list[Lease[Any]] = []  # in the order of their arrival
        self._evicted_at: dict[str, float] = {}  # by path
        self._closed = threading.Event()

    @cached_property
    def account(self) -> "MemoryAccount":
        from desktop.inference.account import MemoryAccount

        return MemoryAccount(lambda: [slot.runner for slot in list(self._slots)])

    def loaded(self, kind: type[R]) -> list[R]:
        """The runners that a lease would get at once."""
        ready = [slot.runner for slot in list(self._slots) if slot.state == "ready"]
        return [r for r in ready if isinstance(r, kind) and r.alive and not r.is_retired]

    def occupants(self) -> list[Occupant]:
        """Every model that is loading, loaded or unloading, oldest first."""
        usual_s = self._keep_alive_s()

        def describe(slot: Slot) -> Occupant:
            leases = self._leases_of(slot)
            left_s = max(0, slot.last_used + slot.keep_alive_s(usual_s) - self._clock())
            active = dict.fromkeys(each.client for each in (*leases, *self._waiting_for(slot)))
            return Occupant(
                slot.runner,
                slot.state,
                frozenset({slot.priority, *slot.served}),
                any(each.generates and each.priority < Priority.IDLE for each in leases),
                None if math.isinf(left_s) else left_s,
                tuple(slot.clients),
                tuple(filter(None, active)),
            )

        with self._lock:
            return [describe(s) for s in self._slots if s.state not in ("queued", "planning")]

    def request(
        self,
        kind: type[R],
        model: Model,
        options: LoadOptions,
        priority: Priority,
        client: str = "",
        least_context: int = 0,
    ) -> Lease[R]:
        """Takes a place in the queue. An idle lease never loads a chat model: it is withdrawn."""
        self._drop_changed(model.path)
        lease = Lease(kind, model, options, priority, self._release)
        lease.client, lease.least_context = client, least_context
        with self._changing():
            self._leases.append(lease)
        return lease

    @contextlib.contextmanager
    def acquire(
        self,
        kind: type[R],
        model: Model,
        options: LoadOptions,
        priority: Priority,
        listener: Listener,
        cancel: CancelToken,
    ) -> Iterator[R]:
        cancel.check()
        with self.request(kind, model, options, priority) as lease:
            yield lease.wait(listener, cancel)

    def keep_alive(self, path: str, seconds: float) -> None:
        """How long a program wants a loaded model kept once it is idle. The latest wish holds."""
        with self._changing():
            for slot in self._slots:
                if slot.state == "ready" and slot.runner.model.path == path:
                    slot.asked_keep_alive_s = seconds

    def unload(self, path: str | None = None) -> None:
        """The model at `path`, or all. Replies that are running finish first."""
        self._retire(path)

    def drain(self, path: str | None, cancel: CancelToken) -> None:
        """`unload`, returning once the files are no longer open."""
        for slot in self._retire(path):
            cancel.wait_for(slot.gone.wait)

    def sweep(self) -> None:
        """Unloads what has been idle too long or whose file changed, and notices dead engines."""
        if not (ready := [slot for slot in list(self._slots) if slot.state == "ready"]):
            return
        self._drop_changed(None)
        usual_s = self._keep_alive_s()
        with self._changing():
            for slot in ready:
                has_expired = self._clock() - slot.last_used >= slot.keep_alive_s(usual_s)
                if has_expired and not self._leases_of(slot):
                    slot.runner.is_retired = True

    def sweep_until_closed(self) -> None:
        while not self._closed.wait(SWEEP_INTERVAL_S):
            try:
                self.sweep()
            except HomespunError as error:  # the setting could not be read
                log.failure(error.failure)

    def close(self) -> None:
        with self._changing():
            self._closed.set()
            slots = list(self._slots)
            for slot in slots:
                self._close(slot, _UNLOADED)
        deadline = time.monotonic() + _CLOSING_PATIENCE_S
        for slot in slots:
            slot.gone.wait(max(0, deadline - time.monotonic()))

    def _drop_changed(self, path: str | None) -> None:
        for slot in list(self._slots):
            is_asked = slot.state == "ready" and path in (None, slot.runner.model.path)
            if is_asked and (change := slot.runner.file_change()):
                with self._changing():
                    slot.runner.is_retired = True
                    if change == "overwritten":  # its weights are mapped, and are now another's
                        self._close(slot, OVERWRITTEN)

    def _retire(self, path: str | None) -> list[Slot]:
        with self._changing():
            started = [slot for slot in self._slots if slot.state not in ("queued", "planning")]
            chosen = [slot for slot in started if path in (None, slot.runner.model.path)]
            for slot in chosen:
                slot.runner.is_retired = True
        return chosen

    def _release(self, lease: Lease[Any]) -> None:
        with self._changing():
            if lease in self._leases:
                self._leases.remove(lease)
                if not lease.runner:
                    lease.settle()
                for slot in self._slots:
                    if slot.runner is lease.runner:
                        slot.last_used = self._clock()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            before = self._summary()
            yield
            self._dispatch()
            has_changed = self._summary() != before
        if has_changed:
            self.changed.emit()

    def _summary(self) -> list[tuple[Slot, bool]]:
        return [(slot, slot.runner.is_retired) for slot in self._slots if slot.state == "ready"]

    def _leases_of(self, slot: Slot) -> list[Lease[Any]]:
        return [lease for lease in self._leases if lease.runner is slot.runner]

    def _waiting_for(self, slot: Slot) -> list[Lease[Any]]:
        if slot.runner.is_retired or slot.state == "closing":
            return []
        return [each for each in self._leases if not each.runner and each.is_for(slot.runner)]

    def _dispatch(self) -> None:
        for each in list(self._slots):
            self._close_if_unwanted(each)
        urgent = [lease for lease in self._leases if lease.priority < Priority.IDLE]
        self.idle.set_busy(bool(urgent))
        draining: list[Slot] | None = None  # what the first load in the queue waits for
        waiting = [lease for lease in self._leases if not lease.runner]
        for lease in sorted(waiting, key=lambda each: each.priority):
            slot = next((each for each in self._slots if lease in self._waiting_for(each)), None)
            may_load = lease.priority < Priority.IDLE or lease.kind.is_auxiliary
            if slot and slot.state == "ready":
                if slot not in (draining or []):
                    lease.settle(slot.runner)
                    slot.note_served(lease.priority, lease.client)
            elif self._closed.is_set() or not may_load:
                self._leases.remove(lease)
                lease.settle()
            elif lease.kind.is_auxiliary:
                self._advance(slot or self._new_slot(lease), lease)
            elif draining is None:
                draining = self._advance(slot or self._new_slot(lease), lease)
        chats = [lease for lease in urgent if lease.runner and not lease.kind.is_auxiliary]
        running = [lease for lease in chats if lease.generates]
        for lease in running:
            lease.had_company |= len(running) > 1

    def _close_if_unwanted(self, slot: Slot) -> None:
        if slot.state == "ready":
            is_dismissed = not (slot.keep_alive_s(math.inf) or self._waiting_for(slot))
            is_spent = (slot.runner.is_retired or is_dismissed) and not self._leases_of(slot)
            if is_spent or not slot.runner.alive:
                self._close(slot, _UNLOADED)
        # A program's load goes on, because an editor drops its request at each key.
        elif not self._waiting_for(slot) and (
            slot.state != "loading" or slot.priority is Priority.WINDOW or slot.runner.is_retired
        ):
            self._close(slot, _UNLOADED)

    def _new_slot(self, lease: Lease[Any]) -> Slot:
        runner = lease.kind(lease.model, lease.options, self._cores)
        runner.least_context = lease.least_context
        self._slots.append(slot := Slot(runner, lease.priority))
        return slot

    def _advance(self, slot: Slot, lease: Lease[Any]) -> list[Slot]:
        """Takes the next step towards loading. Returns the busy slots that it must wait for."""
        new = slot.runner
        if slot.state != "queued":
            return []
        for other in self._slots:
            if other.state == "loading" and not (new.is_auxiliary or other.runner.is_auxiliary):
                if lease.priority < other.priority:
                    self._close(other, _PREEMPTED)  # its leases wait on, and load it again
                return []
        if any(each.state == "closing" for each in self._slots):
            return []  # its memory must be free, and its KV caches on disk
        others = {
            each: self._resident(each) for each in self._slots if each.state in ("loading", "ready")
        }
        if others and not slot.room:
            slot.state = "planning"
            self._in_background(partial(self._run_task, slot, partial(self._plan, slot), "queued"))
            return []
        staying = []
        if slot.room:
            since = self._clock() - _RECENT_S if lease.priority is Priority.API else math.inf
            has_returned = self._evicted_at.get(new.model.path, -math.inf) > since
            staying = choose_staying(new, slot.room, list(others.values()), since, has_returned)
        leaving = [each for each in others if each.runner not in staying]
        busy = [each for each in leaving if others[each].priority < Priority.IDLE]
        # The same model with other settings is never worth cutting a reply off for.
        if any(
            others[each].priority <= lease.priority or each.runner.model.path == new.model.path
            for each in busy
        ):
            if not slot.is_blocked:
                self._tell(slot, Progress("load", note="waiting for a reply to finish"))
            slot.is_blocked = True
            return busy
        for other in others:
            if other.runner.model.path == new.model.path:  # whoever used it, uses its successor
                slot.served, slot.clients = set(other.served), other.clients
        for other in leaving:
            _logger.info(f"Unloading {other.runner.model.name} for {new.model.name}.")
            if other.runner.model.path != new.model.path:
                self._evicted_at[other.runner.model.path] = self._clock()
            self._close(other, _PREEMPTED)
        if not leaving:
            for other in others:
                other.runner.is_retired |= other.runner.model.path == new.model.path
            slot.state, slot.priority = "loading", lease.priority
            self._tell(slot, Progress("load"))
            self._in_background(
                partial(self._run_task, slot, partial(self._load, slot, staying), "ready")
            )
        return []

    def _resident(self, slot: Slot) -> Resident:
        priorities = [lease.priority for lease in self._leases_of(slot)]
        if slot.state == "loading":  # nothing is gained by ending a load for an auxiliary model
            priorities = [Priority.API]
        return Resident(slot.runner, min(priorities, default=Priority.IDLE), slot.last_used)

    def _close(self, slot: Slot, reason: Failure) -> None:
        state, slot.state = slot.state, "closing"
        if state == "closing":
            return
        if state != "ready" or slot.runner.alive:  # one that died was not unloaded on purpose
            slot.runner.is_retired = True
        if state == "ready":
            if death := slot.runner.death:
                self.restarts.append(restart := Restart(time.time(), slot.runner.model, death))
                self._in_background(partial(self.restarted.emit, restart))
            self._in_background(partial(self._unload, slot, reason))
        elif state == "queued":
            self._remove(slot)
        else:
            slot.cancel.cancel()  # its task then removes it

    def _remove(self, slot: Slot, error: Exception | None = None) -> None:
        if error:
            for lease in self._waiting_for(slot):
                if lease.least_context < slot.runner.least_context:
                    continue  # with the smaller context that it needs, the model may load
                self._leases.remove(lease)
                lease.settle(failure=None if isinstance(error, Cancelled) else failure_from(error))
        self._slots.remove(slot)
        slot.gone.set()

    def _tell(self, slot: Slot, event: Event) -> None:
        with self._lock:
            for lease in self._waiting_for(slot):
                lease.tell(event)

    def _run_task(self, slot: Slot, task: Callable[[], None], then: State) -> None:
        error = None
        try:
            task()
        except Exception as raised:
            error = raised
        with self._changing():
            if not error and slot.state != "closing":
                slot.state, slot.last_used = then, self._clock()
            elif not error and then == "ready":
                self._in_background(partial(self._unload, slot, _UNLOADED))
            else:
                self._remove(slot, error)

    def _plan(self, slot: Slot) -> None:
        slot.room = slot.runner.room_test(self.account, slot.cancel)

    def _load(self, slot: Slot, beside: list[ModelRunner]) -> None:
        free_bytes = self.account.free_bytes(beside) if beside else None
        slot.runner.load(free_bytes, partial(self._tell, slot), slot.cancel)

    def _unload(self, slot: Slot, reason: Failure) -> None:
        try:
            slot.runner.close(reason)
        finally:
            with self._changing():
                self._remove(slot)
