"""Moves the models folder. Until everything has arrived, the old one stays whole and in use."""

import contextlib
import os
import shutil
from pathlib import Path

from backends.cancel import CancelToken
from backends.events import Listener, Progress
from backends.failure import HomespunError
from desktop import paths
from desktop.models import settings
from desktop.models.disk import require_room
from desktop.models.library import LOCKS, MANIFEST
from desktop.models.shelf import Shelf

_OWN_FOLDER = "Homespun models"
_BLOCK = 8 << 20


def move_library(shelf: Shelf, chosen: Path, listener: Listener, cancel: CancelToken) -> Path:
    library, target = shelf.library, _dedicated(chosen.expanduser().resolve())
    if target == library.root.resolve():
        return target
    if target.is_relative_to(library.root.resolve()):
        message = f"{chosen} is inside the models folder."
        raise HomespunError("usage", message, "Choose a folder elsewhere.")
    (target / LOCKS).mkdir(parents=True, exist_ok=True)

    with contextlib.ExitStack() as held:
        folders = library.folders()
        for folder in folders:
            held.enter_context(library.working_in(folder, listener, cancel))
        # A model that the new folder holds already is never overwritten.
        moved = [
            f for f in folders if not (target / f.relative_to(library.root) / MANIFEST).exists()
        ]
        # Manifests go last, so that a move that is cut off shows no half model.
        files = [path for folder in moved for path in folder.rglob("*") if path.is_file()]
        files.sort(key=lambda path: path.name == MANIFEST)
        _carry(files, library.root, target, listener, cancel)
        is_default = target == paths.models().resolve()
        shelf.settings.save(settings.FOLDER, None if is_default else str(target))
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
    return target


def _carry(
    files: list[Path], root: Path, target: Path, listener: Listener, cancel: CancelToken
) -> None:
    total, done = sum(file.stat().st_size for file in files), 0
    with contextlib.ExitStack() as undo:
        for file in files:
            copy = target / file.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            undo.callback(copy.unlink, missing_ok=True)
            try:
                os.link(file, copy)  # instant, on the same disk
            except OSError:
                require_room(target, total - done)
                _copy(file, copy, Progress("move", done, total), listener, cancel)
            done += file.stat().st_size
        undo.pop_all()


def _dedicated(folder: Path) -> Path:
    """Homespun deletes inside its folder, so it never adopts one that holds anything else."""
    is_free = not folder.exists() or (folder / LOCKS).is_dir() or not any(folder.iterdir())
    return folder if is_free else folder / _OWN_FOLDER


def _copy(file: Path, copy: Path, start: Progress, listener: Listener, cancel: CancelToken) -> None:
    with file.open("rb") as source, copy.open("wb") as output:
        while block := source.read(_BLOCK):
            cancel.check()
            output.write(block)
            listener(Progress("move", start.done + source.tell(), start.total))
        output.flush()
        os.fsync(output.fileno())
