"""KV cache files: one for each chat or shared prefix, and model. None is trusted unchecked.

A file is the header's size and CRC-32, the header as JSON, and then the parts. For a locked
history, all that is encrypted.
"""

import contextlib
import hashlib
import io
import mmap
import os
import shutil
import struct
import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from backends.common.cache_folders import shrink
from backends.common.files import paths_in, replacing
from backends.common.private_files import reading_private, writing_private
from backends.engines.base import Buffer
from backends.formats.gguf_header import shard_names
from backends.protocol.requests import ChatCache, Load
from backends.runtime.snapshots import Snapshot

_START = struct.Struct("<II")
_FORMAT = 1
_DISK_RESERVE = 2 << 30  # a cache must never be what fills the disk


class KvCachePart(msgspec.Struct, array_like=True):
    length: int  # in tokens
    size: int
    checksum: int


class KvCacheHeader(msgspec.Struct):
    key: str
    tokens: list[int]
    parts: list[KvCachePart]  # the whole cache, then checkpoints

    @property
    def lengths(self) -> list[int]:
        return [part.length for part in self.parts]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _files_of(model: Path) -> Iterable[Path]:
    return (
        sorted(model.iterdir()) if model.is_dir() else map(model.with_name, shard_names(model.name))
    )


@dataclass(frozen=True)
class KvCacheFile:
    path: Path
    cache: ChatCache
    model_key: str

    def header(self) -> KvCacheHeader | None:
        found = self._read(with_parts=False)
        return found and found[0]

    def read(self, expected: KvCacheHeader) -> Snapshot | None:
        found = self._read(with_parts=True)
        if not found or found[0] != expected:  # another process may write too
            return None
        self.touch()
        return Snapshot(expected.tokens, found[1])

    def _read(self, with_parts: bool) -> tuple[KvCacheHeader, list[tuple[int, Buffer]]] | None:
        try:
            with reading_private(self.path, self.cache.key) as file:
                header = self._read_header(file, self.path.stat().st_size)
                wanted = header.parts if with_parts else []
                # Only the whole cache is mapped, since an engine keeps the checkpoints.
                reads = [_checked if self.cache.key else _mapped, *[_checked] * len(wanted)]
                parts = [
                    (part.length, read(file, part.size, part.checksum))
                    for part, read in zip(wanted, reads, strict=False)
                ]
            return header, parts
        except OSError:
            return None
        except (ValueError, struct.error, msgspec.DecodeError):
            self.remove()
            return None

    def _read_header(self, file: io.BufferedReader, whole: int) -> KvCacheHeader:
        size, checksum = _START.unpack(file.read(_START.size))
        header = msgspec.json.decode(_checked(file, min(size, whole), checksum), type=KvCacheHeader)
        if header.key != self.model_key or size + sum(part.size for part in header.parts) > whole:
            raise ValueError("it is stale, or cut short")
        return header

    def touch(self) -> None:
        """Eviction and expiry go by the time of modification."""
        with contextlib.suppress(OSError):
            os.utime(self.path)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()

    def write(self, snapshot: Snapshot) -> None:
        """Safe on any thread. Writes nothing if there is no room, or the folder was deleted."""
        path, cache, parts = self.path, self.cache, snapshot.parts
        described = [KvCachePart(length, len(data), zlib.crc32(data)) for length, data in parts]
        header = msgspec.json.encode(KvCacheHeader(self.model_key, snapshot.tokens, described))
        size = _START.size + len(header) + snapshot.size
        with contextlib.suppress(FileNotFoundError):
            if size > cache.budget or shutil.disk_usage(path.parent).free < size + _DISK_RESERVE:
                return
            shrink(path.parent.parent, cache.budget - size, besides=path)
            with replacing(path) as draft, writing_private(draft, cache.key) as write:
                write(_START.pack(len(header), zlib.crc32(header)) + header)
                for _, data in parts:
                    write(data)


class KvCacheFiles:
    """An engine would load the cache of other weights of the same shape, so the key names them."""

    def __init__(self, load: Load, state_format: str) -> None:
        models = [Path(path) for path in (load.path, load.options.adapter) if path]
        stats = [file.stat() for model in models for file in _files_of(model) if file.is_file()]
        stamps = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in stats]
        self._key = _digest((_FORMAT, state_format, stamps))
        self._stem = _digest(load.path)

    def of_chat(self, cache: ChatCache) -> KvCacheFile:
        return KvCacheFile(Path(cache.folder, f"{self._stem}.cache"), cache, self._key)

    def of_prefix(self, cache: ChatCache, tokens: list[int]) -> KvCacheFile:
        # With the key, so that the name of a locked file does not confirm a guess at its text.
        name = f"{self._stem}-{_digest((cache.key, tokens))}.cache"
        return KvCacheFile(Path(cache.folder, name), cache, self._key)

    def of_prefixes(self, cache: ChatCache) -> list[KvCacheFile]:
        paths = paths_in(Path(cache.folder), f"{self._stem}-*.cache")
        return [KvCacheFile(path, cache, self._key) for path in paths]

    def sightings_in(self, cache: ChatCache) -> Path:
        return Path(cache.folder, f"{self._stem}.seen")


def _mapped(file: io.BufferedReader, size: int, checksum: int) -> Buffer:
    """Filling fresh memory takes longer than all else in a restore. No file is changed in place."""
    if sys.platform == "win32":  # where a mapped file can be neither erased nor replaced
        return _checked(file, size, checksum)
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)  # ctypes wants it writable
    mapping.madvise(mmap.MADV_SEQUENTIAL)
    end = file.seek(size, os.SEEK_CUR)
    data = memoryview(mapping)[end - size : end]
    if len(data) != size or zlib.crc32(data) != checksum:
        raise ValueError("it is damaged")
    return data


def _checked(file: io.BufferedReader, size: int, checksum: int) -> Buffer:
    data = np.empty(size, np.uint8).data
    if file.readinto(data) != size or zlib.crc32(data) != checksum:
        raise ValueError("it is damaged")
    return data
