"""KV cache files: one for each chat and model, never trusted without its checksums.

A file is the header's size and CRC-32, the header as JSON, and then the parts. For a locked
history, all that is encrypted.
"""

import contextlib
import hashlib
import io
import os
import shutil
import struct
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from backends.common.cache_folders import shrink
from backends.common.files import replacing
from backends.common.private_files import reading_private, writing_private
from backends.engines.base import Buffer
from backends.formats.gguf_header import shard_names
from backends.protocol.requests import ChatCache, Load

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


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _files_of(model: Path) -> Iterable[Path]:
    return (
        sorted(model.iterdir()) if model.is_dir() else map(model.with_name, shard_names(model.name))
    )


class KvCacheFiles:
    """An engine would load the cache of other weights of the same shape, so the key names them."""

    def __init__(self, load: Load, state_format: str) -> None:
        models = [Path(path) for path in (load.path, load.options.adapter) if path]
        stats = [file.stat() for model in models for file in _files_of(model) if file.is_file()]
        stamps = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in stats]
        self._key = _digest((_FORMAT, state_format, stamps))
        self._name = f"{_digest(load.path)}.cache"

    def header(self, cache: ChatCache) -> KvCacheHeader | None:
        found = self._read(cache, with_parts=False)
        return found and found[0]

    def read(self, cache: ChatCache, expected: KvCacheHeader) -> list[tuple[int, Buffer]] | None:
        found = self._read(cache, with_parts=True)
        return found[1] if found and found[0] == expected else None  # another process may write too

    def _read(
        self, cache: ChatCache, with_parts: bool
    ) -> tuple[KvCacheHeader, list[tuple[int, Buffer]]] | None:
        path = Path(cache.folder, self._name)
        try:
            with reading_private(path, cache.key) as file:
                header = self._read_header(file, path.stat().st_size)
                wanted = header.parts if with_parts else []
                parts = [(part.length, _checked(file, part.size, part.checksum)) for part in wanted]
            if with_parts:
                os.utime(path)  # eviction is by modification time
            return header, parts
        except OSError:
            return None
        except (ValueError, struct.error, msgspec.DecodeError):
            self.remove(cache)
            return None

    def _read_header(self, file: io.BufferedReader, whole: int) -> KvCacheHeader:
        size, checksum = _START.unpack(file.read(_START.size))
        header = msgspec.json.decode(_checked(file, min(size, whole), checksum), type=KvCacheHeader)
        if header.key != self._key or size + sum(part.size for part in header.parts) > whole:
            raise ValueError("it is stale, or cut short")
        return header

    def remove(self, cache: ChatCache) -> None:
        with contextlib.suppress(OSError):
            Path(cache.folder, self._name).unlink()

    def write(
        self, cache: ChatCache, tokens: list[int], parts: Sequence[tuple[int, Buffer]]
    ) -> None:
        """Safe on any thread. Writes nothing if there is no room, or the chat was deleted."""
        path = Path(cache.folder, self._name)
        described = [KvCachePart(length, len(data), zlib.crc32(data)) for length, data in parts]
        header = msgspec.json.encode(KvCacheHeader(self._key, tokens, described))
        size = _START.size + len(header) + sum(part.size for part in described)
        with contextlib.suppress(FileNotFoundError):
            if size > cache.budget or shutil.disk_usage(path.parent).free < size + _DISK_RESERVE:
                return
            shrink(path.parent.parent, cache.budget - size, besides=path)
            with replacing(path) as draft, writing_private(draft, cache.key) as write:
                write(_START.pack(len(header), zlib.crc32(header)) + header)
                for _, data in parts:
                    write(data)


def _checked(file: io.BufferedReader, size: int, checksum: int) -> Buffer:
    data = np.empty(size, np.uint8).data
    if file.readinto(data) != size or zlib.crc32(data) != checksum:
        raise ValueError("it is damaged")
    return data
