"""The names that a model answers to. They are only compared, and never read as paths."""

import re
from collections.abc import Sequence

from desktop.models import catalogue
from desktop.models.model import Model

_LATEST = ":latest"
_HUB = re.compile(r"^(hf\.co|huggingface\.co)/")
_FROM_OLLAMA = "ollama/"


def matching(name: str, models: Sequence[Model]) -> list[Model]:
    """Those that the name fits best: as their id, as a short name, or as Ollama would write one."""
    wanted = name.casefold()
    bare = _HUB.sub("", wanted).removesuffix(_LATEST)
    entry = catalogue.named(bare) or catalogue.named_in_ollama(bare)
    starters = [each for each in models if entry and catalogue.entry_for(each.repository) is entry]
    fits = (
        [each for each in models if each.name.casefold() == wanted],
        [each for each in models if wanted in _short_names(each)],
        [each for each in models if bare == _untagged(each)],
        [each for each in models if bare in _short_names(each)],
        [each for each in starters if entry and each.quantisation == entry.quantisation],
        starters,
    )
    # A name that one app's model has outright is not lost to another's short name.
    return next((each for each in fits if len(each) == 1), None) or next(filter(None, fits), [])


def ollama_name(model: Model, models: Sequence[Model]) -> str:
    """As Ollama's apps expect it, with a tag and no path, if that names no other of `models`."""
    is_path = not (model.repository or model.name.startswith(_FROM_OLLAMA))
    name = model.title if is_path else model.name.removeprefix(_FROM_OLLAMA)
    name += _LATEST * (":" not in name)
    return name if [each.name for each in matching(name, models)] == [model.name] else model.name


def _untagged(model: Model) -> str:
    return model.name.casefold().removeprefix(_FROM_OLLAMA).removesuffix(_LATEST)


def _short_names(model: Model) -> list[str]:
    return [each.casefold() for each in (model.title, model.repository) if each]
