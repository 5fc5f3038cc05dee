"""Which model a request means, and its lease from the pool."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.requests import ChatCache, Priority
from desktop.documents.settings import STARTERS
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.pool import ModelPool
from desktop.inference.search_models import SearchModel
from desktop.models import for_search
from desktop.models.model import Model
from desktop.models.registry import ModelRegistry
from desktop.models.resolve import resolve

DEFAULT = "default"


class ServedModels:
    """Any thread may call it."""

    def __init__(
        self,
        registry: ModelRegistry,
        pool: ModelPool,
        usual: Callable[[], Mapping[str, Model]],  # the default model, by each name that it has
        options_for: Callable[[Model], LoadOptions],
        prefix_cache: Callable[[], ChatCache | None],
    ) -> None:
        self.registry, self.pool, self.prefix_cache = registry, pool, prefix_cache
        self._usual, self._options_for = usual, options_for
        self.served_embedder: Model | None = None  # from the command line
        self._found: dict[str, Model] = {}

    def models(self) -> list[Model]:
        usual = list(self._usual().values())[:1]
        others = (each for each in self.registry.models() if not each.problem)
        return usual + [each for each in others if not usual or each.name != usual[0].name]

    def listed(self, name: str | None) -> Model:
        """A name is only ever compared with the list. It is never read as a path or an address."""
        usual = self._usual()
        if name and name in usual:
            return usual[name]
        models = self.models()
        if name in (None, "", DEFAULT) and (usual or len(models) == 1):
            return models[0]
        return _named(name, models, "Use an id from GET /v1/models.")

    def embedders(self) -> list[Model]:
        served = [self.served_embedder] if self.served_embedder else []
        return list(
            {
                m.name: m for m in (*served, *for_search.available(self.registry, "embedding"))
            }.values()
        )

    def embedder(self, name: str | None) -> SearchModel:
        return SearchModel(self.pool, self._embedding_model(name), Priority.API)

    def _embedding_model(self, name: str | None) -> Model:
        if (models := self.embedders()) and name in (None, "", DEFAULT):
            return models[0]
        remedy = f"`homespun pull {STARTERS['embedding'][0].name}` fetches an embedding model."
        return _named(name, models, f"For embeddings, use {models[0].name}." if models else remedy)

    def find(self, name: str | None, cancel: CancelToken) -> Model:
        usual, key = self._usual(), name or DEFAULT
        if usual and key in (DEFAULT, *usual):
            return next(iter(usual.values()))
        if (model := self._found.get(key)) and Path(model.path).exists():
            return model
        model = self.listed(name)
        if model not in usual.values():  # one in the hub's cache may need converting
            model = resolve(model.choice, self.registry, lambda _: None, cancel, offline=True)
        self._found[key] = model
        return model

    def acquire(
        self, model: Model, cancel: CancelToken, listener: Listener = lambda _: None
    ) -> AbstractContextManager[ChatRunner]:
        options = self._options_for(model)
        return self.pool.acquire(ChatRunner, model, options, Priority.API, listener, cancel)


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
