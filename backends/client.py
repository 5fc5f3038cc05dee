"""The app's end of the pipe: starts an engine process, routes its events, reports its death."""

import contextlib
import itertools
import logging
import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import IO, TYPE_CHECKING, Self, cast

import msgspec

from backends.protocol import wire
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Failed, Finished, Listener, Notice
from backends.protocol.failure import Cancelled, Failure, HomespunError
from backends.protocol.requests import Cancel, Probe, R, Request, ServeShard
from backends.protocol.results import EngineReport
from backends.spawn import spawn

if TYPE_CHECKING:
    from backends.watchdog import Watchdog

CANCEL_GRACE_S = 10.0  # an engine that is silent this long after Stop is stuck, and is killed
WATCH_INTERVAL_S = 1.0
_LOG_LINES = 60
# Keeps a driver that crashed from being started at all.
_NO_GPUS = {"CUDA_VISIBLE_DEVICES": "-1", "GGML_VK_VISIBLE_DEVICES": "", "GGML_DISABLE_VULKAN": "1"}

_logger = logging.getLogger(__name__)
_CLOSED = Failure("engine", "The model was unloaded.", "Load it again and retry.", code="unloaded")
_FROZEN = Failure(
    "crash",
    "The engine froze, so it was ended.",
    "Try again, and it starts afresh.",
    code="frozen",
)
_LESS_MEMORY = "Close other programs, or use a smaller model or context."
_CAUSES = {
    "SIGKILL": ("it was killed, most often because memory ran out", _LESS_MEMORY),
    "SIGBUS": ("its model file changed or vanished", "Check the file and its disk, then retry."),
    "SIGILL": ("it was built for another processor", "Reinstall Homespun on this computer."),
}
_WINDOWS_CODES = {0xC0000005: "SIGSEGV", 0xC0000006: "SIGBUS", 0xC000001D: "SIGILL"}


class EngineProcess:
    """One child process. Any number of threads may call `run` at once."""

    def __init__(
        self, environment: Mapping[str, str] | None = None, on_end: Callable[[], None] | None = None
    ) -> None:
        self._on_end = on_end
        self._child = spawn("backends.worker.main", environment=environment)
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._inboxes: dict[int, queue.SimpleQueue[Event | Cancel]] = {}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._log: deque[str] = deque(maxlen=_LOG_LINES)
        self._closing: Failure | None = None
        self.death: Failure | None = None
        self.patience = 1  # times the usual, with an engine that does nothing while a request waits
        self._is_serving_shard = self._was_heard = False
        self._watchdog: Watchdog | None = None
        self._ended = threading.Event()
        self._log_reader = threading.Thread(target=self._read_log, daemon=True)
        self._log_reader.start()
        threading.Thread(target=self._read_events, daemon=True).start()
        threading.Thread(target=self._write_requests, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def alive(self) -> bool:
        return not self._closing and self._child.poll() is None

    @property
    def is_stalled(self) -> bool:
        """The system has stopped it. Unless it soon goes on, it is ended as frozen."""
        return bool(self._watchdog and self.alive and self._watchdog.is_stopped)

    @property
    def fault(self) -> Failure | None:
        """Why it ended, unless that was on purpose."""
        if self._closing:
            return self._closing if self._closing.kind in ("crash", "peer") else None
        status = self._child.poll()
        return None if status is None else self.death or _crash(status, "")

    def run(self, request: Request[R], listener: Listener, cancel: CancelToken) -> R:
        """Block until the request ends, calling `listener` on this thread meanwhile."""
        cancel.check()
        inbox: queue.SimpleQueue[Event | Cancel] = queue.SimpleQueue()
        with self._lock:
            if self.death:
                raise HomespunError.of(self.death)
            request_id = next(self._ids)
            self._outbox.put(wire.encode(request_id, request))
            self._inboxes[request_id] = inbox
            self._is_serving_shard |= isinstance(request, ServeShard)  # which rests between replies
        try:
            with cancel.on_cancel(lambda: inbox.put(Cancel())):
                return self._follow(request_id, request, inbox, listener)
        finally:
            with self._lock:
                if self._inboxes.pop(request_id, None):  # the caller left before the end
                    self._outbox.put(wire.encode(request_id, Cancel()))

    def send(self, request: Request[None]) -> None:
        """Without waiting. It takes effect before any later request."""
        with self._lock:
            self._outbox.put(wire.encode(next(self._ids), request))

    def _follow(
        self,
        request_id: int,
        request: Request[R],
        inbox: queue.SimpleQueue[Event | Cancel],
        listener: Listener,
    ) -> R:
        timeout_s = None
        while True:
            try:
                event = inbox.get(timeout=timeout_s)
            except queue.Empty:
                self.close()
                raise Cancelled from None
            match event:
                case Cancel() if request.on_cancel in ("stop", "finish_chunk"):
                    self._outbox.put(wire.encode(request_id, event))
                    timeout_s = CANCEL_GRACE_S if request.on_cancel == "stop" else None
                case Cancel():
                    if request.on_cancel == "kill":
                        self.close()
                    raise Cancelled
                case Finished(result):
                    return cast(R, result)
                case Failed(failure):
                    raise HomespunError.of(failure)
                case _:
                    listener(event)

    def close(self, reason: Failure = _CLOSED) -> None:
        """End the process, and return once its memory is free. Requests fail with `reason`."""
        if self.alive:  # one that had died is still reported as a crash
            self._closing = reason
        self._child.kill()
        self._child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write_requests(self) -> None:
        # Its own thread, so that a child that has stopped reading cannot block Stop.
        with contextlib.suppress(OSError), cast(IO[bytes], self._child.stdin) as pipe:
            while line := self._outbox.get():
                pipe.write(line)
                pipe.flush()

    def _watch(self) -> None:
        if self._ended.wait(WATCH_INTERVAL_S):  # so that a short-lived one imports nothing
            return
        from backends.watchdog import Watchdog

        self._watchdog = watchdog = Watchdog(self.pid)
        while not self._ended.wait(WATCH_INTERVAL_S):
            is_silent, self._was_heard = not self._was_heard, False
            owes = is_silent and bool(self._inboxes) and not self._is_serving_shard
            if watchdog.finds_frozen(owes, self.patience):
                _logger.warning(_FROZEN.message)
                self.close(_FROZEN)

    def _read_log(self) -> None:
        with cast(IO[bytes], self._child.stderr) as pipe:
            for line in pipe:
                self._log.append(line.decode(errors="replace").rstrip())

    def _read_events(self) -> None:
        with cast(IO[bytes], self._child.stdout) as pipe:
            for request_id, frame in wire.frames(pipe, on_stray=self._log.append):
                self._was_heard = True
                self._route(request_id, frame)
        status = self._child.wait()
        self._ended.set()
        try:
            if self._on_end:
                self._on_end()
        except Exception:  # the waiting requests must still be failed
            _logger.exception("Cleaning up after an engine process failed.")
        self._log_reader.join(timeout=1)
        with self._lock:
            self.death = self._closing or _crash(status, "\n".join(self._log))
            for inbox in self._inboxes.values():
                inbox.put(Failed(self.death))
            self._inboxes.clear()
        self._outbox.put(None)

    def _route(self, request_id: int, frame: bytes) -> None:
        try:
            _, event = wire.decode_event(frame)
        except Exception as error:
            event = Failed(wire.invalid_frame("event", error))
            self._outbox.put(wire.encode(request_id, Cancel()))  # the engine may still be on it
        if request_id == wire.LOG_ID and isinstance(event, Notice):
            _logger.warning("Engine: %s", event.text)
        with self._lock:
            if inbox := self._inboxes.get(request_id):
                inbox.put(event)
                if isinstance(event, Finished | Failed):
                    del self._inboxes[request_id]


def environment_for(may_use_gpus: bool) -> dict[str, str]:
    return {} if may_use_gpus else _NO_GPUS


def ask_engine(request: Request[R], cancel: CancelToken) -> R:
    """One request, in a process of its own."""
    with EngineProcess() as process:
        return process.run(request, lambda _: None, cancel)


def probe(request: Probe, cancel: CancelToken) -> EngineReport:
    """Ask what an engine supports. If a GPU driver crashes, ask again without GPUs."""
    try:
        return ask_engine(request, cancel)
    except HomespunError as error:
        if error.failure.kind != "crash":
            raise
        _logger.warning("Looking for GPUs failed. %s\n%s", error, error.failure.details)
    report = ask_engine(msgspec.structs.replace(request, with_gpus=False), cancel)
    return msgspec.structs.replace(report, gpu_problems={"gpu": "the graphics driver crashed"})


def _crash(status: int, log: str) -> Failure:
    name = _WINDOWS_CODES.get(status, f"exit status {status}")
    if status < 0:
        with contextlib.suppress(ValueError):
            name = signal.Signals(-status).name
    cause, remedy = _CAUSES.get(
        name, ("it crashed", "Try again. If it comes back, try another model or the CPU.")
    )
    if "out of memory" in log.lower() or "bad_alloc" in log:
        cause, remedy = "memory ran out", _LESS_MEMORY
    return Failure("crash", f"The engine stopped: {cause} ({name}).", remedy, log)
