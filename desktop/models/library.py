"""The models that Homespun has installed: a folder each, made ready by its manifest."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from backends.common.files import file_size, paths_in, replacing
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.failure import HomespunError
from desktop.models import catalogue
from desktop.models.model import Model, ModelChoice
from desktop.models.reference import REPOSITORY

if TYPE_CHECKING:
    import filelock

MANIFEST = "homespun-model.json"
LOCKS = ".locks"
SAFETENSORS = "safetensors"  # the folder of a model that has no GGUF quantisation
LOCAL = "@local"  # stands for the publisher of a folder from this computer; no hub name has an @


def _recorded(folder: Path) -> Model | None:
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict[str, Any])
        if manifest.get("embeds"):  # how the first release stored the kind
            manifest["kind"] = "embedding"
        return msgspec.convert(manifest, Model)
    except (OSError, msgspec.DecodeError):
        return None


def _is_cut(folder: Path, model: Model | None) -> bool:
    """Whether its files are smaller than recorded, as after a copy that was broken off."""
    if not model or Path(model.path).is_absolute():  # its files lie elsewhere
        return False
    files = paths_in(folder, "[!.]*")  # programs that copy keep their drafts in hidden files
    return sum(file_size(path) for path in files if path.name != MANIFEST) < model.size


class Library:
    def __init__(self, root: Path, must_exist: bool = False) -> None:
        self.root = root
        self._must_exist = must_exist  # it may be on a disk that is not plugged in

    def folder(self, repository: str, label: str | None) -> Path:
        return self.root / repository / (label or SAFETENSORS)

    def models(self) -> list[Model]:
        return [model for model in map(self.read, self.folders()) if model]

    def folders(self) -> list[Path]:
        return paths_in(self.root, "*/*/*/")

    def unfinished(self) -> dict[ModelChoice, Path]:
        """Downloads that were broken off, by what to ask for to finish each."""
        return {
            ModelChoice(
                self._name_of(folder), "mlx" if folder.name == SAFETENSORS else "auto"
            ): folder
            for folder in self.folders()
            if folder.parent.parent.name != LOCAL
            and (not (folder / MANIFEST).exists() or _is_cut(folder, _recorded(folder)))
        }

    def read(self, folder: Path) -> Model | None:
        """None unless the folder's model is ready. Pulling it again mends a damaged manifest."""
        model = _recorded(folder)
        if not model or not (path := folder / model.path).exists() or _is_cut(folder, model):
            return None
        return msgspec.structs.replace(model, path=str(path))

    def add(self, folder: Path, model: Model) -> Model:
        """Mark a model as ready. Its path is kept relative, so the library can be moved."""
        path = Path(model.path)
        stored = path.relative_to(folder) if path.is_relative_to(folder) else path
        with replacing(folder / MANIFEST) as draft, draft.open("wb") as file:
            file.write(msgspec.json.encode(msgspec.structs.replace(model, path=str(stored))))
            file.flush()
            os.fsync(file.fileno())
        return model

    def owns(self, model: Model) -> bool:
        return Path(model.path).is_relative_to(self.root)

    @contextlib.contextmanager
    def working_in(self, folder: Path, listener: Listener, cancel: CancelToken) -> Iterator[None]:
        """Hold a model's folder against other threads and processes."""
        if self._must_exist and not self.root.is_dir():
            remedy = "Plug in its disk, or choose another folder on the Models page."
            raise HomespunError("disk", f"The models folder {self.root} is missing.", remedy)
        lock = self._lock(folder)
        while True:
            try:
                lock.acquire(blocking=False)
                break
            except TimeoutError:
                listener(Progress("find", note="waiting for another download of this model"))
                cancel.sleep(0.3)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            yield
        finally:
            self._remove_empty(folder)
            lock.release()

    def remove(self, name: str) -> tuple[str, Model | None]:
        """Delete a model or an unfinished download. Files that lie elsewhere are only forgotten."""
        folder = self._find_folder(name)
        model = self.read(folder)
        try:
            with self._lock(folder).acquire(blocking=False):
                # First, so that half a model is never listed.
                (folder / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(folder)
                self._remove_empty(folder)
        except TimeoutError:
            message = f"{name} is being downloaded."
            raise HomespunError("disk", message, "Cancel the download first.") from None
        return self._name_of(folder), model

    def discard_unfinished(self, name: str) -> None:
        if any(choice.text == name for choice in self.unfinished()):
            self.remove(name)

    def _find_folder(self, name: str) -> Path:
        folders = {folder: self._name_of(folder) for folder in self.folders()}
        wanted = {name.casefold()}
        if entry := catalogue.named(name):
            wanted = {entry.repository.casefold(), entry.mlx_repository.casefold()}
        matches = [folder for folder, known in folders.items() if known.casefold() in wanted] or [
            folder for folder, known in folders.items() if known.casefold().split(":")[0] in wanted
        ]
        if not matches:
            message = f"There is no installed model called “{name}”."
            raise HomespunError("not_found", message, "`homespun models` lists them.")
        if len(matches) > 1:
            remedy = f"Name one of: {', '.join(sorted(folders[match] for match in matches))}."
            raise HomespunError("usage", f"{name} matches more than one model.", remedy)
        return matches[0]

    def _name_of(self, folder: Path) -> str:
        if model := self.read(folder):
            return model.name
        repository = folder.parent.relative_to(self.root).as_posix()
        repository = repository if REPOSITORY.fullmatch(repository) else folder.parent.name
        return repository if folder.name == SAFETENSORS else f"{repository}:{folder.name}"

    def _lock(self, folder: Path) -> "filelock.BaseFileLock":
        import filelock

        name = "--".join(folder.relative_to(self.root).parts)
        return filelock.FileLock(self.root / LOCKS / f"{name}.lock")

    def _remove_empty(self, folder: Path) -> None:
        for each in (folder, folder.parent, folder.parent.parent):
            with contextlib.suppress(OSError):
                each.rmdir()
