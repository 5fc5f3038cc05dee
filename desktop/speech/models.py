"""Which speech model is used, and which one this computer should get."""

from pathlib import Path

from backends.formats.metadata import KIND_NAMES, kind_of
from backends.hardware import cores, system
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from desktop.models.model import Model, ModelChoice, Starter
from desktop.models.registry import ModelRegistry
from desktop.models.resolve import resolve
from desktop.speech.settings import SPEECH_MODEL

TINY, BASE, SMALL, TURBO = STARTERS = (
    Starter("openai/whisper-tiny:Q8_0", "Whisper tiny, the quickest", 154_000_000),
    Starter("openai/whisper-base:Q8_0", "Whisper base, quick", 293_000_000),
    Starter("openai/whisper-small:Q8_0", "Whisper small, good in most languages", 970_000_000),
    Starter("openai/whisper-large-v3-turbo:Q8_0", "Whisper turbo, the best", 1_620_000_000),
)
_CORES_FOR_SMALL = 6  # its encoder is 4.5 times base's, which takes two cores about a second


def recommended(has_gpu: bool) -> Starter:
    """The most accurate one that keeps up with dictation, and leaves room for a chat model."""
    memory = system.memory().total
    if has_gpu and memory > 15e9:
        return TURBO
    return SMALL if memory > 7e9 and (has_gpu or cores.thread_count() >= _CORES_FOR_SMALL) else BASE


def installed(registry: ModelRegistry) -> list[Model]:
    """The chosen one first, and then the largest."""
    wanted = registry.settings.get(SPEECH_MODEL)
    ours = (model for model in registry.library.models() if model.kind == "speech")
    return sorted(ours, key=lambda model: (model.name != wanted, -model.size))


def chosen(registry: ModelRegistry) -> Model:
    if models := installed(registry):
        return models[0]
    remedy = f"Get one in Settings, or with `homespun pull {BASE.name.partition(':')[0]}`."
    raise HomespunError(
        "not_found", "There is no speech model yet.", remedy, code="no_speech_model"
    )


def named(name: str, registry: ModelRegistry, listener: Listener, cancel: CancelToken) -> Model:
    """Fetched and converted if need be."""
    model = resolve(ModelChoice(name, "llama.cpp"), registry, listener, cancel)
    if (kind := kind_of(Path(model.path))) != "speech":
        message = (
            f"{name} is {KIND_NAMES[kind] if kind else 'a part of a model'}, not a speech model."
        )
        raise HomespunError("bad_model", message, "Use one such as openai/whisper-base.")
    return model
