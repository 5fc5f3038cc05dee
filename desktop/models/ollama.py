"""Ollama's models: a manifest for each name, whose layers are files named by their hashes."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from backends.common.files import file_size
from backends.formats.gguf_header import read_header
from backends.protocol.failure import HomespunError
from backends.protocol.options import MAX_CONTEXT, LoadOptions
from backends.protocol.sampling_params import usable_values
from desktop.common.text_input import well_formed
from desktop.models import scan
from desktop.models.app_files import json_in, text_in
from desktop.models.model import Model, ModelDefaults

_Layers = dict[str, list[Path]]  # by their kinds
_LAYER_TYPE = "application/vnd.ollama.image."
_MANIFEST_FOLDERS = ("manifests-v2", "manifests")  # a name in the first hides one in the second


def models_in(root: Path) -> Iterator[Model]:
    manifests: dict[str, Path] = {}
    for top in (root / name for name in _MANIFEST_FOLDERS):
        for folder, files in scan.walk(top, depth=4):
            parts = folder.relative_to(top).parts
            for file in files if len(parts) == 3 else ():
                host, namespace, _ = parts
                own = parts[1 + (namespace == "library") :] if "ollama" in host else parts
                manifests.setdefault(f"ollama/{'/'.join(own)}:{file.name}", folder / file.name)
    for name, manifest in manifests.items():
        yield from _model(name, _runnable_layers(root, json_in(manifest)))


def _entries(manifest: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = manifest.get(key)
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []


def _blob(root: Path, entry: dict[str, Any]) -> Path | None:
    digest = re.fullmatch("sha256:([0-9a-f]{64})", str(entry.get("digest")))
    return root / "blobs" / f"sha256-{digest[1]}" if digest else None


def _runnable_layers(root: Path, manifest: dict[str, Any]) -> _Layers:
    """A manifest may list one for each of Ollama's runners, of which only some were pulled."""
    children = sorted(_entries(manifest, "manifests"), key=lambda c: c.get("runner") != "llamacpp")
    for child in children or [manifest]:
        stored = None if child.get("layers") else _blob(root, child)
        layers: _Layers = {}
        for layer in _entries(json_in(stored) if stored else child, "layers"):
            if blob := _blob(root, layer):
                kind = str(layer.get("mediaType")).removeprefix(_LAYER_TYPE)
                layers.setdefault(kind, []).append(blob)
        if "model" in layers and all(map(Path.is_file, layers["model"])):
            return layers
    return {}


def _model(name: str, layers: _Layers) -> Iterator[Model]:
    if not (weights := layers.get("model")):
        return
    projectors = [path for path in layers.get("projector", ()) if path.is_file()][:1]
    for model in scan.gguf_model(weights[0], sum(map(file_size, weights + projectors)), "Ollama"):
        problem = model.problem
        if len(weights) > 1:  # llama.cpp finds shards by their names
            problem = f"Ollama keeps {name} in {len(weights)} shards, which cannot be used in "
            problem += "place. Get the model from Hugging Face instead."
        projector = str(projectors[0]) if projectors else None
        defaults = _defaults(layers)
        yield replace(model, name=name, problem=problem, projector=projector, defaults=defaults)


def _defaults(layers: _Layers) -> ModelDefaults:
    params = json_in(layers["params"][-1]) if "params" in layers else {}
    sampling = usable_values(params | {"repetition_penalty": params.get("repeat_penalty")})
    stops = params["stop"] if isinstance(params.get("stop"), list) else ()
    context = _count(params.get("num_ctx"))
    return ModelDefaults(
        system_prompt=text_in(layers["system"][-1]) if "system" in layers else "",
        sampling=tuple(sorted(sampling.items())),
        stop=tuple(well_formed(stop) for stop in stops if stop and isinstance(stop, str)),
        max_tokens=_count(params.get("num_predict")),
        load=LoadOptions(
            context=context and _within_training(context, layers["model"][0]),
            adapter=str(layers["adapter"][0]) if "adapter" in layers else None,
        ),
    )


def _count(value: object) -> int | None:
    """Ollama writes "no limit" as a negative number."""
    return int(min(value, MAX_CONTEXT)) if isinstance(value, int | float) and value >= 1 else None


def _within_training(context: int, weights: Path) -> int:
    """As Ollama itself limits it."""
    with contextlib.suppress(HomespunError, OSError):
        values = read_header(weights, peek=True).values
        trained = values.get(f"{values.get('general.architecture')}.context_length")
        return min(context, _count(trained) or context)
    return context
