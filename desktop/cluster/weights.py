"""A worker's cache of weights, so that a model is sent once. A folder holds one model's."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from backends.common.files import file_size, paths_in, replacing
from desktop.cluster import trust

MOST_MODELS = 3
_RESERVE = 1_000_000_000  # left on the disk, since its owner did not ask for these files
_PIECE = 1 << 20


def root() -> Path:
    return trust.folder() / "weights"


def size_of(folder: Path) -> int:
    return sum(map(file_size, paths_in(folder, "**")))


def folder_for(key: str, size: int) -> Path | None:
    """Makes room by dropping the models that were used longest ago. None if that is not enough."""
    folder = root() / key
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    others = sorted(set(root().iterdir()) - {folder}, key=lambda each: each.stat().st_mtime)
    needed = size - size_of(folder)

    def has_room() -> bool:
        return needed <= 0 or shutil.disk_usage(folder).free >= needed + _RESERVE

    while others and (len(others) >= MOST_MODELS or not has_room()):
        shutil.rmtree(others.pop(0), ignore_errors=True)
    return folder if has_room() else None


def store(path: Path, pieces: Iterable[bytes]) -> None:
    """With its SHA-256 beside it."""
    digest = hashlib.sha256()
    with replacing(path) as draft, draft.open("wb") as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
    _digest_file(path).write_bytes(digest.digest())


def is_intact(path: Path, size: int, meanwhile: Callable[[], object]) -> bool:
    """Whether it is still what was stored. Calls `meanwhile` over and over as it reads."""
    digest = hashlib.sha256()
    try:
        stored = _digest_file(path).read_bytes()
        if file_size(path) != size:
            return False
        with path.open("rb") as file:
            while piece := file.read(_PIECE):
                digest.update(piece)
                meanwhile()
    except OSError:
        return False
    return digest.digest() == stored


def _digest_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def clear() -> int:
    """Returns the bytes that were freed. A model that is loaded stays so."""
    before = size_of(root())
    shutil.rmtree(root(), ignore_errors=True)
    return before - size_of(root())
