"""Every model on this computer, wherever it lies, with its settings and its last use."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from backends.formats.gguf_header import shard_names
from backends.formats.metadata import read_config
from backends.protocol.failure import HomespunError
from backends.protocol.options import ModelKind
from desktop.common import paths
from desktop.models import other_apps, scan, settings
from desktop.models.library import Library
from desktop.models.model import Model, ModelDefaults
from desktop.models.reference import parse_local, use_mirror
from desktop.models.settings import LastUse, ModelSettings
from desktop.store.settings import Settings

LINKED = "Linked"


class ModelRegistry:
    def __init__(self, stored: Settings) -> None:
        self.settings = stored
        use_mirror(stored.get(settings.MIRROR))

    @property
    def library(self) -> Library:
        moved = self.settings.get(settings.FOLDER)
        return Library(Path(moved), must_exist=True) if moved else Library(paths.models())

    def set_mirror(self, address: str) -> None:
        use_mirror(address.strip())
        self.settings.set(settings.MIRROR, address.strip())

    def models(self, kind: ModelKind = "chat") -> list[Model]:
        return [model for model in self.everything() if model.kind == kind]

    def everything(self) -> list[Model]:
        """Ours, then linked ones, then other apps'. Each is listed once, with its own name."""
        files: dict[tuple[str, ModelDefaults], Model] = {}
        for model in (*self.library.models(), *self._linked(), *other_apps.found_models()):
            key = os.path.realpath(model.path), model.defaults
            first = files.setdefault(key, model)
            if model.projector and not first.projector:
                files[key] = msgspec.structs.replace(first, projector=model.projector)
        named: dict[str, Model] = {}
        for model in files.values():
            taken = model.name.casefold() in named
            model = msgspec.structs.replace(model, name=model.path) if taken else model
            named[model.name.casefold()] = model
        return list(named.values())

    def auxiliary(self) -> list[Model]:
        """Our own embedding, reranking and speech models."""
        return [model for model in self.library.models() if model.kind != "chat"]

    def _linked(self) -> Iterator[Model]:
        for path in self.settings.get(settings.LINKED):
            yield from _linked_models(Path(path))

    def link(self, path: Path) -> list[Model]:
        """List a file, or every model in a folder, without copying anything."""
        if path.suffix == ".safetensors" or path.name == "config.json":
            path = path.parent
        if not path.is_dir():
            read_config(path := path.with_name(shard_names(path.name)[0]))
        if not (found := [model for model in _linked_models(path) if model.kind == "chat"]):
            message = f"There is no chat model in {path} that this computer can run."
            remedy = (
                f"Choose a .gguf file, or a folder at most {scan.DEEPEST - 1} levels above one."
            )
            raise HomespunError("not_found", message, remedy)
        self.settings.update(settings.LINKED, lambda old: list(dict.fromkeys([*old, str(path)])))
        return found

    def link_of(self, model: Model) -> str | None:
        """The linked file or folder that a model is listed through."""
        linked = self.settings.get(settings.LINKED) if model.source == LINKED else []
        paths_above = (each for each in linked if Path(model.path).is_relative_to(each))
        return max(paths_above, key=len, default=None)

    def remove(self, name: str) -> tuple[str, bool]:
        """The model's name, and whether files were deleted. Only our own ever are."""
        local, linked = parse_local(name), self.settings.get(settings.LINKED)
        if local and str(local.path) in linked:
            gone = str(local.path)
            self.settings.update(settings.LINKED, lambda old: [p for p in old if p != gone])
            return gone, False
        library = self.library
        try:
            name, removed = library.remove(name)
        except HomespunError as error:
            other = next((m for m in self.models() if m.name.casefold() == name.casefold()), None)
            if other and error.failure.kind == "not_found":
                raise _not_ours(other) from None
            raise
        return name, removed is None or library.owns(removed)

    def settings_for(self, name: str) -> ModelSettings:
        return self.settings.get(settings.PER_MODEL).get(name, ModelSettings())

    def save_settings(self, name: str, chosen: ModelSettings) -> None:
        self.settings.put(settings.PER_MODEL, name, None if chosen == ModelSettings() else chosen)

    def uses(self) -> dict[str, LastUse]:
        return self.settings.get(settings.USES)


def _linked_models(path: Path) -> Iterator[Model]:
    with contextlib.suppress(OSError):  # its disk may not be plugged in
        if path.is_dir():
            yield from scan.models_in(path, LINKED)
        else:
            shards = [path.with_name(name) for name in shard_names(path.name)]
            yield from scan.gguf_model(shards[0], sum(s.stat().st_size for s in shards), LINKED)


def _not_ours(model: Model) -> HomespunError:
    if model.source == LINKED:
        message = f"{model.name} is in a folder that you linked."
        return HomespunError("access", message, "Remove that folder, or delete the file yourself.")
    message = f"{model.name} belongs to {model.source}, and Homespun never deletes those files."
    return HomespunError("access", message, f"Remove it there. It lies at {model.path}.")
