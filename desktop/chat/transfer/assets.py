"""The files that came with another app's chats.

A name in a chat is only ever looked up in a listing, so no path in an export can lead out of it.
"""

import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from desktop.chat.transfer.entries import entries
from desktop.models.scan import walk

UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError)
_MOST_FOLDERS = 200_000


class Asset(NamedTuple):
    path: PurePosixPath
    open: Callable[[], IO[bytes]]

    def first_entry(self) -> Any:
        with self.open() as file:
            return next(entries(file), None)


def files_under(root: Path, depth: int) -> Iterator[Path]:
    for folder, files in walk(root, depth, _MOST_FOLDERS):
        yield from (folder / file.name for file in files)


def asset_at(path: Path) -> Asset:
    return Asset(PurePosixPath(path.absolute().as_posix()), lambda: path.open("rb"))


def assets_under(root: Path, depth: int) -> Iterator[Asset]:
    """But for those that a link leads to, outside it."""
    real = root.resolve()
    yield from (asset_at(f) for f in files_under(root, depth) if f.resolve().is_relative_to(real))


class Assets:
    def __init__(self, listing: Iterable[Asset]) -> None:
        """`listing` is not gone through until a chat asks for a file."""
        self._listing = listing
        self._tables: dict[str, Any] = {}

    @cached_property
    def _sorted(self) -> list[Asset]:
        return sorted(self._listing, key=lambda asset: asset.path.name)

    def starting(self, start: str) -> Iterator[Asset]:
        first = bisect_left(self._sorted, start, key=lambda asset: asset.path.name)
        onwards = map(self._sorted.__getitem__, range(first, len(self._sorted)))
        return takewhile(lambda asset: asset.path.name.startswith(start), onwards)

    def named(self, name: str, folder: str = "") -> Asset | None:
        """`folder` is the name of one that it must be under."""
        same = takewhile(lambda asset: asset.path.name == name, self.starting(name))
        return next((each for each in same if not folder or folder in each.path.parts), None)

    def table(self, name: str) -> Any:
        """A JSON file that every chat may consult, read once."""
        if name not in self._tables:
            try:
                self._tables[name] = (asset := self.named(name)) and asset.first_entry()
            except UNREADABLE:
                self._tables[name] = None
        return self._tables[name]
