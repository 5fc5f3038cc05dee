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
_MOST_SUBWORD_POSTINGS = 250_000  # the rarest are taken first, and the rest add little but time


class Matches(NamedTuple):
    scores: Scores
    most: float  # what a passage of ordinary length would score with each term once


def match(scope: Scope, question: str) -> Matches:
    """A long question is matched by its end, which is where people ask."""
    words, subwords = terms.asked(question)
    by_words = _by_words(scope, scope.index.stems(words[-_MOST_WORDS:]))
    if not scope.is_foreign.any():
        return by_words
    by_subwords = _by_subwords(scope, subwords[-_MOST_SUBWORDS:])
    if not by_subwords.most:
        return by_words
    share = _SUBWORDS_SHARE * scope.is_foreign
    scaled = by_subwords.scores * (by_words.most / by_subwords.most)
    return Matches(
        ((1 - share) * by_words.scores + share * scaled).astype(np.float32), by_words.most
    )


def _by_words(scope: Scope, stems: Sequence[str]) -> Matches:
    found = {stem: _occurrences(scope, "words", stem) for stem in stems}
    total = _Total(scope, len(scope))
    for each in found.values():
        total.add(each)
    for first, second in dict.fromkeys(pairwise(stems)):
        if first != second and len(pairs := _followed(found[first], found[second])):
            total.add(pairs, _PAIR_WEIGHT, counts=False)
    return Matches(total.scores, total.most)


def _by_subwords(scope: Scope, subwords: Sequence[str]) -> Matches:
    frequencies = {each: scope.index.frequency("subwords", each) for each in subwords}
    total, room = _Total(scope, int(scope.is_foreign.sum())), _MOST_SUBWORD_POSTINGS
    for subword in sorted(frequencies, key=frequencies.__getitem__):
        if room < 0:
            break
        total.add(_occurrences(scope, "subwords", subword))
        room -= frequencies[subword]
    return Matches(total.scores, total.most)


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
        self.scores, self.most = np.zeros(len(scope), np.float32), 0.0
        self._among = among
        self._damping = _K1 * (1 - _B + _B * scope.sizes / scope.sizes.mean())

    def add(self, occurrences: Numbers, weight: float = 1, counts: bool = True) -> None:
        numbers = occurrences >> OFFSET_BITS + 1
        starts = np.flatnonzero(np.diff(numbers, prepend=-1))
        rarity = math.log(1 + (self._among - len(starts) + 0.5) / (len(starts) + 0.5))
        self.most += rarity * counts
        if len(starts):
            in_title = occurrences >> OFFSET_BITS & 1
            times = np.add.reduceat(1 + (_TITLE_WEIGHT - 1) * in_title, starts)
            saturated = times * (_K1 + 1) / (times + self._damping[numbers[starts]])
            self.scores[numbers[starts]] += weight * rarity * saturated
