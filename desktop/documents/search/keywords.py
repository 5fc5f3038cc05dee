"""BM25 over a scope. SQLite keeps the postings, but its own ranking would count a word's rarity
over every file ever attached, and cannot weigh one term of a query against another."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from desktop.documents.search import terms
from desktop.documents.search.scope import Numbers, Scope, Scores
from desktop.store.passages import OFFSET_BITS, TermKind

_K1, _B = 1.0, 0.5
_TITLE_WEIGHT = 1.5
_PAIR_WEIGHT = 0.15  # of two words that follow each other in the question and in the passage
_PAIR_REACH = 6  # words
_SUBWORDS_SHARE = 0.6  # in a passage that has them
_MOST_WORDS, _MOST_SUBWORDS = 48, 160
# In text that is not English, which has no stop list. The commonest terms add little but time.
_MOST_POSTINGS: dict[TermKind, int] = {"words": 40_000, "subwords": 120_000}


class Matches(NamedTuple):
    scores: Scores
    coverage: Scores  # the share of the question that each passage has, by its terms' rarity
    most: float  # what a passage of ordinary length would score with each term once

    def plus(self, other: "Matches", weight: float) -> "Matches":
        """With other words that count for less, and do not change what the question is."""
        return self._replace(scores=self.scores + np.float32(weight) * other.scores)


def match(scope: Scope, question: str) -> Matches:
    """A long question is matched by its end, which is where people ask."""
    words, subwords = terms.asked(question)
    stems = scope.index.stems(words[-_MOST_WORDS:])
    if not scope.is_foreign.any():
        return _by_words(scope, stems)
    if scope.is_foreign.mean() > 0.5:
        stems = _rarest(scope, "words", stems)
    by_words = _by_words(scope, stems)
    by_subwords = _by_subwords(scope, subwords[-_MOST_SUBWORDS:])
    if not by_subwords.most:
        return by_words
    share = np.float32(_SUBWORDS_SHARE) * scope.is_foreign
    scaled = by_subwords.scores * np.float32(by_words.most / by_subwords.most)
    coverage = np.maximum(by_words.coverage, by_subwords.coverage)
    return Matches((1 - share) * by_words.scores + share * scaled, coverage, by_words.most)


def _by_words(scope: Scope, stems: Sequence[str]) -> Matches:
    found = {stem: _occurrences(scope, "words", stem) for stem in stems}
    total = _Total(scope, len(scope))
    for each in found.values():
        total.add(each)
    for first, second in dict.fromkeys(pairwise(stems)):
        if first != second and len(pairs := _followed(found[first], found[second])):
            total.add_pair(pairs)
    return total.matches()


def _by_subwords(scope: Scope, subwords: Sequence[str]) -> Matches:
    total = _Total(scope, int(scope.is_foreign.sum()))
    for subword in dict.fromkeys(_rarest(scope, "subwords", subwords)):
        total.add(_occurrences(scope, "subwords", subword))
    return total.matches()


def _rarest(scope: Scope, kind: TermKind, asked: Sequence[str]) -> list[str]:
    """In their order. The rarest that occurs at all is always among them."""
    most, spent, taken = _MOST_POSTINGS[kind], 0, set()
    frequencies = {term: scope.index.frequency(kind, term) for term in set(asked)}
    for term, frequency in sorted(frequencies.items(), key=lambda each: each[::-1]):
        if spent and spent + frequency > most:
            break
        taken.add(term)
        spent += frequency
    return [term for term in asked if term in taken]


def _occurrences(scope: Scope, kind: TermKind, term: str) -> Numbers:
    """Packed as the index packs them, but with the scope's numbers, and in order."""
    packed = np.fromstring(scope.index.occurrences(kind, term), np.int64, sep=",")
    numbers = scope.numbers(packed >> OFFSET_BITS + 1)
    renumbered = numbers << OFFSET_BITS + 1 | packed & (2 << OFFSET_BITS) - 1
    return np.sort(renumbered[numbers >= 0], kind="stable")


def _followed(first: Numbers, second: Numbers) -> Numbers:
    if not len(second):
        return second
    gaps = second[np.minimum(np.searchsorted(second, first), len(second) - 1)] - first
    return first[(gaps > 0) & (gaps <= _PAIR_REACH)]


class _Total:
    def __init__(self, scope: Scope, among: int) -> None:
        self._scores, self._covered = np.zeros((2, len(scope)), np.float32)
        self._among, self._most = among, 0.0
        self._damping = _K1 * (1 - _B + _B * scope.sizes / scope.sizes.mean())

    def add(self, occurrences: Numbers) -> None:
        numbers, rarity = self._score(occurrences, 1)
        self._covered[numbers] += rarity
        self._most += rarity

    def add_pair(self, occurrences: Numbers) -> None:
        self._score(occurrences, _PAIR_WEIGHT)

    def matches(self) -> Matches:
        return Matches(self._scores, self._covered / np.float32(self._most or 1), self._most)

    def _score(self, occurrences: Numbers, weight: float) -> tuple[Numbers, float]:
        """The passages that have the term, and its inverse document frequency."""
        starts = np.flatnonzero(np.diff(occurrences >> OFFSET_BITS + 1, prepend=-1))
        numbers = occurrences[starts] >> OFFSET_BITS + 1
        rarity = math.log(1 + (self._among - len(starts) + 0.5) / (len(starts) + 0.5))
        if len(starts):
            in_title = occurrences >> OFFSET_BITS & 1
            times = np.add.reduceat(1 + (_TITLE_WEIGHT - 1) * in_title, starts)
            self._scores[numbers] += (
                weight * rarity * times * (_K1 + 1) / (times + self._damping[numbers])
            )
        return numbers, rarity
