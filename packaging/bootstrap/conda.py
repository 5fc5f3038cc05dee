"""Pinned programs from conda-forge, for those that distributions lack or have too old."""

import hashlib
import shutil
import sys
from pathlib import Path

from bootstrap.shell import cache_folder, run_step, say


def folder_of(packages: tuple[str, ...]) -> Path:
    return cache_folder() / f"toolkit-{hashlib.sha256(repr(packages).encode()).hexdigest()[:10]}"


def fetch(name: str, packages: tuple[str, ...]) -> Path | None:
    """None where there is no micromamba or conda. The pins are for Linux."""
    folder = folder_of(packages)
    if (folder / ".complete").exists():
        return folder
    manager = shutil.which("micromamba") or shutil.which("conda")
    if not manager or sys.platform != "linux":
        return None
    say(f"Fetching {name}...")
    shutil.rmtree(folder, ignore_errors=True)
    channel = ["--override-channels", "-c", "conda-forge"]
    run_step(
        [manager, "create", "-y", "-p", folder, *channel, *packages],
        f"Could not fetch {name}. Check your connection, then try again.",
    )
    (folder / ".complete").touch()
    return folder
