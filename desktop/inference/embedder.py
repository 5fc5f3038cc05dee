"""An embedding model, in an engine process that ends when it has been idle for a while."""

import threading
from pathlib import Path
from typing import NamedTuple

from backends.client import EngineProcess
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Embed, LoadEmbedder
from backends.protocol.results import Vectors
from desktop.documents.settings import EMBEDDER
from desktop.models.model import Model
from desktop.models.registry import ModelRegistry

_IDLE_S = 300


class Prefixes(NamedTuple):
    query: str = ""
    passage: str = ""


# What each family was trained to see first, by a part of its name.
_PREFIXES = {
    "embeddinggemma": Prefixes("task: search result | query: ", "title: none | text: "),
    "nomic-embed": Prefixes("search_query: ", "search_document: "),
    "e5-": Prefixes("query: ", "passage: "),
    "-en-v1.5": Prefixes("Represent this sentence for searching relevant passages: "),
}


def prefixes_of(model: Model) -> Prefixes:
    return next((row for sign, row in _PREFIXES.items() if sign in model.title.lower()), Prefixes())


def embedding_models(registry: ModelRegistry) -> list[Model]:
    """The chosen one first."""
    chosen, found = registry.settings.get(EMBEDDER), registry.embedders()
    if chosen and all(model.name != chosen for model in found) and Path(chosen).is_file():
        found.append(Model(chosen, chosen, "llama.cpp", kind="embedding"))
    return sorted(found, key=lambda model: model.name != chosen)


class Embedder:
    """Any thread may call it. Calls take turns."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: EngineProcess | None = None
        self._path = ""
        self._idle: threading.Timer | None = None

    def embed(self, model: Model, request: Embed, cancel: CancelToken) -> Vectors:
        with self._lock:
            if self._idle:
                self._idle.cancel()
            try:
                if not (self._process and self._process.alive and self._path == model.path):
                    self._process, self._path = self._start(model, cancel), model.path
                return self._process.run(request, lambda _: None, cancel)
            finally:
                self._idle = threading.Timer(_IDLE_S, self.close)
                self._idle.daemon = True
                self._idle.start()

    def _start(self, model: Model, cancel: CancelToken, on_gpu: bool = True) -> EngineProcess:
        self.close()
        process = self._process = EngineProcess()
        try:
            process.run(LoadEmbedder(model.path, on_gpu), lambda _: None, cancel)
        except HomespunError:
            process.close()
            if not on_gpu:
                raise
            return self._start(model, cancel, on_gpu=False)
        return process

    def close(self) -> None:
        if process := self._process:
            process.close()
