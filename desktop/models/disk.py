"""Checks for room before writing a model."""

import shutil
from pathlib import Path

from backends.common.units import size_text
from backends.protocol.failure import HomespunError

_RESERVE = 100_000_000  # so that chats can still be saved


def require_room(folder: Path, size: int) -> None:
    if size and shutil.disk_usage(folder).free < size + _RESERVE:
        raise no_room(folder, size)


def no_room(folder: Path, size: int) -> HomespunError:
    return HomespunError(
        "disk",
        f"The disk is too full: this model needs {size_text(size + _RESERVE)} more, and "
        f"{size_text(shutil.disk_usage(folder).free)} is free in {folder}.",
        "Free some space and try again. What has been downloaded is kept.",
    )
