"""Where things lie in the Hugging Face cache. Nothing there is ever changed."""

import os
from pathlib import Path

_PREFIX = "models--"


def _cache_folders() -> list[Path]:
    """llama.cpp lays its own downloads out the same way."""
    folder = Path.home() / ".cache/huggingface/hub"
    for variable, below in (
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HF_HOME", "hub"),
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HUB_CACHE", ""),  # the last one that is set wins
    ):
        if value := os.environ.get(variable):
            folder = Path(value).expanduser().absolute() / below
    return [folder, *(Path(value) for value in [os.environ.get("LLAMA_CACHE")] if value)]


def repositories() -> list[str]:
    names = {path.name for cache in _cache_folders() for path in cache.glob(f"{_PREFIX}*--*")}
    return sorted(name.removeprefix(_PREFIX).replace("--", "/", 1) for name in names)


def snapshots(repository: str, revision: str | None) -> list[Path]:
    """That revision's snapshot; or, for no revision, all of them with the main branch's first."""
    name = _PREFIX + repository.replace("/", "--")
    return [path for cache in _cache_folders() for path in _snapshots(cache / name, revision)]


def _snapshots(folder: Path, revision: str | None) -> list[Path]:
    try:
        found = sorted((folder / "snapshots").iterdir(), key=lambda path: -path.lstat().st_mtime)
        refs = {ref.name: ref.read_text().strip() for ref in folder.glob("refs/*") if ref.is_file()}
    except (OSError, ValueError):
        return []
    if revision:
        return [path for path in found if path.name == refs.get(revision, revision)]
    return sorted(found, key=lambda path: path.name != refs.get("main"))
