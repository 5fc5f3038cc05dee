"""A file that is arriving in pieces, with a record beside it of how much of each is held."""

import os
import re
import threading
from pathlib import Path

import msgspec

from backends.common.files import file_size, paths_in, replacing
from desktop.models.hub.checksum import Checksum
from desktop.models.variants import ModelFile

SMALLEST_PIECE = 8 << 20
# Each piece is a request. The hub limits their number, and refuses any over 50 GB.
_LARGEST_PIECE = 256 << 20
_PIECES = 16
_HASH_BLOCK = 1 << 20
_RECORD = ".json"


class _Record(msgspec.Struct):
    piece: int
    held: list[int]


def _read_record(partial: Path) -> _Record | None:
    try:
        return msgspec.json.decode(Path(f"{partial}{_RECORD}").read_bytes(), type=_Record)
    except (OSError, msgspec.DecodeError):
        return None


def bytes_held(folder: Path) -> int:
    """How much of an unfinished download is in its folder."""
    held = 0
    for path in paths_in(folder, "**/*"):
        if path.suffix == ".part":
            held += sum(record.held) if (record := _read_record(path)) else 0
        elif ".part" not in path.suffixes:
            held += file_size(path)
    return held


class PartialFile:
    """Any thread may call `note_written`. The rest is for the one that owns the download."""

    def __init__(self, folder: Path, file: ModelFile) -> None:
        self.file, self._target = file, folder / file.name
        # Named by content, so that bytes of another version are never resumed.
        content = re.sub(r"\W", "", file.sha256 or file.git_sha1 or str(file.size))[:12]
        self.path = folder / f"{file.name}.{content}.part"
        self._record_path = Path(f"{self.path}{_RECORD}")
        for other in folder.iterdir():
            is_partial = re.fullmatch(rf"{re.escape(file.name)}\.\w+\.part.*", other.name)
            if is_partial and other not in (self.path, self._record_path):
                other.unlink()
        self._record = self._resumed() or self._fresh()
        self._lock = threading.Lock()
        self._checksum, self.hashed = Checksum(file), 0

    def _fresh(self) -> _Record:
        piece = min(_LARGEST_PIECE, max(SMALLEST_PIECE, -(-self.file.size // _PIECES)))
        self.path.write_bytes(b"")
        return _Record(piece, [0] * -(-self.file.size // piece))

    def _resumed(self) -> _Record | None:
        record = _read_record(self.path)
        if not record or record.piece <= 0 or not self.path.exists():
            return None
        size = self.path.stat().st_size
        starts = range(0, self.file.size, record.piece)
        if len(starts) != len(record.held) or size > self.file.size:
            return None
        record.held = [
            max(0, min(held, record.piece, size - start))
            for start, held in zip(starts, record.held, strict=True)
        ]
        return record

    @property
    def held(self) -> int:
        return sum(self._record.held)

    def gaps(self) -> list[tuple[int, int]]:
        """The (start, end) of what is missing, at most a piece long each."""
        piece = self._record.piece
        spans = [
            (index * piece + held, min((index + 1) * piece, self.file.size))
            for index, held in enumerate(self._record.held)
        ]
        return [(start, end) for start, end in spans if start < end]

    def note_written(self, start: int, end: int) -> None:
        piece, held = self._record.piece, self._record.held
        with self._lock:
            for index in range(start // piece, -(-end // piece)):
                held[index] = max(held[index], min(piece, end - index * piece))

    def save(self) -> None:
        with replacing(self._record_path) as draft:
            draft.write_bytes(msgspec.json.encode(self._record))

    def hash_more(self, most: int) -> int:
        """Hash up to `most` more of the unbroken start, while it is still in the file cache."""
        end = min(self.hashed + most, *(start for start, _ in self.gaps()), self.file.size)
        before = self.hashed
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.hashed)
            while block := file.read(min(_HASH_BLOCK, end - self.hashed)):
                self._checksum.add(block)
                self.hashed += len(block)
        if self.hashed < end:
            raise FileNotFoundError(2, "It was changed while downloading", str(self.path))
        return self.hashed - before

    def flush(self) -> None:
        with self.path.open("rb+") as file:
            os.fsync(file.fileno())

    def finish(self) -> bool:
        """Give the whole file its real name, or discard it if its hash is wrong."""
        if sound := self._checksum.matches:
            self.flush()
            self.path.replace(self._target)
        self.path.unlink(missing_ok=True)
        self._record_path.unlink(missing_ok=True)
        return sound
