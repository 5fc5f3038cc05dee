"""The folders for the prompt cache: one for each chat, one for each project's prefix, and one for
the prefixes that programs share.

A project's folder and its chats' folders hold its text, so their names end alike: in the project,
and in the version of that text. Once they are removed, no engine can write the old text again.
"""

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
from desktop.store.records import Project

if TYPE_CHECKING:
    from desktop.store.keys import Key

LARGEST_LIMIT_GB = 1000
PREFIXES = "prefixes"


def root() -> Path:
    return paths.home() / layout.CACHES


def _name(text: str) -> str:
    # An imported chat's id may be any text.
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def _ending(project: Project, key: "Key | None") -> str:
    # With the key, so that the name does not confirm a guess at a locked project's text.
    version = (key and key.caches, project.system_prompt, [part.contents for part in project.files])
    return f"-{_name(project.id)[:12]}-{_name(repr(version))[:8]}"


def cache_for(
    chat_id: str, limit_gb: int, key: "Key | None", project: Project | None = None
) -> ChatCache | None:
    folder = root() / (_name(chat_id) + (_ending(project, key) if project else ""))
    if limit_gb and not folder.exists():  # the chat may have been in another project
        forget(chat_id)
    return _cache_in(folder, limit_gb, key)


def project_cache(project: Project, limit_gb: int, key: "Key | None") -> ChatCache | None:
    folder = root() / f"project{_ending(project, key)}"
    if limit_gb and not folder.exists():
        forget_project(project.id, besides=_ending(project, key))
    return _cache_in(folder, limit_gb, key)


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
    for folder in paths_in(root(), f"{_name(chat_id)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def forget_project(project_id: str, besides: str | None = None) -> None:
    for folder in paths_in(root(), f"*-{_name(project_id)[:12]}-*"):
        if not (besides and folder.name.endswith(besides)):
            shutil.rmtree(folder, ignore_errors=True)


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
