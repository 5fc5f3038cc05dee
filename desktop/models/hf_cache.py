"""Finds models in the Hugging Face cache. Nothing there is ever changed."""

import os
import re
from pathlib import Path

from desktop.models.variants import ModelFile

_DEEPEST = 3


def cache_folder() -> Path:
    for variable, below in (
        ("HF_HUB_CACHE", ""),
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
    ):
        if value := os.environ.get(variable):
            return Path(value).expanduser().absolute() / below
    return Path.home() / ".cache/huggingface/hub"


def snapshots(repository: str, revision: str | None) -> list[Path]:
    """That revision's snapshot; or, for no revision, all of them with the main branch's first."""
    folder = cache_folder() / f"models--{repository.replace('/', '--')}"
    try:
        found = sorted((folder / "snapshots").iterdir(), key=lambda path: -path.stat().st_mtime)
        refs = {ref.name: ref.read_text().strip() for ref in folder.glob("refs/*") if ref.is_file()}
    except (OSError, ValueError):
        return []
    if revision:
        return [path for path in found if path.name == refs.get(revision, revision)]
    return sorted(found, key=lambda path: path.name != refs.get("main"))


def files_in(folder: Path, depth: int = _DEEPEST) -> list[ModelFile]:
    """The files of a snapshot or any other folder. A link into the cache gives away its hash."""
    files = []
    for level in range(depth):
        for path in folder.glob("*/" * level + "*"):
            if path.is_file() and not path.name.startswith("."):
                blob = path.readlink().name if path.is_symlink() else ""
                sha256 = blob if re.fullmatch("[0-9a-f]{64}", blob) else None
                relative = path.relative_to(folder).as_posix()
                files.append(ModelFile(relative, path.stat().st_size, sha256))
    return files
