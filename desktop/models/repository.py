"""Installs a repository's model: from the library, else the Hugging Face cache, else the hub."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from backends.formats.convertible import (
    DEFAULT_QUANTISATION,
    POOLING_FILE,
    checked_quantisation,
    kind_after,
)
from backends.formats.idefics3 import PROCESSOR_FILES
from backends.formats.metadata import kind_of, read_config
from backends.formats.model_folder import ModelFolder
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice, Progress
from backends.protocol.failure import HomespunError
from desktop.models import conversion, hf_cache, other_apps, scan, variants
from desktop.models.disk import require_room
from desktop.models.hub.checksum import is_intact
from desktop.models.hub.partial import bytes_held
from desktop.models.library import MANIFEST
from desktop.models.model import EngineChoice, Model, default_engine
from desktop.models.reference import RepositoryReference
from desktop.models.registry import ModelRegistry
from desktop.models.variants import ModelFile, VariantFiles

if TYPE_CHECKING:
    from desktop.models.hub.api import RepositoryListing


class NotHere(Exception):
    """The model would have to be downloaded."""


def no_gguf_on_mlx(source: str) -> HomespunError:
    message = f"{source} is a GGUF model, which MLX cannot run."
    return HomespunError("unsupported", message, "Use llama.cpp, or a safetensors model.")


def no_such_quantisation(
    source: str, wanted: str | None, found: Sequence[VariantFiles]
) -> HomespunError:
    remedy = f"Choose one of: {', '.join(variant.label or '' for variant in found)}."
    return HomespunError("not_found", f"{source} has no {wanted}.", remedy)


def _settings_in(folder: Path) -> dict[str, Any]:
    return ModelFolder(folder).config


@dataclass(frozen=True)
class _Choice:
    variant: VariantFiles
    convert_to: str | None = None

    @property
    def label(self) -> str | None:
        return self.convert_to or self.variant.label


class RepositoryInstaller:
    def __init__(
        self,
        reference: RepositoryReference,
        engine: EngineChoice,
        registry: ModelRegistry,
        listener: Listener,
        cancel: CancelToken,
    ) -> None:
        self._reference, self._engine, self._registry = reference, engine, registry
        self._library = registry.library
        self._listener, self._cancel = listener, cancel
        self._repository = reference.repository
        names_gguf = reference.quantisation or reference.file
        self._on_mlx = engine == "mlx" or (
            engine == "auto" and not names_gguf and default_engine() == "mlx"
        )

    def install(self, any_quantisation: bool, offline: bool) -> Model:
        """With `any_quantisation`, one that has been withdrawn gives way to the nearest."""
        installed = [
            model
            for model in (*self._registry.models(), *self._registry.auxiliary())
            if (model.repository or "").casefold() == self._repository.casefold()
            if model.source != other_apps.HF_CACHE
            and not model.problem  # the cache is checked first
        ]
        if installed:
            self._repository = installed[0].repository or ""  # one spelling, one folder
        if self._reference.revision:
            installed = [model for model in installed if model.revision == self._reference.revision]
        here = self._pick_installed(installed, any_quantisation) or self._from_this_computer(
            installed
        )
        if not here and offline:
            raise NotHere
        return here or self._from_hub(any_quantisation)

    def _pick_installed(self, installed: list[Model], any_quantisation: bool) -> Model | None:
        if self._on_mlx and (ready := [model for model in installed if model.engine == "mlx"]):
            return ready[0]
        ggufs = [model for model in installed if model.engine == "llama.cpp"]
        if self._engine == "mlx":
            return None
        if file := self._reference.file:
            return next((m for m in ggufs if Path(m.path).name == Path(file).name), None)
        wanted = (self._reference.quantisation or "").upper()
        exact = [m for m in ggufs if (m.quantisation or "").upper() in (wanted, f"UD-{wanted}")]
        if wanted and (exact or not any_quantisation):
            return next(iter(exact), None)
        # A converted model's default is Q8_0, and stays so when other quantisations are added.
        return min(
            ggufs,
            key=lambda model: (
                not (model.converted_from and model.quantisation == DEFAULT_QUANTISATION),
                variants.preference(model.quantisation),
            ),
            default=None,
        )

    def _choose(
        self,
        files: Sequence[ModelFile],
        settings: Callable[[], dict[str, Any]],
        any_quantisation: bool = False,
    ) -> _Choice:
        wanted, file = self._reference.quantisation, self._reference.file
        ggufs, safetensors = variants.gguf_variants(files), variants.safetensors_variant(files)
        # Search and speech models run on ggml on a Mac too.
        if (
            safetensors
            and self._on_mlx
            and (self._engine == "mlx" or kind_after(settings()) == "chat")
        ):
            return _Choice(safetensors)
        if ggufs and self._engine == "mlx":
            raise no_gguf_on_mlx(self._repository)
        if variant := variants.pick(ggufs, wanted, file):
            return _Choice(variant)
        if safetensors and not file:
            return _Choice(safetensors, checked_quantisation(wanted))
        if any_quantisation and (variant := variants.pick(ggufs, None)):
            text = f"{self._repository} no longer has {wanted}, so {variant.label} is used instead."
            self._listener(Notice(text))
            return _Choice(variant)
        if ggufs:
            raise no_such_quantisation(self._repository, file or wanted, ggufs)
        raise variants.nothing_to_run(self._repository)

    def _from_this_computer(self, installed: list[Model]) -> Model | None:
        sources = [(Path(m.path), m.revision) for m in installed if m.engine == "mlx"] + [
            (snapshot, snapshot.name)
            for snapshot in hf_cache.snapshots(self._repository, self._reference.revision)
        ]
        for source, revision in sources:
            try:
                choice = self._choose(scan.files_in(source), partial(_settings_in, source))
                if choice.convert_to:  # if it cannot be, the hub may have a GGUF beside it
                    conversion.check_settings(ModelFolder(source), self._repository)
                if choice.variant.missing or not self._is_sound(source, choice.variant):
                    continue
            except (HomespunError, OSError):  # unsuitable, damaged, or being deleted
                continue
            folder = self._library.folder(self._repository, choice.label)
            with self._library.working_in(folder, self._listener, self._cancel):
                return self._finish(choice, folder, source, revision)
        return None

    def _is_sound(self, source: Path, variant: VariantFiles) -> bool:
        """Other programs do not check what they download, so it is checked once here."""
        for file in variant.files:
            if file.sha256 and not is_intact(
                source / file.path, file, self._listener, self._cancel
            ):
                self._listener(Notice(f"{source / file.path} is damaged, so it is not used."))
                return False
        path = source / variant.files[0].path if variant.label else source
        if (kind_of(path) if variant.label else kind_after(ModelFolder(path).config)) != "chat":
            return True
        config = read_config(path)
        return bool(variant.label or config.template)  # a partial snapshot may lack the template

    def _from_hub(self, any_quantisation: bool) -> Model:
        self._listener(Progress("find"))
        from desktop.models import preflight
        from desktop.models.hub import api, remote, transfer

        listing = api.list_files(
            self._repository, self._reference.revision, self._cancel, self._listener
        )
        settings = partial(remote.settings_of, listing, self._cancel)
        choice = self._choose(listing.files, settings, any_quantisation)
        choice.variant.require_complete(self._repository)
        self._listener(Progress("find", model=self._name(choice)))
        folder = self._library.folder(self._repository, choice.label)
        with self._library.working_in(folder, self._listener, self._cancel):
            model = self._library.read(folder)  # another process may have been first
            if model and self._reference.revision in (None, model.revision):
                return model
            (folder / MANIFEST).unlink(missing_ok=True)
            if choice.convert_to:
                return self._download_and_convert(listing, choice, folder)
            files = choice.variant.files
            files += variants.projector_in(listing.files) if choice.label else ()
            with preflight.checked(
                listing, choice.variant, folder, self._listener, self._cancel
            ) as stop:
                transfer.download(listing, files, folder, self._listener, stop)
            # Shards from a subfolder lie side by side here.
            flat = tuple(replace(file, path=file.name) for file in files)
            for stale in {path.name for path in folder.iterdir()} - {file.path for file in flat}:
                (folder / stale).unlink()
            choice = _Choice(replace(choice.variant, files=flat))
            return self._finish(choice, folder, folder, listing.revision)

    def _download_and_convert(
        self, listing: "RepositoryListing", choice: _Choice, folder: Path
    ) -> Model:
        source, files = folder / "original", choice.variant.files
        source.mkdir(exist_ok=True)
        try:
            # The small files that decide it come first, so a refusal costs no download.
            settings = [file for file in files if file.path in ("config.json", *PROCESSOR_FILES)]
            self._download(listing, settings, source, False)
            conversion.check_settings(ModelFolder(source), self._repository)
            checked_quantisation(choice.convert_to, kind_after(ModelFolder(source).config))
            self._download(listing, [f for f in files if f.path == "tokenizer.json"], source, False)
            conversion.check_tokenizer(ModelFolder(source), self._repository)
            if pooling := [file for file in listing.files if file.path == POOLING_FILE]:
                (source / POOLING_FILE).parent.mkdir(exist_ok=True)
                self._download(listing, pooling, (source / POOLING_FILE).parent, False)
            size = choice.variant.size
            held = bytes_held(source)
            require_room(folder, size - held + conversion.room_needed(size, folder.name))
            self._download(listing, files, source)
            model = self._finish(choice, folder, source, listing.revision)
        except HomespunError as error:
            if error.failure.kind == "unsupported":
                shutil.rmtree(source)
            raise
        shutil.rmtree(source)
        return model

    def _download(
        self,
        listing: "RepositoryListing",
        files: Sequence[ModelFile],
        folder: Path,
        shown: bool = True,
    ) -> None:
        from desktop.models.hub.transfer import download

        download(listing, files, folder, self._listener if shown else lambda _: None, self._cancel)

    def _name(self, choice: _Choice) -> str:
        return f"{self._repository}:{choice.label}" if choice.label else self._repository

    def _finish(self, choice: _Choice, folder: Path, source: Path, revision: str | None) -> Model:
        variant = choice.variant
        path = source / variant.files[0].path if variant.label else source
        model = Model(
            name=self._name(choice),
            path=str(path),
            engine="llama.cpp" if choice.label else "mlx",
            size=variant.size,
            repository=self._repository,
            revision=revision,
            quantisation=choice.label,
            converted_from=self._repository if choice.convert_to else None,
        )
        if choice.convert_to:
            return conversion.convert_into(
                self._library, folder, source, model, self._listener, self._cancel
            )
        if (kind := kind_of(path)) and kind != "chat":
            return self._library.add(folder, msgspec.structs.replace(model, kind=kind))
        read_config(path)  # what cannot chat is never listed as ready
        return self._library.add(folder, model)
