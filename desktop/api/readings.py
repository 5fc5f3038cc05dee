"""Inline files and images, read in the readers' helper process and kept only in memory."""

import base64
import contextlib
import hashlib
import re
import threading
from collections.abc import Callable, Iterator
from urllib.parse import unquote_to_bytes

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure, HomespunError
from desktop.documents.reader import FileReader
from desktop.store.attachments import Reading

Read = Callable[[str, bytes], Reading]  # by name and contents
_MAX_CACHED_BYTES = 64_000_000
_MAX_READERS = 4  # processes
_POLL_S = 0.1


def left_out(reason: str) -> str:
    """What the model reads instead, so that it does not make up what it was not given."""
    return f"[Not included. {reason}]"


def base64_bytes(text: str) -> bytes:
    try:
        return base64.b64decode(text + "==", b"-_" if "-" in text or "_" in text else None)
    except ValueError:
        return b""


def inline_data(url: str) -> bytes | None:
    """The contents of a `data:` URL."""
    if not (found := re.match(r"data:[^,]{0,200}?(;base64)?,", url)):
        return None
    rest = url[found.end() :]
    return base64_bytes(rest) if found[1] else unquote_to_bytes(rest)


class ReadingCache:
    """An LRU cache, since a client resends every file with each turn. Any thread may use it."""

    def __init__(self) -> None:
        self._lock, self._readers = threading.Lock(), threading.Semaphore(_MAX_READERS)
        self._entries: dict[tuple[str, bytes], tuple[Reading | Failure, int]] = {}
        self._bytes = 0

    @contextlib.contextmanager
    def reading(self, cancel: CancelToken) -> Iterator[Read]:
        """A process starts at the first file that is not cached, and ends with the block."""
        reader: FileReader | None = None

        def read(name: str, data: bytes) -> Reading:
            nonlocal reader
            key = name, hashlib.sha256(data).digest()
            with self._lock:
                entry = self._entries.get(key)
            if not entry:
                while not reader:
                    cancel.check()
                    if self._readers.acquire(timeout=_POLL_S):
                        stack.callback(self._readers.release)
                        reader = stack.enter_context(FileReader())
                entry = _read(reader, name, data, cancel)
            self._keep(key, entry)
            if isinstance(entry[0], Failure):
                raise HomespunError.of(entry[0])
            return entry[0]

        with contextlib.ExitStack() as stack:
            yield read

    def _keep(self, key: tuple[str, bytes], entry: tuple[Reading | Failure, int]) -> None:
        with self._lock:
            self._bytes += entry[1] - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = entry
            while self._bytes > _MAX_CACHED_BYTES:
                self._bytes -= self._entries.pop(next(iter(self._entries)))[1]


def _read(
    reader: FileReader, name: str, data: bytes, cancel: CancelToken
) -> tuple[Reading | Failure, int]:
    """A refusal is kept too, or a file that hangs its reader would do so at every turn."""
    found: Reading | Failure
    try:
        found = reader.read(name, data, cancel)
    except HomespunError as error:
        if error.failure.kind != "input":
            raise
        found = error.failure
    return found, len(msgspec.msgpack.encode(found)) + 1000
