"""What a repository's own files say about ignoring. Git itself may not be installed."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

_CORE = re.compile(r"^\s*\[core\](.*?)(?=^\s*\[|\Z)", re.I | re.M | re.S)
_OPTION = re.compile(r'^[ \t]*(\w+)[ \t]*=[ \t]*(?:"(.*)"|([^#;\n]*))', re.M)


class Repository(NamedTuple):
    exclude_files: tuple[Path, ...]  # the weakest first
    folds_case: bool


def repository(folder: Path) -> Repository | None:
    """None unless the folder is a repository's root."""
    if not os.path.exists(own := folder / ".git"):  # noqa: PTH110 (it never raises)
        return None
    if own.is_file():  # a submodule or a linked work tree
        own = folder / _text(own).removeprefix("gitdir:").strip()
    shared = own / _text(own / "commondir").strip()
    personal = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    options = {
        name.lower(): (quoted or bare.strip()).replace("\\\\", "\\")
        for file in (personal / "config", Path.home() / ".gitconfig", shared / "config")
        for section in _CORE.findall(_text(file))
        for name, quoted, bare in _OPTION.findall(section)
    }
    named = options.get("excludesfile", str(personal / "ignore"))
    return Repository(
        (folder / os.path.expanduser(named), shared / "info" / "exclude"),  # noqa: PTH111 (ditto)
        options.get("ignorecase", "").lower() in ("true", "yes", "on", "1"),
    )


def _text(file: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        if file.is_file():
            return file.read_text("utf-8-sig", "surrogateescape")
    return ""
