"""Turns a safetensors folder into an installed GGUF model, in an engine process."""

import contextlib
import hashlib
import os
from pathlib import Path

import msgspec

from backends.client import EngineProcess
from backends.common.files import paths_in, replacing
from backends.formats import idefics3
from backends.formats.convertible import (
    gguf_architecture,
    kind_after,
    projector_format,
    splitting_rule,
)
from backends.formats.model_folder import ModelFolder
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.requests import Convert
from desktop.models.disk import require_room
from desktop.models.library import Library
from desktop.models.model import Model

# The most that a conversion writes, for each byte of 16-bit weights. Others pass through F16.
_ROOM_FACTORS = {"F32": 2.0, "F16": 1.0, "BF16": 1.0, "Q8_0": 0.55}
_ROOM_FACTOR_OTHERS = 1.45


def room_needed(source_size: int, quantisation: str) -> int:
    return int(source_size * _ROOM_FACTORS.get(quantisation, _ROOM_FACTOR_OTHERS))


def check_settings(original: ModelFolder, origin: str) -> None:
    """Refuses what a model's smallest files show to be unconvertible."""
    gguf_architecture(original.config, origin)
    if idefics3.is_idefics3(original.config):
        original.preprocessing(origin)


def check_tokenizer(original: ModelFolder, origin: str) -> None:
    tokenizer = original.json("tokenizer.json", required=True)
    if kind_after(original.config) == "chat":
        splitting_rule(tokenizer, origin)


def fingerprint(folder: Path) -> str:
    """Changes when a file in the folder does."""
    stats = {path.name: path.stat() for path in sorted(folder.iterdir()) if path.is_file()}
    summary = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
    return short_hash(ascii(summary))


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def convert_into(
    library: Library,
    folder: Path,
    source: Path,
    model: Model,
    listener: Listener,
    cancel: CancelToken,
) -> Model:
    """Install `model`, whose path and size are filled in here. The caller holds `folder`."""
    original = ModelFolder(source)
    origin = model.repository or str(source)
    check_settings(original, origin)
    check_tokenizer(original, origin)
    quantisation = folder.name
    encoder = projector_format(original.config, quantisation)
    room = sum(
        room_needed(
            tensor.size, encoder if encoder and idefics3.is_vision_tensor(name) else quantisation
        )
        for name, tensor in original.tensors.items()
    )

    target = folder / f"{model.title}-{quantisation}.gguf"
    projectors = [folder / f"mmproj-{encoder}.gguf"] if encoder else []
    listener(Progress("convert"))
    with contextlib.ExitStack() as stack:
        draft, *others = (stack.enter_context(replacing(path)) for path in (target, *projectors))
        request = Convert(str(source), str(draft), quantisation, *map(str, others))
        try:
            _remove_leftovers(draft)
            require_room(folder, room)
            with EngineProcess() as process:
                process.run(request, listener, cancel)
        finally:
            _remove_leftovers(draft)
    for stale in set(paths_in(folder, "mmproj-*.gguf")) - {target, *projectors}:
        stale.unlink()  # of a model that was in the source folder before
    size = sum(path.stat().st_size for path in (target, *projectors))
    return library.add(
        folder,
        msgspec.structs.replace(
            model,
            path=str(target),
            size=size,
            kind=kind_after(original.config),
        ),
    )


def _remove_leftovers(draft: Path) -> None:
    """The F16 file that the engine quantises from, and the first release's draft."""
    for leftover in draft.parent.iterdir():
        if leftover.name.startswith((f"{draft.name}.", "converting.tmp")):
            leftover.unlink(missing_ok=True)
