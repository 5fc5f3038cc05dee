"""Calls a function in a child process, so that its crash or hang costs only that call."""

import contextlib
import functools
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any, Generic, TypeVar

import msgspec

from backends.protocol import wire
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure, HomespunError, failure_from
from backends.spawn import spawn

T = TypeVar("T")
_CALL, _QUESTION = 1, 2  # the ids of a call and its reply, and of what the child asks meanwhile


class _Message(msgspec.Struct, Generic[T]):
    value: T | None = None
    failure: Failure | None = None


class HelperLost(Exception):
    """The process crashed, or was killed for taking too long."""

    def __init__(self, timed_out: bool) -> None:
        self.timed_out = timed_out


class Helper:
    """Runs a module that calls `serve`. It starts on the first call, and again after a crash.

    For one thread at a time.
    """

    def __init__(self, module: str) -> None:
        self._module = module
        self._child: subprocess.Popen[bytes] | None = None

    def call(
        self,
        arguments: tuple[Any, ...],
        result_type: Any,
        timeout_s: float,
        cancel: CancelToken,
        answer: Callable[..., object] = lambda *_: None,
    ) -> Any:
        """`answer` is given whatever the child passes to `ask`."""
        if not self._child or self._child.poll() is not None:
            self.close()
            self._child = spawn(self._module, stderr=subprocess.DEVNULL)
        child, reply = self._child, None
        assert child.stdin and child.stdout
        timer = threading.Timer(timeout_s, child.kill)
        timer.daemon = True
        timer.start()
        try:
            with cancel.on_cancel(child.kill), contextlib.suppress(OSError):
                _send(child.stdin, _CALL, arguments)
                for frame_id, frame in wire.frames(child.stdout):
                    if frame_id == _CALL:
                        reply = frame
                        break
                    _send(child.stdin, _QUESTION, answer(*_unpack(frame, list[Any])))
            if not reply:
                cancel.check()
                raise HelperLost(timed_out=timer.finished.is_set())
        finally:
            timer.cancel()
            if not reply:
                self.close()
        return _unpack(reply, result_type)

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            with contextlib.suppress(OSError), child:
                child.kill()


def serve(function: Callable[..., object], arguments_type: Any) -> None:
    """The child's side: answer each call until the app closes the pipe."""
    requests, replies = _pipes()
    for request_id, frame in wire.frames(requests):
        try:
            reply = wire.encode(request_id, _Message(function(*_unpack(frame, arguments_type))))
        except Exception as error:
            reply = wire.encode(request_id, _Message(failure=failure_from(error)))
        replies.write(reply)
        replies.flush()


def ask(*question: object) -> Any:
    """During a call, gets something from the app that is too large to send unasked."""
    requests, replies = _pipes()
    _send(replies, _QUESTION, question)
    return _unpack(next(wire.frames(requests))[1], Any)


def take_stdio() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes to private descriptors.

    Native code prints to stdout, and on Windows loading a DLL deadlocks while another thread
    reads the real stdin.
    """
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    replies.write(b"\n")  # or a start-up hook's unfinished line would swallow the first frame
    return requests, replies


_pipes = functools.cache(take_stdio)


def _send(pipe: IO[bytes], frame_id: int, value: object) -> None:
    pipe.write(wire.encode(frame_id, _Message(value)))
    pipe.flush()


def _unpack(frame: bytes, value_type: Any) -> Any:
    _, message = msgspec.json.decode(frame, type=tuple[int, _Message[value_type]])
    if message.failure:
        raise HomespunError.of(message.failure)
    return message.value
