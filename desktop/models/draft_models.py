"""Which installed model would suit another as its draft model."""

import contextlib
import math
from collections.abc import Iterable
from pathlib import Path

from backends.formats.metadata import read_config
from backends.formats.model_config import ModelConfig
from backends.formats.vocabulary import first_tokens
from backends.planning.drafting import has_head
from backends.protocol.failure import HomespunError
from desktop.models.model import Model

# Of the weights that a step reads. A larger one guesses better, but its guesses cost too much.
_BEST_SHARE, _LARGEST_SHARE = 1 / 12, 1 / 5
_PADDING = 0.01  # by which the vocabularies of one family differ in size


def suggested_draft_model(
    model: Model, config: ModelConfig, installed: Iterable[Model]
) -> Model | None:
    """It reads headers. A model with an MTP head has a better drafter already."""
    if has_head(config):
        return None
    shares: dict[Model, float] = {}
    for other in installed:
        is_usable = other.engine == model.engine and other.kind == "chat" and not other.problem
        if is_usable and other.size < config.weight_bytes / 2:
            with contextlib.suppress(HomespunError, OSError):
                its = read_config(Path(other.path))
                share = its.step_bytes / config.step_bytes
                is_alike = abs(its.vocabulary_size / config.vocabulary_size - 1) <= _PADDING
                if is_alike and share <= _LARGEST_SHARE:
                    shares[other] = share
    ours = first_tokens(Path(model.path)) if shares else []
    ranked = sorted(shares, key=lambda each: abs(math.log(shares[each] / _BEST_SHARE)))
    return next((each for each in ranked if ours and first_tokens(Path(each.path)) == ours), None)
