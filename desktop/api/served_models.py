"""Which model a request means, and when it may have it. One is loaded at a time."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from desktop.documents.settings import STARTERS
from desktop.inference.embedder import Embedder, embedding_models
from desktop.inference.runner import LoadedModel, ModelRunner
from desktop.models.model import Model
from desktop.models.registry import ModelRegistry
from desktop.models.resolve import resolve

DEFAULT = "default"


class Owner(Protocol):
    """Whoever has the host: the window, or `homespun serve`. Called from any thread."""

    def usual_models(self) -> dict[str, Model]:
        """Its own model, by each name that it has there."""

    def lend(self, model: Model, cancel: CancelToken) -> AbstractContextManager[LoadedModel]: ...


class SoleOwner:
    def __init__(self, host: ModelRunner, registry: ModelRegistry, flags: LoadOptions) -> None:
        self._host, self._registry, self._flags = host, registry, flags
        self._names: dict[str, Model] = {}

    def adopt(self, model: Model, asked_as: str, listener: Listener) -> None:
        self._load(model, listener)
        self._names = {model.name: model, asked_as: model}

    def usual_models(self) -> dict[str, Model]:
        return self._names

    @contextlib.contextmanager
    def lend(self, model: Model, cancel: CancelToken) -> Iterator[LoadedModel]:
        yield self._load(model, lambda _: None)

    def _load(self, model: Model, listener: Listener) -> LoadedModel:
        options = self._flags.over(self._registry.settings_for(model.name).load)
        # Not cancelled: an editor drops a request at each key, and the model would never load.
        return self._host.load(model, options, listener, CancelToken())


class ServedModels:
    def __init__(self, registry: ModelRegistry, owner: Owner, embedder: Embedder) -> None:
        self.registry, self._owner, self.embedder = registry, owner, embedder
        self.served_embedder: Model | None = None  # from the command line
        self._found: dict[str, Model] = {}
        self._line: deque[tuple[str, object]] = deque()  # a model's path for each request
        self._moved = threading.Condition()

    def models(self) -> list[Model]:
        usual = list(self._owner.usual_models().values())[:1]
        others = (each for each in self.registry.models() if not each.problem)
        return usual + [each for each in others if not usual or each.name != usual[0].name]

    def listed(self, name: str | None) -> Model:
        """A name is only ever compared with the list. It is never read as a path or an address."""
        usual = self._owner.usual_models()
        if name in usual:
            return usual[name]
        models = self.models()
        if name in (None, "", DEFAULT) and (usual or len(models) == 1):
            return models[0]
        return _named(name, models, "Use an id from GET /v1/models.")

    def embedders(self) -> list[Model]:
        served = [self.served_embedder] if self.served_embedder else []
        return list({m.name: m for m in (*served, *embedding_models(self.registry))}.values())

    def embedding_model(self, name: str | None) -> Model:
        if (models := self.embedders()) and name in (None, "", DEFAULT):
            return models[0]
        remedy = f"`homespun pull {STARTERS[0].name}` fetches an embedding model."
        return _named(name, models, f"For embeddings, use {models[0].name}." if models else remedy)

    def find(self, name: str | None, cancel: CancelToken) -> Model:
        usual, key = self._owner.usual_models(), name or DEFAULT
        if usual and key in (DEFAULT, *usual):
            return next(iter(usual.values()))
        if (model := self._found.get(key)) and Path(model.path).exists():
            return model
        model = self.listed(name)
        if model not in usual.values():  # one in the hub's cache may need converting
            model = resolve(model.choice, self.registry, lambda _: None, cancel, offline=True)
        self._found[key] = model
        return model

    @contextlib.contextmanager
    def lend(self, model: Model, cancel: CancelToken) -> Iterator[LoadedModel]:
        """Requests for one model run together. One for another waits for all that came before."""
        place = (model.path, object())

        def may_go() -> bool:
            first_other = next(each for each in self._line if each is place or each[0] != place[0])
            return first_other is place or cancel.cancelled

        def wake() -> None:
            with self._moved:
                self._moved.notify_all()

        try:
            with cancel.on_cancel(wake), self._moved:
                self._line.append(place)
                self._moved.wait_for(may_go)
            cancel.check()
            with self._owner.lend(model, cancel) as loaded:
                yield loaded
        finally:
            with self._moved:
                self._line.remove(place)
                self._moved.notify_all()


def _named(name: str | None, models: list[Model], remedy: str) -> Model:
    wanted = (name or "").casefold()
    for found in (
        [each for each in models if each.name.casefold() == wanted],
        [each for each in models if wanted in _short_names(each)],
    ):
        if len(found) == 1:
            return found[0]
    message = f"No single installed model is named “{(name or DEFAULT)[:200]}”."
    raise HomespunError("not_found", message, remedy)


def _short_names(model: Model) -> list[str]:
    return [each.casefold() for each in (model.title, model.repository) if each]
