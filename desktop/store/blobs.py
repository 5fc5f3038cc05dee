"""Attached files and what was read from them, each kept once, by its SHA-256."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from backends.common.files import paths_in, replacing
from backends.common.private_files import reading_private, writing_private
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.store import locks, sqlite
from desktop.store.attachments import Contents, File, Section

if TYPE_CHECKING:
    from desktop.store.keys import Key

T = TypeVar("T")
_DIGEST = re.compile("[0-9a-f]{64}")
_DRAFTS = (".", "tmp")  # how their names start: now, and in the first release
_GRACE_S = 86_400  # a file that is being attached belongs to no message yet


class Blobs:
    def __init__(
        self, root: Path, key: "Key | None" = None, claim: Callable[[str], None] | None = None
    ) -> None:
        """`claim` is told of each file that is new here, before it is written."""
        self.root, self.key, self._claim = root, key, claim
        self._contents = lru_cache(32)(lambda digest: self._decoded(digest, Contents))

    def path(self, digest: str) -> Path:
        name = digest if _DIGEST.fullmatch(digest) else "none"  # an import may hold any text
        name = self.key.name_for(name) if self.key else name
        return self.root / name[:2] / name

    def files(self) -> list[Path]:
        return [path for path in paths_in(self.root, "*/*") if _DIGEST.fullmatch(path.name)]

    def has(self, digest: str) -> bool:
        return self.path(digest).is_file()

    def is_whole(self, digest: str) -> bool:
        try:
            self.verify(digest)
        except HomespunError:
            return False
        return True

    def verify(self, digest: str) -> None:
        """Raises as `get` does, without holding the file in memory."""
        with (
            contextlib.suppress(OSError, ValueError),
            reading_private(self.path(digest), self._file_key) as file,
        ):
            if hashlib.file_digest(file, "sha256").hexdigest() == digest:
                return
        raise _lost()

    def put(self, data: bytes, durable: bool = True) -> str:
        path = self.path(digest := hashlib.sha256(data).hexdigest())
        with contextlib.suppress(HomespunError, FileNotFoundError):
            self.verify(digest)
            os.utime(path)  # `touch` would leave an empty file, if it has just been removed
            return digest
        if self._claim and not path.exists():
            self._claim(digest)
        for folder in (self.root.parent, self.root, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Two writers of the same bytes would share one draft.
        with (
            sqlite.explaining(self.root),
            locks.holding(self.root / ".lock"),
            replacing(path, durable) as draft,
            writing_private(draft, self._file_key) as write,
        ):
            write(data)
        return digest

    @property
    def _file_key(self) -> bytes:
        return self.key.files if self.key else b""

    def read(self, path: Path, size: int = -1) -> bytes:
        """Unchecked. Raises ValueError if it cannot be decrypted."""
        with reading_private(path, self._file_key) as file:
            return file.read(size)

    def get(self, digest: str) -> bytes:
        with contextlib.suppress(OSError, ValueError):
            if hashlib.sha256(data := self.read(self.path(digest))).hexdigest() == digest:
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
        return [part for part in dict.fromkeys(parts) if not self._has_all_of(part)]

    def _has_all_of(self, part: AttachmentPart) -> bool:
        try:
            digests = [part.contents, part.original, *self._inner(part)]
        except HomespunError:
            return False
        return all(map(self.is_whole, filter(None, digests)))

    def needed_by(self, digests: Iterable[str]) -> set[str]:
        """These, and whatever they name in turn."""
        needed = set(digests)
        for digest in list(needed):
            with contextlib.suppress(HomespunError, FileNotFoundError, ValueError):
                if self.read(self.path(digest), 2) == b'{"':  # or every original would be read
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

    def stale(self, digests: set[str], at_once: set[str]) -> list[str]:
        """Those that are among `at_once`, or too old to be on their way into a message."""
        return [each for each in digests if each in at_once or _is_old(self.path(each))]

    def remove(self, digests: Iterable[str]) -> None:
        """With any draft that a crash left."""
        # Those that name others go last, so that after a kill the rest can still be found.
        for digest in sorted(digests, key=lambda each: len(self.needed_by([each]))):
            self.path(digest).unlink(missing_ok=True)
        if drafts := [each for each in paths_in(self.root, "*/*") if each.name.startswith(_DRAFTS)]:
            with locks.holding(self.root / ".lock"):
                for path in drafts:
                    path.unlink(missing_ok=True)

    def keep_only(self, digests: Iterable[str]) -> None:
        for path in set(self.files()) - set(map(self.path, self.needed_by(digests))):
            path.unlink(missing_ok=True)


def _is_old(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) > _GRACE_S
    except FileNotFoundError:
        return False


def _lost() -> HomespunError:
    return HomespunError("input", "Its stored copy is missing or damaged.", "Attach it again.")
