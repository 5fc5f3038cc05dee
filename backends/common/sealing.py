"""Encrypted files, as streams: C2SP's chunked encryption, which authenticates each 16 KiB."""

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

_CONTEXT = b"homespun file 1"
_BLOCK = 1 << 17  # so that a file of gigabytes is never in memory twice


@contextlib.contextmanager
def sealing(file: BinaryIO, key: bytes) -> Iterator[Callable[[bytes | memoryview], None]]:
    """Yields the function that writes."""
    encryptor = Cobblestone256Encryptor(key, _CONTEXT)

    def write(data: bytes | memoryview) -> None:
        view = memoryview(data)
        for start in range(0, len(view), _BLOCK):
            file.write(encryptor.update(view[start : start + _BLOCK]))

    yield write
    file.write(encryptor.finalize())


def unsealing(file: BinaryIO, key: bytes) -> io.BufferedReader:
    """Reading raises ValueError if the file is damaged, cut short or under another key."""
    return io.BufferedReader(_Unsealing(file, key))


class _Unsealing(io.RawIOBase):
    def __init__(self, file: BinaryIO, key: bytes) -> None:
        self._file, self._decryptor = file, Cobblestone256Decryptor(key, _CONTEXT)
        self._ready, self._has_ended = memoryview(b""), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (self._ready or self._has_ended):
            self._has_ended = not (block := self._file.read(_BLOCK))
            try:
                plain = self._decryptor.update(block) if block else self._decryptor.finalize()
            except InvalidTag:
                raise ValueError("it cannot be decrypted") from None
            self._ready = memoryview(plain)
        count = min(len(buffer), len(self._ready))
        buffer[:count], self._ready = self._ready[:count], self._ready[count:]
        return count
