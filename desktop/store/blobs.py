"""Attached files and what was read from them, each kept once, under its SHA-256."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec

from backends.common.files import paths_in, replacing
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.common import paths
from desktop.store.attachments import Contents, File, Section

T = TypeVar("T")
_DIGEST = re.compile("[0-9a-f]{64}")
_DRAFTS = (".", "tmp")  # how their names start: now, and in the first release
_GRACE_S = 86_400  # a file that is being attached belongs to no message yet


class Blobs:
    def __init__(
        self, root: Path | None = None, claim: Callable[[str], None] | None = None
    ) -> None:
        """`claim` is told of each file that is new here, before it is written."""
        self._claim = claim
        self.root = root or paths.home() / "attachments"
        self._contents = lru_cache(32)(lambda digest: self._decoded(digest, Contents))

    def _path(self, digest: str) -> Path:
        name = digest if _DIGEST.fullmatch(digest) else "none"  # an import may hold any text
        return self.root / name[:2] / name

    def has(self, digest: str) -> bool:
        return self._path(digest).is_file()

    def put(self, data: bytes, durable: bool = True) -> str:
        path = self._path(digest := hashlib.sha256(data).hexdigest())
        with contextlib.suppress(HomespunError, FileNotFoundError):
            self.get(digest)
            os.utime(path)  # `touch` would leave an empty file, if it has just been removed
            return digest
        if self._claim and not path.exists():
            self._claim(digest)
        for folder in (self.root.parent, self.root, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        import filelock  # slow to import

        # Two writers of the same bytes would share one draft.
        with filelock.FileLock(self.root / ".lock"), replacing(path) as draft:
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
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

    def _inner(self, part: AttachmentPart) -> list[str]:
        contents = self.contents(part)
        return [each.sections for each in contents.files] + [p.digest for p in contents.images]

    def require(self, part: AttachmentPart, most: int | None = None) -> None:
        """Raises if a file that the model needs has gone. It looks for at `most` inner ones."""
        if not all(map(self.has, [part.contents, *self._inner(part)[:most]])):
            raise _lost()

    def missing(self, parts: Iterable[AttachmentPart]) -> list[AttachmentPart]:
        """Those with any file gone or damaged. It reads them all."""
        return [part for part in dict.fromkeys(parts) if not self._is_whole(part)]

    def _is_whole(self, part: AttachmentPart) -> bool:
        try:
            for digest in filter(None, [part.contents, part.original, *self._inner(part)]):
                self.get(digest)
        except HomespunError:
            return False
        return True

    def needed_by(self, digests: Iterable[str]) -> set[str]:
        """These, and whatever they name in turn."""
        needed = set(digests)
        for digest in list(needed):
            with contextlib.suppress(HomespunError, OSError), self._path(digest).open("rb") as file:
                if file.read(2) == b'{"':  # or every large original would be read
                    contents = self._decoded(digest, Contents)
                    needed.update(each.sections for each in contents.files)
                    needed.update(each.digest for each in contents.images)
        return needed

    def pack(self, parts: Iterable[AttachmentPart]) -> dict[str, bytes]:
        packed = {}
        for digest in sorted(self.needed_by(d for p in parts for d in (p.contents, p.original))):
            with contextlib.suppress(HomespunError):
                packed[digest] = self.get(digest)
        return packed

    def remove(self, digests: set[str]) -> list[str]:
        """With any draft that a crash left. Recent files stay. Returns the names that went."""
        removed = []
        for path in paths_in(self.root, "*/*"):
            with contextlib.suppress(OSError):
                is_doomed = path.name in digests or path.name.startswith(_DRAFTS)
                if is_doomed and time.time() - path.stat().st_mtime > _GRACE_S:
                    path.unlink()
                    removed.append(path.name)
        return removed


def _lost() -> HomespunError:
    return HomespunError("input", "Its stored copy is missing or damaged.", "Attach it again.")
