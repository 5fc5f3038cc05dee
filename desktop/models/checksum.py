"""Checks a file against the hash that the hub lists for it."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from desktop.models.variants import ModelFile

_BLOCK = 4 << 20


class Checksum:
    """sha256 for large files; git's blob id, which covers the size too, for small ones."""

    def __init__(self, file: ModelFile) -> None:
        self.expected = file.sha256 or file.git_sha1
        self._hash = hashlib.sha256() if file.sha256 else hashlib.sha1(b"blob %d\0" % file.size)

    def add(self, data: bytes) -> None:
        self._hash.update(data)

    def add_file(self, path: Path, on_progress: Callable[[int], None]) -> None:
        with path.open("rb") as file:
            while block := file.read(_BLOCK):
                self.add(block)
                on_progress(file.tell())

    @property
    def matches(self) -> bool:
        return self.expected in (None, self._hash.hexdigest())
