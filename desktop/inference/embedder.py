"""Embedding models: how they are run, and what each family expects before a text."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backends.client import EngineProcess
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Embed, LoadEncoder, Priority
from backends.protocol.results import Vectors
from desktop.inference.pool import ModelPool
from desktop.inference.room import Room, RoomTest
from desktop.inference.runner import ModelRunner
from desktop.models.model import Model
from desktop.models.registry import ModelRegistry
from desktop.models.settings import EMBEDDER

if TYPE_CHECKING:
    from desktop.inference.account import MemoryAccount

_WORKING_BYTES = 400_000_000  # the process, its tokenizer and a batch, at EmbeddingGemma 2's shape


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


def chosen_embedding_model(registry: ModelRegistry) -> Model | None:
    is_off = registry.settings.get(EMBEDDER) == ""
    return None if is_off else next(iter(embedding_models(registry)), None)


class EmbeddingRunner(ModelRunner):
    is_auxiliary = True
    keep_alive_s = 300

    def room_test(self, account: "MemoryAccount", cancel: CancelToken) -> RoomTest:
        needed = self._planned_bytes()
        return lambda beside: Room.FULL if account.free_bytes(beside) >= needed else Room.NONE

    def _planned_bytes(self) -> int:
        return Path(self.model.path).stat().st_size + _WORKING_BYTES

    def _start(self, free_bytes: int | None, listener: Listener, cancel: CancelToken) -> None:
        try:
            self._start_process(True, cancel)
        except HomespunError:
            self._start_process(False, cancel)
        self.system_bytes = self._planned_bytes()

    def _start_process(self, on_gpu: bool, cancel: CancelToken) -> None:
        self.process = EngineProcess()
        try:
            self.process.run(LoadEncoder(self.model.path, on_gpu), lambda _: None, cancel)
        except BaseException:
            self.process.close()
            raise


class Embedder(NamedTuple):
    """An embedding model, which is leased from the pool for each call."""

    pool: ModelPool
    model: Model
    priority: Priority

    def embed(self, request: Embed, cancel: CancelToken) -> Vectors:
        with self.pool.acquire(
            EmbeddingRunner, self.model, LoadOptions(), self.priority, lambda _: None, cancel
        ) as runner:
            return runner.process.run(request, lambda _: None, cancel)
