"""From anything a person may give as MODEL to a model on this computer, fetched if need be."""

import importlib.util
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from backends.common import plugins
from backends.common.files import file_size
from backends.formats.convertible import checked_quantisation, gguf_architecture, kind_after
from backends.formats.gguf_header import shard_names
from backends.formats.model_folder import ModelFolder
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from desktop.models import catalogue, conversion, variants
from desktop.models.library import LOCAL, Library
from desktop.models.model import OURS, EngineChoice, Model, ModelChoice, default_engine
from desktop.models.other_apps import APPS_BY_PREFIX, HF_CACHE
from desktop.models.reference import (
    LocalReference,
    RepositoryReference,
    parse_local,
    parse_repository,
    tidied,
)
from desktop.models.registry import ModelRegistry
from desktop.models.repository import RepositoryInstaller, no_gguf_on_mlx, no_such_quantisation
from desktop.models.scan import files_in


def resolve(
    choice: ModelChoice,
    registry: ModelRegistry,
    listener: Listener,
    cancel: CancelToken,
    offline: bool = False,
) -> Model:
    """Blocks. The network is used only if the model is not here; `offline` raises `NotHere`."""
    text, engine = tidied(choice.text), choice.engine
    if local := parse_local(text):
        return _from_path(local, engine, registry.library, listener, cancel)
    if (model := find_installed(text, registry)) and model.source != HF_CACHE:
        if _suits(model, engine):
            return model
        if model.source != OURS or not model.repository:
            local = LocalReference(Path(model.path))
            return _from_path(local, engine, registry.library, listener, cancel)
    if not model:
        refuse_if_another_apps(text, registry.library)
    installer = RepositoryInstaller(reference_for(choice), engine, registry, listener, cancel)
    return installer.install(any_quantisation=catalogue.named(text) is not None, offline=offline)


def refuse_if_another_apps(name: str, library: Library) -> None:
    """Such a name is private, and a repository that shares it would be a stranger's."""
    prefix, slash, _ = name.casefold().partition("/")
    if not (slash and (app := APPS_BY_PREFIX.get(prefix))):
        return
    repository = name.casefold().partition(":")[0]
    if all((model.repository or "").casefold() != repository for model in library.models()):
        remedy = f"Get it again in {app}. If it is on Hugging Face, `homespun pull` its link."
        raise HomespunError("not_found", f"{name} is not among {app}'s models.", remedy)


def find_installed(name: str, registry: ModelRegistry) -> Model | None:
    def candidates() -> Iterator[Model]:
        yield from registry.library.models()  # ours first, which is quicker
        yield from registry.everything()

    return next((each for each in candidates() if each.name.casefold() == name.casefold()), None)


def reference_for(choice: ModelChoice) -> RepositoryReference:
    """The repository that a catalogue name, an id or a link stands for."""
    name, _, quantisation = tidied(choice.text).partition(":")
    if not (entry := catalogue.named(name)):
        return parse_repository(tidied(choice.text))
    preferred = "llama.cpp" if quantisation else default_engine()
    reference = entry.reference(preferred if choice.engine == "auto" else choice.engine)
    return replace(reference, quantisation=quantisation or reference.quantisation)


def can_download(choice: ModelChoice, registry: ModelRegistry) -> bool:
    """Whether the name is one that the hub could have, as opposed to a path or another app's."""
    try:
        refuse_if_another_apps(choice.text, registry.library)
        reference_for(choice)
    except HomespunError:
        return False
    return True


def _suits(model: Model, engine: EngineChoice) -> bool:
    if engine != "auto" or model.engine in ("llama.cpp", default_engine()):
        return engine in ("auto", model.engine)
    # Installed for MLX, which is slow on this computer: a last resort if it cannot be converted.
    try:
        gguf_architecture(ModelFolder(Path(model.path)).config, model.name)
    except HomespunError:
        return importlib.util.find_spec("mlx_lm") is not None
    return False


def _from_path(
    local: LocalReference,
    engine: EngineChoice,
    library: Library,
    listener: Listener,
    cancel: CancelToken,
) -> Model:
    path, wanted = local.path, local.quantisation
    if path.suffix == ".safetensors" or path.name == "config.json":
        path = path.parent
    if not path.is_dir():
        return _from_file(path, engine)

    files = files_in(path, depth=1)
    ggufs = variants.gguf_variants(files)
    has_safetensors = variants.safetensors_variant(files) is not None
    prefers_mlx = engine == "auto" and not wanted and default_engine() == "mlx"
    if has_safetensors and (
        engine == "mlx" or (prefers_mlx and kind_after(ModelFolder(path).config) == "chat")
    ):
        return Model(str(path), str(path), "mlx", sum(file.size for file in files))
    if variant := variants.pick(ggufs, wanted):
        return _from_file(path / variant.files[0].path, engine)
    if ggufs and not has_safetensors:
        raise no_such_quantisation(str(path), wanted, ggufs)

    gguf_architecture(ModelFolder(path).config, str(path))
    quantisation = checked_quantisation(wanted)
    owner = f"{path.name}-{conversion.short_hash(str(path))}"
    folder = library.folder(f"{LOCAL}/{owner}", quantisation)
    with library.working_in(folder, listener, cancel):
        fingerprint = conversion.fingerprint(path)
        if (model := library.read(folder)) and model.converted_from == fingerprint:
            return model
        name = f"{path.name}:{quantisation}"
        if any(other.name == name and other != model for other in library.models()):
            name = f"{owner}:{quantisation}"
        model = Model(name, "", "llama.cpp", quantisation=quantisation, converted_from=fingerprint)
        return conversion.convert_into(library, folder, path, model, listener, cancel)


def _from_file(path: Path, engine: EngineChoice) -> Model:
    if plugin := plugins.engine_for(path):
        return Model(str(path), str(path), plugin)
    if engine == "mlx":
        raise no_gguf_on_mlx(str(path))
    if not path.is_file():
        raise HomespunError("bad_model", f"{path} is not a regular file.", "Choose a .gguf file.")
    shards = [path.with_name(name) for name in shard_names(path.name)]
    size = sum(map(file_size, shards))
    quantisation = variants.quantisation_in(path.name)
    return Model(str(shards[0]), str(shards[0]), "llama.cpp", size, quantisation=quantisation)
