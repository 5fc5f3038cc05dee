"""Checks a file against the hash that the hub lists for it."""

import hashlib
from pathlib import Path

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from desktop.models.variants import ModelFile

_BLOCK = 16 << 20


class Checksum:
    """sha256 for large files; git's blob id, which covers the size too, for small ones."""

    def __init__(self, file: ModelFile) -> None:
        self._expected = file.sha256 or file.git_sha1
        self._hash = hashlib.sha256() if file.sha256 else hashlib.sha1(b"blob %d\0" % file.size)

    def add(self, data: bytes) -> None:
        self._hash.update(data)

    @property
    def matches(self) -> bool:
        return self._expected in (None, self._hash.hexdigest())


def is_intact(path: Path, file: ModelFile, listener: Listener, cancel: CancelToken) -> bool:
    if not path.is_file() or path.stat().st_size != file.size:
        return False
    checksum = Checksum(file)
    with path.open("rb") as data:
        while block := data.read(_BLOCK):
            cancel.check()
            checksum.add(block)
            if data.tell() < file.size:
                listener(Progress("verify", data.tell(), file.size))
    return checksum.matches
