"""The attachments, as the files of the current folder. WASI itself is given no folder at all."""

import base64
import builtins
import contextlib
import errno
import io
import os
import posixpath
import stat
from collections.abc import Iterator
from typing import IO, Any

import wit_world

_NAMES: list[str] = []
_MOST_LISTED = 20
_USUAL_FOLDER = "mnt/data"  # where models have learnt to look


def _name_of(path: Any) -> str:
    name = posixpath.normpath("/" + os.fsdecode(path)).lstrip("/")
    return name if name in _NAMES else name.removeprefix(_USUAL_FOLDER).lstrip("/")


def _not_found(path: Any) -> FileNotFoundError:
    listed = ", ".join(map(repr, _NAMES[:_MOST_LISTED])) + ", ..." * (len(_NAMES) > _MOST_LISTED)
    there = f"Only the attached files can be read: {listed}" if _NAMES else "No file is attached"
    return FileNotFoundError(errno.ENOENT, f"There is no {os.fsdecode(path)!r}. {there}.")


class _Attachment(io.RawIOBase):
    """It is fetched in pieces, so a large file can be read line by line."""

    def __init__(self, name: str, as_text: bool) -> None:
        self.name, self._as_text = name, as_text
        self._position, self._piece = 0, io.BytesIO()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence == os.SEEK_END:
            self.readall() if self._as_text else self.seek(wit_world.size(self.name))
        if (position := offset + (self._position if whence else 0)) < 0:
            raise OSError(errno.EINVAL, "Invalid argument")
        self._position, self._piece = position, io.BytesIO()
        return position

    def readinto(self, buffer: Any) -> int:
        if not (count := self._piece.readinto(buffer)):
            piece = wit_world.read(self.name, self._as_text, self._position)
            self._piece = io.BytesIO(base64.b64decode(piece))
            count = self._piece.readinto(buffer)
        self._position += count
        return count


def _open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> IO[Any]:
    """Text always arrives as UTF-8, so a wrong guess at `encoding` does no harm."""
    if set(mode) & set("wax+"):
        raise PermissionError(errno.EROFS, "No file can be written here. Print the result instead.")
    if (name := _name_of(file)) not in _NAMES:
        raise _not_found(file)
    reader = io.BufferedReader(_Attachment(name, "b" not in mode))
    return reader if "b" in mode else io.TextIOWrapper(reader, "utf-8", newline=newline)


def _listdir(path: Any = ".") -> list[str]:
    start = f"{_name_of(path)}/".lstrip("/")
    inside = {name[len(start) :].partition("/")[0] for name in _NAMES if name.startswith(start)}
    if start and not inside:
        raise _not_found(path)
    return sorted(inside)


def _stat(path: Any, **_: object) -> os.stat_result:
    if (name := _name_of(path)) in _NAMES:
        return os.stat_result((stat.S_IFREG | 0o444, 0, 0, 1, 0, 0, wit_world.size(name), 0, 0, 0))
    _listdir(path)
    return os.stat_result((stat.S_IFDIR | 0o555, *[0] * 9))


class _Entry:
    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, posixpath.join(folder, name)

    def is_file(self, **_: object) -> bool:
        return _name_of(self.path) in _NAMES

    def is_dir(self, **_: object) -> bool:
        return not self.is_file()

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink


class _Scan(contextlib.nullcontext["_Scan"]):
    def __init__(self, path: Any = ".") -> None:
        super().__init__(self)
        self._entries = iter([_Entry(os.fsdecode(path), name) for name in _listdir(path)])

    def __iter__(self) -> Iterator[_Entry]:
        return self._entries

    def __next__(self) -> _Entry:
        return next(self._entries)


def install(names: list[str]) -> None:
    _NAMES[:] = names
    vars(builtins)["open"] = vars(io)["open"] = _open
    vars(os).update(listdir=_listdir, scandir=_Scan, stat=_stat, lstat=_stat)
