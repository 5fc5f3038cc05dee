"""Moves the models folder. Until everything has arrived, the old one stays whole and in use."""

import contextlib
import os
import shutil
from pathlib import Path

from backends.common.files import replacing, sync
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import HomespunError
from desktop.common import paths
from desktop.models import settings
from desktop.models.disk import require_room
from desktop.models.library import LOCKS, MANIFEST, Library
from desktop.models.registry import ModelRegistry

_OWN_FOLDER = "Homespun models"
_BLOCK = 8 << 20
_NO_PROGRESS = Progress("move")


def move_library(
    registry: ModelRegistry, chosen: Path, listener: Listener, cancel: CancelToken
) -> Path:
    library, target = registry.library, _dedicated(chosen.expanduser().resolve())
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
        copies = {folder: target / folder.relative_to(library.root) for folder in folders}
        # Through a link or a second mount, the two may be one folder, and so the only copy.
        moved = [f for f, copy in copies.items() if not (copy.exists() and copy.samefile(f))]
        for folder in moved:
            _refuse_another_version(library, folder, copies[folder], cancel)
        # Manifests go last, so that a move that is cut off shows no half model.
        files = [path for folder in moved for path in _files_in(folder)]
        files.sort(key=lambda path: path.name == MANIFEST)
        _carry(files, library.root, target, listener, cancel)
        is_default = target == paths.models().resolve()
        registry.settings.save(settings.FOLDER, None if is_default else str(target))
        for folder in moved:
            shutil.rmtree(folder, ignore_errors=True)
    return target


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _refuse_another_version(
    library: Library, folder: Path, copy: Path, cancel: CancelToken
) -> None:
    """A bad copy of the same model is replaced. A whole model that is not its copy never is."""
    theirs, ours = library.read(copy), library.read(folder)
    if not theirs:
        return
    if ours and _is_copy(folder / MANIFEST, copy / MANIFEST, cancel):
        return
    files = [file for file in _files_in(folder) if file.name != MANIFEST]
    if not all(_is_copy(file, copy / file.relative_to(folder), cancel) for file in files):
        message = f"{copy} holds another version of {theirs.name}, so nothing was moved."
        raise HomespunError("disk", message, f"Delete that folder or {folder}, and try again.")


def _carry(
    files: list[Path], root: Path, target: Path, listener: Listener, cancel: CancelToken
) -> None:
    total, done = sum(file.stat().st_size for file in files), 0
    with contextlib.ExitStack() as undo:
        for file in files:
            inner, start = file.relative_to(root), Progress("move", done, total)
            copy = target / inner
            if not _is_copy(file, copy, cancel, listener, start):
                copy.parent.mkdir(parents=True, exist_ok=True)
                target.joinpath(*inner.parts[:3], MANIFEST).unlink(missing_ok=True)
                copy.unlink(missing_ok=True)
                undo.callback(copy.unlink, missing_ok=True)
                try:
                    os.link(file.resolve(), copy)  # instant, on the same disk
                except OSError:
                    require_room(target, file.stat().st_size)
                    _copy(file, copy, start, listener, cancel)
            done += file.stat().st_size
        _flush(files, root, target)
        undo.pop_all()


def _flush(files: list[Path], root: Path, target: Path) -> None:
    """The new names, and copies that were there already, must outlast a power cut."""
    inner = [file.relative_to(root) for file in files]
    for path in {*inner, *(folder for each in inner for folder in each.parents)}:
        sync(target / path)


def _is_copy(
    file: Path,
    copy: Path,
    cancel: CancelToken,
    listener: Listener = lambda _: None,
    start: Progress = _NO_PROGRESS,
) -> bool:
    """Byte for byte. A symbolic link is none, as it may lead to the original."""
    if copy.is_symlink() or not copy.is_file() or copy.stat().st_size != file.stat().st_size:
        return False
    if copy.samefile(file):
        return True
    with file.open("rb") as original, copy.open("rb") as other:
        while block := original.read(_BLOCK):
            cancel.check()
            if block != other.read(_BLOCK):
                return False
            listener(Progress("verify", start.done + original.tell(), start.total))
    return True


def _dedicated(folder: Path) -> Path:
    """Homespun deletes inside its folder, so it never adopts one that holds anything else."""
    is_free = not folder.exists() or (folder / LOCKS).is_dir() or not any(folder.iterdir())
    return folder if is_free else folder / _OWN_FOLDER


def _copy(file: Path, copy: Path, start: Progress, listener: Listener, cancel: CancelToken) -> None:
    with replacing(copy) as draft:
        with file.open("rb") as source, draft.open("wb") as output:
            while block := source.read(_BLOCK):
                cancel.check()
                output.write(block)
                listener(Progress("move", start.done + source.tell(), start.total))
            output.flush()
            os.fsync(output.fileno())
        if not _is_copy(file, draft, cancel, listener, start):
            message = f"The copy of {file.name} in {copy.parent} differs, so nothing was moved."
            raise HomespunError("disk", message, "Check that disk, or choose another.")
