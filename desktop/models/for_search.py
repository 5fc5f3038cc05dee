"""Which embedding and reranking models there are on this computer, and which are in use."""

import contextlib
import re
from pathlib import Path
from typing import Literal

from backends.formats.convertible import POOLING_FILE, gguf_architecture, kind_after
from backends.formats.model_folder import ModelFolder
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from desktop.models import hf_cache
from desktop.models.model import OURS, Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.models.repository import NotHere
from desktop.models.resolve import resolve
from desktop.models.settings import EMBEDDER, RERANKER
from desktop.store.settings import Setting

SearchKind = Literal["embedding", "reranking"]
CHOICES: dict[SearchKind, Setting[str | None]] = {"embedding": EMBEDDER, "reranking": RERANKER}
_LARGEST_UNASKED = 1_300_000_000  # bytes. Indexing with a larger one takes a CPU hours.
_RANKS_PASSAGES = re.compile("rerank|marco", re.I)  # other classifiers score sentiment, say


def available(registry: ModelRegistry, kind: SearchKind) -> list[Model]:
    """The chosen one first, then ours, then other apps'."""
    wanted, found = registry.settings.get(CHOICES[kind]), registry.models(kind)
    if wanted and all(model.name != wanted for model in found) and Path(wanted).is_file():
        found.append(Model(wanted, wanted, "llama.cpp", kind=kind))
    return sorted(found, key=lambda model: model.name != wanted)


def chosen(registry: ModelRegistry, kind: SearchKind) -> Model | None:
    if (wanted := registry.settings.get(CHOICES[kind])) == "":
        return None
    ours = (model for model in registry.library.models() if model.kind == kind)
    if model := next((each for each in ours if wanted in (None, each.name)), None):
        return model  # without looking through other apps' folders at every question
    suitable = (
        model
        for model in available(registry, kind)
        if model.name == wanted or model.source == OURS or model.size <= _LARGEST_UNASKED
    )
    return next(suitable, None)


def chosen_or_converted(
    registry: ModelRegistry, kind: SearchKind, listener: Listener, cancel: CancelToken
) -> Model | None:
    """With no other, one that lies in the Hugging Face cache is converted. Nothing is fetched."""
    if (model := chosen(registry, kind)) or registry.settings.get(CHOICES[kind]) == "":
        return model
    for repository in _convertible(kind):
        with contextlib.suppress(HomespunError, NotHere, OSError):
            choice = ModelChoice(repository, "llama.cpp")
            return resolve(choice, registry, listener, cancel, offline=True)
    return None


def is_missing(registry: ModelRegistry, kind: SearchKind) -> bool:
    """Whether this computer has none, and the person has not turned them off."""
    is_off = registry.settings.get(CHOICES[kind]) == ""
    return not (is_off or chosen(registry, kind) or _convertible(kind))


def _convertible(kind: SearchKind) -> list[str]:
    return [
        repository
        for repository in hf_cache.repositories()
        if any(_suits(each, repository, kind) for each in hf_cache.snapshots(repository, None))
    ]


def _suits(snapshot: Path, repository: str, kind: SearchKind) -> bool:
    if kind == "embedding" and not (snapshot / POOLING_FILE).is_file():
        return False
    if kind == "reranking" and not _RANKS_PASSAGES.search(repository):
        return False
    try:
        folder = ModelFolder(snapshot)
        gguf_architecture(folder.config, repository)
        return kind_after(folder.config) == kind and bool(folder.tensors)
    except (HomespunError, OSError):
        return False
