"""The models that other apps keep on this computer. Their files are only ever read."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from backends.common.files import file_size
from desktop.models import hf_cache, scan
from desktop.models.model import Model
from desktop.models.reference import REPOSITORY
from desktop.store.foreign import ollama_models_folder

HF_CACHE = "Hugging Face cache"
_LARGEST_SETTINGS_FILE = 4 << 20
_OLLAMA_WEIGHTS = "application/vnd.ollama.image.model"
_OLLAMA_SERVICE_FOLDERS = ("/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models")


def found_models() -> Iterator[Model]:
    finders: list[Callable[[], Iterator[Model]]]
    finders = [_hugging_face, _lm_studio, _ollama, _jan, _gpt4all, _llama_cpp]
    for finder in finders:
        with contextlib.suppress(OSError, ValueError):  # one app's mess must not hide the others
            yield from finder()


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST_SETTINGS_FILE).strip()
    except OSError:
        return ""


def _json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(_text(path))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _folders(*candidates: object) -> list[Path]:
    paths = [Path(each) for each in candidates if each and isinstance(each, str | Path)]
    return list(dict.fromkeys(path.expanduser() for path in paths))


def _named(model: Model, stem: str, repository: str | None = None) -> Model:
    name = f"{stem}:{model.quantisation}" if model.quantisation else stem
    known = repository if REPOSITORY.fullmatch(repository or "") else None
    return msgspec.structs.replace(model, name=name, repository=known)


def _by_repository(root: Path, source: str, prefix: str) -> Iterator[Model]:
    """For apps that keep a model under `publisher/repository/`."""
    for model in scan.models_in(root, source):
        repository = "/".join(Path(model.path).relative_to(root).parts[:2]).removesuffix(".gguf")
        yield _named(model, f"{prefix}/{repository}", repository)


def _by_file(root: Path, source: str, prefix: str) -> Iterator[Model]:
    for model in scan.models_in(root, source):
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
    pointer = _text(Path.home() / ".lmstudio-home-pointer")
    try:
        moved = json.loads(pointer)
    except (ValueError, RecursionError):
        moved = pointer.strip('"')
    for home in _folders(moved, Path.home() / ".lmstudio", Path.home() / ".cache/lm-studio"):
        chosen = _json(home / "settings.json").get("downloadsFolder")
        for root in _folders(chosen, home / "models"):
            yield from _by_repository(root, "LM Studio", "lmstudio")


def _ollama() -> Iterator[Model]:
    app = platformdirs.user_data_path("Ollama", appauthor=False) / "db.sqlite"
    usual = (ollama_models_folder(app), Path.home() / ".ollama/models", *_OLLAMA_SERVICE_FOLDERS)
    for root in _folders(os.environ.get("OLLAMA_MODELS")) or _folders(*usual):
        for folder, files in scan.walk(root / "manifests", depth=4):
            parts = folder.relative_to(root / "manifests").parts
            for file in files if len(parts) == 3 else ():
                host, namespace, _ = parts
                own = parts[1 + (namespace == "library") :] if "ollama" in host else parts
                name = f"ollama/{'/'.join(own)}:{file.name}"
                yield from _ollama_model(root, _json(folder / file.name), name)


def _ollama_model(root: Path, manifest: dict[str, Any], name: str) -> Iterator[Model]:
    layers = manifest.get("layers")
    for layer in layers if isinstance(layers, list) else ():
        if isinstance(layer, dict) and layer.get("mediaType") == _OLLAMA_WEIGHTS:
            digest = re.fullmatch("sha256:([0-9a-f]{64})", str(layer.get("digest")))
            if digest and (blob := root / "blobs" / f"sha256-{digest[1]}").is_file():
                for model in scan.gguf_model(blob, file_size(blob), "Ollama"):
                    yield msgspec.structs.replace(model, name=name)


def _jan() -> Iterator[Model]:
    app = platformdirs.user_data_path("Jan", appauthor=False, roaming=True)
    for data in _folders(_json(app / "settings.json").get("data_folder"), app / "data"):
        for root in (data / "llamacpp/models", data / "mlx/models"):
            yield from _by_repository(root, "Jan", "jan")
            for folder, _ in scan.walk(root):
                name = f"jan/{folder.relative_to(root).as_posix()}"
                # A file that was imported stays where it was.
                if (path := _jan_model_path(folder / "model.yml")) and (data / path).is_file():
                    for model in scan.gguf_model(data / path, file_size(data / path), "Jan"):
                        yield _named(model, name)


def _jan_model_path(description: Path) -> str | None:
    if not (text := _text(description)):
        return None
    import yaml

    try:
        path = yaml.safe_load(text)["model_path"]
    except (yaml.YAMLError, TypeError, KeyError, RecursionError):
        return None
    return path if isinstance(path, str) else None


def _gpt4all() -> Iterator[Model]:
    config = Path.home() / ".config"
    if sys.platform != "darwin":  # where Qt keeps an .ini file
        config = platformdirs.user_config_path(roaming=True)
    setting = re.search(r'^modelPath="?(.*?)"?$', _text(config / "nomic.ai/GPT4All.ini"), re.M)
    usual = platformdirs.user_data_path() / "nomic.ai/GPT4All"
    for root in _folders(setting and setting[1], usual, Path.home() / ".cache/gpt4all"):
        yield from _by_file(root, "GPT4All", "gpt4all")


def _llama_cpp() -> Iterator[Model]:
    usual = platformdirs.user_cache_path() / "llama.cpp"
    for root in _folders(os.environ.get("LLAMA_CACHE"), usual):
        yield from _by_file(root, "llama.cpp", "llama.cpp")
