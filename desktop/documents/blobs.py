"""Attached files and what was read from them, each kept once, under its SHA-256."""

import contextlib
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec

from backends.failure import HomespunError
from backends.messages import AttachmentPart
from desktop import paths
from desktop.documents.records import Contents, File, Section

T = TypeVar("T")
DIGEST = re.compile("[0-9a-f]{64}")
_GRACE_S = 86_400  # a file that is being attached belongs to no message yet


class Blobs:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or paths.home() / "attachments"
        self._contents = lru_cache(32)(lambda digest: self._decoded(digest, Contents))

    def _path(self, digest: str) -> Path:
        name = digest if DIGEST.fullmatch(digest) else "none"  # an import may hold any text
        return self.root / name[:2] / name

    def has(self, digest: str) -> bool:
        return self._path(digest).is_file()

    def put(self, data: bytes, durable: bool = True) -> str:
        path = self._path(digest := hashlib.sha256(data).hexdigest())
        with contextlib.suppress(HomespunError):
            self.get(digest)
            path.touch()
            return digest
        for folder in (self.root.parent, self.root, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(handle)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        return digest

    def get(self, digest: str) -> bytes:
        with contextlib.suppress(OSError):
            if hashlib.sha256(data := self._path(digest).read_bytes()).hexdigest() == digest:
                return data
        raise _lost()

    def _decoded(self, digest: str, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self.get(digest), type=kind)
        except (msgspec.DecodeError, RecursionError):
            raise _lost() from None

    def contents(self, part: AttachmentPart) -> Contents:
        return self._contents(part.contents)

    def sections(self, file: File) -> list[Section]:
        return self._decoded(file.sections, list[Section])

    def needed_by(self, digests: Iterable[str]) -> set[str]:
        """These, and whatever they name in turn."""
        needed = set(digests)
        for digest in list(needed):
            with contextlib.suppress(HomespunError, OSError), self._path(digest).open("rb") as file:
                if file.read(2) == b'{"':  # or every large original would be read
                    contents = self._decoded(digest, Contents)
                    needed.update(each.sections for each in contents.files)
                    needed.update(each.digest for each in contents.pictures)
        return needed

    def pack(self, parts: Iterable[AttachmentPart]) -> dict[str, bytes]:
        packed = {}
        for digest in sorted(self.needed_by(d for p in parts for d in (p.contents, p.original))):
            with contextlib.suppress(HomespunError):
                packed[digest] = self.get(digest)
        return packed

    def remove_all_but(self, digests: Iterable[str]) -> None:
        needed = self.needed_by(digests)
        for path in self.root.glob("*/*"):
            with contextlib.suppress(OSError):
                if path.name not in needed and time.time() - path.stat().st_mtime > _GRACE_S:
                    path.unlink()


def _lost() -> HomespunError:
    return HomespunError("input", "Its stored copy is missing or damaged.", "Attach it again.")
