"""One score from keywords and meaning. The weights were chosen on the tuning sets."""

import numpy as np

from desktop.documents.search.scope import Scores

_KEYWORDS_WEIGHT = 6.0  # in standard deviations of similarity, for a match that stands alone
_RUNNERS_UP = 20
_SCRAP_SIZE = 400  # characters. A scrap is near many questions, and answers few.
_UNSURE_WEIGHT = 0.01  # of meaning in a language that the model does not know: it breaks ties
_RERANKER_WEIGHT = 0.35  # for each logit


def fused(by_words: Scores, cosines: Scores, sizes: Scores, knows_language: bool) -> Scores:
    """A part number or a quotation wins by its words. A paraphrase, whose words match many passages
    a little, wins by its meaning."""
    by_meaning = (cosines - cosines.mean()) / (cosines.std() or 1)
    by_meaning -= np.clip(1 - sizes / _SCRAP_SIZE, 0, 1)
    return weighed(by_words) + by_meaning * np.float32(1 if knows_language else _UNSURE_WEIGHT)


def weighed(by_words: Scores) -> Scores:
    """Keywords count by how far their best match stands out from the runners-up."""
    if not (best := by_words.max()):
        return by_words
    has_enough = len(by_words) >= _RUNNERS_UP
    runner_up = np.partition(by_words, -_RUNNERS_UP)[-_RUNNERS_UP] if has_enough else 0
    weighted: Scores = by_words * (_KEYWORDS_WEIGHT * max(1 - runner_up / best, 0.1) / best)
    return weighted


def reranked(first: Scores, logits: list[float]) -> Scores:
    """The first search keeps a say, because a small reranker is often wrong off its own ground."""
    return first + _RERANKER_WEIGHT * np.array(logits, np.float32)
