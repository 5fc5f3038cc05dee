"""What a dropped file or folder is meant as."""

import contextlib
import re
from pathlib import Path
from typing import Literal

from desktop.models.scan import walk

_WEIGHTS = (".gguf", ".safetensors")
_EXPORT_NAME = re.compile(r"conversations(-\d+)?\.json|.*\.conversation\.json|messages\.jsonl")


def meaning_of(path: Path) -> Literal["model", "chats", "attachment"]:
    suffix = path.suffix.lower()
    if path.is_dir() or path.name == "config.json":
        folders = walk(path, 4, 100) if path.is_dir() else walk(path.parent, 1)
        has_weights = any(f.name.lower().endswith(_WEIGHTS) for _, files in folders for f in files)
        return "model" if has_weights else "attachment"
    if suffix in _WEIGHTS:
        return "model"
    if suffix == ".zip" or _EXPORT_NAME.fullmatch(path.name):
        return "chats"
    if suffix == ".json" and path.is_file():
        with contextlib.suppress(OSError), path.open("rb") as file:
            return "chats" if b'"homespun-chat"' in file.read(200) else "attachment"
    return "attachment"
