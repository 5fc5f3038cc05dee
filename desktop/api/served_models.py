"""Which model a request means, the context that it would get, and its lease from the pool."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from backends.formats.metadata import KIND_NAMES
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions, ModelKind
from backends.protocol.requests import ChatCache, Priority
from desktop.api import model_files
from desktop.api.model_names import matching
from desktop.api.settings import FALLBACK_MODEL
from desktop.documents.settings import STARTERS
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.lease import R
from desktop.inference.pool import ModelPool
from desktop.inference.search_models import EncoderRunner
from desktop.models import for_search
from desktop.models.for_search import SearchKind
from desktop.models.model import Model, default_engine
from desktop.models.registry import ModelRegistry
from desktop.models.resolve import resolve
from desktop.speech import models as speech

DEFAULT = "default"
_USE_AN_ID = "Use an id from GET /v1/models."
_OR_A_FALLBACK = (
    " Or choose a model for unknown names: on the API page, or with `--fallback-model`."
)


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
        self.given_auxiliary: Model | None = None  # from the command line
        self.fallback: str | None = None  # from the command line, in place of the setting
        self._found: dict[str, Model] = {}

    def models(self) -> list[Model]:
        """The chat models, with the default one first."""
        usual = list(self._usual().values())[:1]
        others = (each for each in self.registry.models() if not each.problem)
        return usual + [each for each in others if not usual or each.name != usual[0].name]

    def search_models(self, kind: SearchKind) -> list[Model]:
        return self._given_first(kind, for_search.available(self.registry, kind))

    def _speech_models(self) -> list[Model]:
        return self._given_first("speech", speech.installed(self.registry))

    def _given_first(self, kind: ModelKind, others: list[Model]) -> list[Model]:
        if (given := self.given_auxiliary) and given.kind == kind:
            return [given, *(each for each in others if each.name != given.name)]
        return others

    def everything(self) -> list[Model]:
        search = self.search_models("embedding") + self.search_models("reranking")
        return self.models() + search + self._speech_models()

    def listed(self, name: str | None) -> Model:
        """A chat model, by a name of its own."""
        usual = self._usual()
        if name and name in usual:
            return usual[name]
        models = self.models()
        if name in (None, "", DEFAULT) and (usual or len(models) == 1):
            return models[0]
        return _named(name, models, "chat ", _USE_AN_ID)

    def listed_of_any_kind(self, name: str | None) -> Model:
        if name and name != DEFAULT and name not in self._usual():
            return _named(name, self.everything(), "", _USE_AN_ID)
        return self.listed(name)

    def described(self, name: str | None) -> Model:
        """The model of any kind that would answer to a name. Apps ask before they chat."""
        is_unknown = self._fallback and not matching(name or DEFAULT, self.everything())
        is_other = is_unknown and name and name not in (DEFAULT, *self._usual())
        return self.listed_of_any_kind(self._fallback if is_other else name)

    @property
    def _fallback(self) -> str:
        return (
            self.registry.settings.get(FALLBACK_MODEL) if self.fallback is None else self.fallback
        )

    def search_model(self, name: str | None, kind: SearchKind) -> Model:
        if (models := self.search_models(kind)) and name in (None, "", DEFAULT):
            return models[0]
        remedy = f"`homespun pull {STARTERS[kind][0].name}` fetches {KIND_NAMES[kind]}."
        purpose = "embeddings" if kind == "embedding" else "reranking"
        remedy = f"For {purpose}, use {models[0].name}." if models else remedy
        return _named(name, models, f"{kind} ", remedy)

    def speech_model(self, name: str) -> Model:
        """OpenAI's own names, which many apps cannot change, mean the chosen one."""
        models = self._speech_models()
        if name in ("", DEFAULT, "whisper-1") or re.fullmatch("gpt-.*transcribe", name):
            return models[0] if models else speech.chosen(self.registry)
        remedy = "Use whisper-1 for the chosen one, or fetch it with `homespun pull`."
        return _named(name, models, "speech ", remedy)

    def find(self, name: str | None, cancel: CancelToken) -> Model:
        """The chat model that answers to a name, which may be the fallback."""
        try:
            return self._find(name, cancel)
        except HomespunError as error:
            if error.failure.kind != "not_found":
                raise
            failure = error.failure
        if found := matching(name or DEFAULT, self.everything()):
            if found[0].kind == "chat":  # several fit, and the fallback may be none of them
                raise HomespunError.of(failure)
            message = f"{found[0].name} is {KIND_NAMES[found[0].kind]}, and cannot chat."
            remedy = "Use a chat model from GET /v1/models."
            raise HomespunError("not_found", message, remedy, code="not_a_chat_model")
        if fallback := self._fallback:
            return self._find(fallback, cancel)
        raise HomespunError.of(replace(failure, remedy=failure.remedy + _OR_A_FALLBACK))

    def _find(self, name: str | None, cancel: CancelToken) -> Model:
        usual, key = self._usual(), name or DEFAULT
        if usual and key in (DEFAULT, *usual):
            return next(iter(usual.values()))
        if (model := self._found.get(key.casefold())) and Path(model.path).exists():
            return model
        model = self.listed(name)
        if model not in usual.values():  # one in the hub's cache may need converting
            model = resolve(model.choice, self.registry, lambda _: None, cancel, offline=True)
        self._found[key.casefold()] = model
        return model

    def context_length(self, model: Model) -> int | None:
        """What a request would get: the loaded model's, else the memory plan's. It reads files,
        and the first call asks the engine for its GPUs. None for a model that cannot be read."""
        try:
            if model.kind != "chat":
                return model_files.search_context(model)
            options = self._options_for(model)
            for runner in self.pool.loaded(ChatRunner):
                if (runner.model.identity, runner.options) == (model.identity, options):
                    return runner.info.context
            return options.context or self._planned_context(model, options)
        except (HomespunError, OSError):
            return None

    def _planned_context(self, model: Model, options: LoadOptions) -> int:
        config, options = model_files.config_of(model), options.over(model.defaults.load)
        engine = default_engine() if model.engine == "mlx" else model.engine  # it may be converted
        plan = self.pool.account.plan(config, engine, options, CancelToken())
        if plan.fit == "too_large":  # a context that came with the model then gives way
            options = replace(options, context=None)
            plan = self.pool.account.plan(config, engine, options, CancelToken())
        return plan.context

    @contextlib.contextmanager
    def acquire(
        self,
        model: Model,
        cancel: CancelToken,
        listener: Listener = lambda _: None,
        client: str = "",
        least_context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> Iterator[ChatRunner]:
        """The model is loaded again only if its context is below `least_context`."""
        options = self._options_for(model)
        least = (
            min(least_context, model_files.config_of(model).trained_context) if least_context else 0
        )
        # Beside other models it may get less than was planned, so the first try can fall short.
        is_enough = not least or least <= (self.context_length(model) or 0)
        for asked in (0, least) if is_enough else (least,):
            lease = self.pool.request(ChatRunner, model, options, Priority.API, client, asked)
            with lease:
                runner = lease.wait(listener, cancel)
                if asked or runner.info.context >= least:
                    yield self._kept(runner, keep_alive_s)
                    return

    @contextlib.contextmanager
    def acquire_for_search(
        self, model: Model, cancel: CancelToken, client: str, keep_alive_s: float | None
    ) -> Iterator[EncoderRunner]:
        with self.pool.request(EncoderRunner, model, LoadOptions(), Priority.API, client) as lease:
            yield self._kept(lease.wait(lambda _: None, cancel), keep_alive_s)

    def dismiss(self, name: str | None) -> Model:
        """It unloads once it is idle, unless the person uses it too."""
        loaded = [each.runner.model for each in self.pool.occupants()]
        found = matching(name, loaded) if name else []
        model = found[0] if len(found) == 1 else self.described(name)
        self.pool.keep_alive(model.path, 0)
        return model

    def _kept(self, runner: R, keep_alive_s: float | None) -> R:
        if keep_alive_s is not None:
            self.pool.keep_alive(runner.model.path, keep_alive_s)
        return runner


def _named(name: str | None, models: list[Model], sort: str, remedy: str) -> Model:
    if len(found := matching(name or DEFAULT, models)) == 1:
        return found[0]
    # Ollama's apps look for the words "not found".
    problem = "is the name of several" if found else "was not found among the"
    message = f"“{(name or DEFAULT)[:200]}” {problem} installed {sort}models."
    raise HomespunError("not_found", message, remedy)
