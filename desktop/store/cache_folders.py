"""The folders for the prompt cache: one for each chat, and one for prefixes that programs share."""

import contextlib
import hashlib
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from backends.common.cache_folders import expire, shrink
from backends.common.files import file_size, paths_in
from backends.protocol.requests import ChatCache
from desktop.common import paths
from desktop.store import layout

if TYPE_CHECKING:
    from desktop.store.keys import Key

LARGEST_LIMIT_GB = 1000
PREFIXES = "prefixes"


def root() -> Path:
    return paths.home() / layout.CACHES


def _folder(chat_id: str) -> Path:
    # An imported chat's id may be any text.
    return root() / hashlib.sha256(chat_id.encode(errors="replace")).hexdigest()[:24]


def cache_for(chat_id: str, limit_gb: int, key: "Key | None") -> ChatCache | None:
    return _cache_in(_folder(chat_id), limit_gb, key)


def prefix_cache(limit_gb: int, key: "Key | None") -> ChatCache | None:
    """For the system prompts and tools that programs repeat."""
    expire_prefixes()
    return _cache_in(root() / PREFIXES, limit_gb, key)


def _cache_in(folder: Path, limit_gb: int, key: "Key | None") -> ChatCache | None:
    if limit_gb:
        with contextlib.suppress(OSError):
            root().mkdir(mode=0o700, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            return ChatCache(str(folder), limit_gb * 10**9, key.caches if key else b"")
    return None


def forget(chat_id: str) -> None:
    shutil.rmtree(_folder(chat_id), ignore_errors=True)


def expire_prefixes() -> None:
    expire(root() / PREFIXES)


def forget_prefixes() -> None:
    shutil.rmtree(root() / PREFIXES, ignore_errors=True)


def prefixes_size() -> int:
    return sum(map(file_size, paths_in(root() / PREFIXES, "*")))


def keep_within(limit_gb: int) -> None:
    if limit_gb:
        shrink(root(), limit_gb * 10**9)
    else:  # the folders too, or an engine would fill them again as it closes
        shutil.rmtree(root(), ignore_errors=True)


def size() -> int:
    return sum(map(file_size, paths_in(root(), "*/*")))
