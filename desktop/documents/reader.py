"""Reads files in a helper process, so that a parser's crash or hang costs only that file."""

import contextlib
import os
import struct
import subprocess
import sys
import threading
from typing import IO, Self, cast

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure, HomespunError, failure_from
from backends.spawn import spawn
from desktop.store.attachments import Reading

PATIENCE_S = 180  # for one file
_LARGEST_MEMORY = 4 << 30
_LENGTH = struct.Struct("<Q")
_Request = tuple[str, bytes, str, bool]
_Answer = tuple[Reading | None, Failure | None]


class FileReader:
    """For one thread at a time. The helper starts with the first file, and again after a crash."""

    def __init__(self) -> None:
        self._helper: subprocess.Popen[bytes] | None = None

    def read(
        self,
        name: str,
        data: bytes,
        cancel: CancelToken,
        encoding: str = "",
        with_images: bool = True,
    ) -> Reading:
        helper = self._helper = self._helper or spawn(
            __name__, environment={"OPENBLAS_NUM_THREADS": "1"}, stderr=subprocess.DEVNULL
        )
        timer = threading.Timer(PATIENCE_S, helper.kill)
        timer.daemon = True
        timer.start()
        try:
            with cancel.on_cancel(helper.kill):
                _send(cast(IO[bytes], helper.stdin), (name, data, encoding, with_images))
                answer = _receive(cast(IO[bytes], helper.stdout))
            reading, failure = msgspec.msgpack.decode(answer, type=_Answer)
        except (OSError, EOFError, msgspec.DecodeError):
            self.close()
            cancel.check()
            problem = (
                f"took over {PATIENCE_S} s" if timer.finished.is_set() else "crashed its reader"
            )
            remedy = "It may be damaged. Save it again, or attach a part of it."
            raise HomespunError("input", f"{name} {problem}.", remedy) from None
        finally:
            timer.cancel()
        if failure:
            raise HomespunError.of(failure)
        return cast(Reading, reading)

    def close(self) -> None:
        helper, self._helper = self._helper, None
        if helper:
            with contextlib.suppress(OSError), helper:
                helper.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _send(pipe: IO[bytes], value: object) -> None:
    data = msgspec.msgpack.encode(value)
    pipe.write(_LENGTH.pack(len(data)))
    pipe.write(data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    if len(head := pipe.read(_LENGTH.size)) < _LENGTH.size:
        raise EOFError
    return pipe.read(_LENGTH.unpack(head)[0])


def _serve() -> None:
    from desktop.documents import formats

    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (_LARGEST_MEMORY, _LARGEST_MEMORY))
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # native parsers print
    with contextlib.suppress(EOFError):
        while True:
            request = msgspec.msgpack.decode(_receive(sys.stdin.buffer), type=_Request)
            try:
                _send(answers, (formats.read(*request), None))
            except Exception as error:
                _send(answers, (None, failure_from(error)))


if __name__ == "__main__":
    _serve()
