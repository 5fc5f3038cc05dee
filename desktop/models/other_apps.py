"""The models that other apps keep on this computer. Their files are only ever read."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import platformdirs

from backends.common.files import file_size
from desktop.models import hf_cache, ollama, scan
from desktop.models.app_files import json_in, text_in
from desktop.models.model import Model
from desktop.models.reference import REPOSITORY
from desktop.store.foreign import ollama_models_folder

HF_CACHE = "Hugging Face cache"
APPS_BY_PREFIX = {
    "lmstudio": "LM Studio",
    "ollama": "Ollama",
    "jan": "Jan",
    "gpt4all": "GPT4All",
    "llama.cpp": "llama.cpp",
}
_OLLAMA_SERVICE_FOLDERS = ("/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models")


def found_models() -> Iterator[Model]:
    finders: list[Callable[[], Iterator[Model]]]
    finders = [_hugging_face, _lm_studio, _ollama, _jan, _gpt4all, _llama_cpp]
    for finder in finders:
        with contextlib.suppress(OSError, ValueError):  # one app's mess must not hide the others
            yield from finder()


def _folders(*candidates: object) -> list[Path]:
    paths = [Path(each) for each in candidates if each and isinstance(each, str | Path)]
    return list(dict.fromkeys(path.expanduser() for path in paths))


def _named(model: Model, stem: str, repository: str | None = None) -> Model:
    name = f"{stem}:{model.quantisation}" if model.quantisation else stem
    known = repository if REPOSITORY.fullmatch(repository or "") else None
    return msgspec.structs.replace(model, name=name, repository=known)


def _by_repository(root: Path, prefix: str) -> Iterator[Model]:
    """For apps that keep a model under `publisher/repository/`."""
    for model in scan.models_in(root, APPS_BY_PREFIX[prefix]):
        repository = "/".join(Path(model.path).relative_to(root).parts[:2]).removesuffix(".gguf")
        yield _named(model, f"{prefix}/{repository}", repository)


def _by_file(root: Path, prefix: str) -> Iterator[Model]:
    for model in scan.models_in(root, APPS_BY_PREFIX[prefix]):
        if not Path(model.path).relative_to(root).parts[0].startswith("models--"):
            name = Path(model.path).name.removesuffix(".gguf")
            yield msgspec.structs.replace(model, name=f"{prefix}/{name}")


def _hugging_face() -> Iterator[Model]:
    for repository in hf_cache.repositories():
        names = set()
        for snapshot in hf_cache.snapshots(repository, None):
            for found in scan.models_in(snapshot, HF_CACHE):
                if (model := _named(found, repository, repository)).name not in names:
                    names.add(model.name)  # older snapshots hold older versions of the same
                    yield model


def _lm_studio() -> Iterator[Model]:
    pointer = text_in(Path.home() / ".lmstudio-home-pointer")
    try:
        moved = json.loads(pointer)
    except (ValueError, RecursionError):
        moved = pointer.strip('"')
    for home in _folders(moved, Path.home() / ".lmstudio", Path.home() / ".cache/lm-studio"):
        chosen = json_in(home / "settings.json").get("downloadsFolder")
        for root in _folders(chosen, home / "models"):
            yield from _by_repository(root, "lmstudio")


def _ollama() -> Iterator[Model]:
    app = platformdirs.user_data_path("Ollama", appauthor=False) / "db.sqlite"
    usual = (ollama_models_folder(app), Path.home() / ".ollama/models", *_OLLAMA_SERVICE_FOLDERS)
    for root in _folders(os.environ.get("OLLAMA_MODELS")) or _folders(*usual):
        yield from ollama.models_in(root)


def _jan() -> Iterator[Model]:
    app = platformdirs.user_data_path("Jan", appauthor=False, roaming=True)
    for data in _folders(json_in(app / "settings.json").get("data_folder"), app / "data"):
        for root in (data / "llamacpp/models", data / "mlx/models"):
            yield from _by_repository(root, "jan")
            for folder, _ in scan.walk(root):
                name = f"jan/{folder.relative_to(root).as_posix()}"
                files = _jan_files(folder / "model.yml", data)
                if path := files.get("model_path"):  # a file that was imported stays where it was
                    projector = str(files.get("mmproj_path", "")) or None
                    for model in scan.gguf_model(path, file_size(path), APPS_BY_PREFIX["jan"]):
                        yield msgspec.structs.replace(_named(model, name), projector=projector)


def _jan_files(description: Path, data: Path) -> dict[str, Path]:
    """Those that it names and that exist. A path is absolute, or from the data folder."""
    if not (text := text_in(description)):
        return {}
    import yaml

    try:
        fields = yaml.safe_load(text)
        names = {key: fields.get(key) for key in ("model_path", "mmproj_path")}
    except (yaml.YAMLError, AttributeError, RecursionError):
        return {}
    paths = {key: data / name for key, name in names.items() if isinstance(name, str)}
    return {key: path for key, path in paths.items() if path.is_file()}


def _gpt4all() -> Iterator[Model]:
    config = Path.home() / ".config"
    if sys.platform != "darwin":  # where Qt keeps an .ini file
        config = platformdirs.user_config_path(roaming=True)
    setting = re.search(r'^modelPath="?(.*?)"?$', text_in(config / "nomic.ai/GPT4All.ini"), re.M)
    usual = platformdirs.user_data_path() / "nomic.ai/GPT4All"
    for root in _folders(setting and setting[1], usual, Path.home() / ".cache/gpt4all"):
        yield from _by_file(root, "gpt4all")


def _llama_cpp() -> Iterator[Model]:
    usual = platformdirs.user_cache_path() / "llama.cpp"
    for root in _folders(os.environ.get("LLAMA_CACHE"), usual):
        yield from _by_file(root, "llama.cpp")
