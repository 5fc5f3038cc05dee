"""One score from keywords and meaning. The weights were chosen on the tuning sets."""

from typing import NamedTuple

import numpy as np

from desktop.documents.search.keywords import Matches
from desktop.documents.search.scope import Scores

_KEYWORDS_WEIGHT = 0.25  # standard deviations of similarity, for each point of BM25
_COVERED_WEIGHT, _COVERED_POWER = 1.5, 6
_RUNNERS_UP = 20
# The tuning sets are English, where a model is at its best, so elsewhere meaning counts for less.
_FOREIGN_MEANING_WEIGHT = 0.5
_SCRAP_SIZE = 400  # characters. A scrap is near many questions, and answers few.
_DECISIVE = 2.5  # for the best keyword match, above which a question is not expanded
_GUESSED_WORDS_WEIGHT = 0.25
_RERANKER_WEIGHT = 0.7  # for each logit


class Evidence(NamedTuple):
    by_words: Matches
    cosines: Scores | None


def fused(evidence: Evidence, sizes: Scores, is_foreign: bool, knows_language: bool) -> Scores:
    """A part number or a quotation wins by its words. A paraphrase, whose words match many passages
    a little, wins by its meaning. A passage with neither for it scores minus infinity."""
    by_words, cosines = evidence
    if cosines is None:
        return np.where(by_words.scores > 0, _weighed(by_words), -np.inf)
    by_meaning = _standardised(cosines) - np.clip(1 - sizes / _SCRAP_SIZE, 0, 1)
    if not knows_language:  # then meaning only orders the passages that no keyword matches
        return np.where(by_words.scores > 0, _weighed(by_words), by_meaning - by_meaning.max())
    return _weighed(by_words) + by_meaning * np.float32(_FOREIGN_MEANING_WEIGHT**is_foreign)


def is_decisive(by_words: Matches) -> bool:
    return bool(_weighed(by_words).max() >= _DECISIVE)


def expanded(asked: Evidence, guessed: Evidence) -> Evidence:
    by_words = asked.by_words.plus(guessed.by_words, _GUESSED_WORDS_WEIGHT)
    if asked.cosines is None or guessed.cosines is None:
        return Evidence(by_words, asked.cosines)
    return Evidence(by_words, _standardised(asked.cosines) + _standardised(guessed.cosines))


def _standardised(cosines: Scores) -> Scores:
    scores: Scores = (cosines - cosines.mean()) / (cosines.std() or 1)
    return scores


def _weighed(by_words: Matches) -> Scores:
    """Keywords count by how far their best match stands out from the runners-up, and far more in a
    passage that has nearly all of the question's words."""
    scores = by_words.scores
    if not (best := scores.max()):
        return scores
    has_enough = len(scores) >= _RUNNERS_UP
    runner_up = np.partition(scores, -_RUNNERS_UP)[-_RUNNERS_UP] if has_enough else 0
    weights = _KEYWORDS_WEIGHT + _COVERED_WEIGHT * by_words.coverage**_COVERED_POWER
    weighted: Scores = scores * weights * max(1 - runner_up / best, 0.1)
    return weighted


def reranked(first: Scores, logits: list[float]) -> Scores:
    """The first search keeps a say, because a small reranker is often wrong off its own ground."""
    return first + _RERANKER_WEIGHT * np.array(logits, np.float32)
