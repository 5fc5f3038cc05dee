"""Where things lie in the Hugging Face cache. Nothing there is ever changed."""

import contextlib
import os
from pathlib import Path

from backends.common.files import paths_in

_PREFIX = "models--"


def _cache_folders() -> list[Path]:
    """llama.cpp lays its own downloads out the same way."""
    from huggingface_hub import constants

    folders = (constants.HF_HUB_CACHE, os.environ.get("LLAMA_CACHE"))
    return [Path(folder).absolute() for folder in folders if folder]


def repositories() -> list[str]:
    names = {path.name for cache in _cache_folders() for path in paths_in(cache, f"{_PREFIX}*--*")}
    return sorted(name.removeprefix(_PREFIX).replace("--", "/", 1) for name in names)


def snapshots(repository: str, revision: str | None) -> list[Path]:
    """That revision's snapshot; or, for no revision, all of them with the main branch's first."""
    name = _PREFIX + repository.replace("/", "--")
    return [path for cache in _cache_folders() for path in _snapshots(cache / name, revision)]


def _snapshots(folder: Path, revision: str | None) -> list[Path]:
    ages, refs = {}, {}
    for path in paths_in(folder, "snapshots/*"):
        with contextlib.suppress(OSError):  # the cache may be being pruned
            ages[path] = -path.lstat().st_mtime
    for path in paths_in(folder, "refs/*"):
        with contextlib.suppress(OSError, ValueError):
            if path.is_file():
                refs[path.name] = path.read_text().strip()
    if revision:
        return [path for path in ages if path.name == refs.get(revision, revision)]
    return sorted(ages, key=lambda path: (path.name != refs.get("main"), ages[path]))
