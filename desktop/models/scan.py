"""Finds the models in a folder, quickly and without changing anything."""

import contextlib
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from backends.formats.convertible import gguf_architecture, kind_after
from backends.formats.gguf_header import read_header
from backends.formats.metadata import gguf_kind, pooling_of
from backends.formats.model_folder import parse_json
from backends.protocol.failure import HomespunError, failure_from
from backends.protocol.options import ModelKind
from desktop.models import variants
from desktop.models.model import Model, default_engine
from desktop.models.variants import ModelFile

DEEPEST = 5
MOST_FOLDERS = 5000  # so that dropping a whole disk on the window does not search it all
_UNFINISHED = ("incomplete-", "downloading_")
_CHAT_CLASS = re.compile("ForCausalLM|ForConditionalGeneration")


def walk(
    root: Path, depth: int = DEEPEST, most: int = MOST_FOLDERS
) -> Iterator[tuple[Path, list[ModelFile]]]:
    """Each folder with its own files. Dangling links and what cannot be read are passed over."""
    pending = deque([(root, 1)])
    seen: set[tuple[int, int | Path]] = set()
    while pending and len(seen) < most:
        folder, level = pending.popleft()
        try:
            stat = folder.stat()
            if (identity := (stat.st_dev, stat.st_ino or folder)) in seen:
                continue  # a link back to a folder above
            seen.add(identity)
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        files = []
        for entry in entries:
            with contextlib.suppress(OSError):
                if entry.name.startswith((".", *_UNFINISHED)):
                    continue
                if entry.is_file():
                    files.append(ModelFile(entry.name, entry.stat().st_size, _linked_hash(entry)))
                elif entry.is_dir() and level < depth:
                    pending.append((Path(entry.path), level + 1))
        yield folder, files


def _linked_hash(entry: os.DirEntry[str]) -> str | None:
    """A link into the Hugging Face cache gives away its file's sha256."""
    blob = Path(entry.path).readlink().name if entry.is_symlink() else ""
    return blob if re.fullmatch("[0-9a-f]{64}", blob) else None


def files_in(root: Path, depth: int = DEEPEST) -> list[ModelFile]:
    return [
        ModelFile((folder / file.path).relative_to(root).as_posix(), file.size, file.sha256)
        for folder, files in walk(root, depth)
        for file in files
    ]


def models_in(root: Path, source: str) -> Iterator[Model]:
    """Named by their paths. One that lacks a shard is unfinished, and is left out."""
    for folder, files in walk(root):
        for variant in variants.gguf_variants(files):
            if not variant.missing:
                yield from gguf_model(folder / variant.files[0].path, variant.size, source)
        weights = variants.safetensors_variant(files)
        if weights and not weights.missing and _runs_here(folder):
            yield Model(str(folder), str(folder), "mlx", weights.size, source=source)


def gguf_model(path: Path, size: int, source: str) -> Iterator[Model]:
    """Nothing, if the file is only a part of a model. A damaged one is listed with its problem."""
    problem = None
    kind: ModelKind = "chat"
    try:
        if not (found := _kind_at_a_glance(path)):
            return
        kind = found
    except FileNotFoundError:  # deleted since its folder was listed
        return
    except (HomespunError, OSError) as error:
        problem = str(failure_from(error))
    label = variants.quantisation_in(path.name)
    model = Model(str(path), str(path), "llama.cpp", size, source=source)
    yield replace(model, quantisation=label, problem=problem, kind=kind)


def _kind_at_a_glance(path: Path) -> ModelKind | None:
    header = read_header(path, peek=True)
    if (kind := gguf_kind(header)) != "embedding" or pooling_of(header):
        return kind
    # With no pooling it is a reranker, if its tensors say so, or else of no use for search.
    return "reranking" if gguf_kind(read_header(path)) == "reranking" else None


def _runs_here(folder: Path) -> bool:
    try:
        config = parse_json((folder / "config.json").read_bytes(), folder)
        if default_engine() == "mlx":
            return bool(_CHAT_CLASS.search(str(config.get("architectures")))) and not config.get(
                "is_encoder_decoder"
            )
        return bool(gguf_architecture(config, str(folder))) and kind_after(config) == "chat"
    except (HomespunError, OSError, TypeError):
        return False
