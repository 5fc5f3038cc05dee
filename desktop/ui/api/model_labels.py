"""What a menu calls each model."""

from collections import Counter
from collections.abc import Sequence

from desktop.models.catalogue import friendly_title
from desktop.models.model import Model

_LONGEST = 40  # a button is as wide as its text


def short_title(name: str) -> str:
    title = friendly_title(name)
    return title if len(title) <= _LONGEST else f"{title[: _LONGEST - 1]}…"


def model_labels(models: Sequence[Model]) -> dict[str, str]:
    """By name. Versions of one model are told apart."""
    counts = Counter(short_title(each.name) for each in models)

    def label(model: Model) -> str:
        title = short_title(model.name)
        more = [model.quantisation, model.source] * (counts[title] > 1)
        return " · ".join(filter(None, [title, *more]))

    return {each.name: label(each) for each in models}
