"""Ranks short names, such as titles and commands, by how well a few typed letters match them."""

import re
from collections.abc import Iterable
from enum import IntEnum
from itertools import islice

from desktop.store.words import folded

_MOST_TERMS, _LONGEST_LOOSE, _SHORTEST_MISTYPED = 12, 20, 5
_WORD_START = re.compile(r"(?<=[^\w ])(?=\w)|(?<=_)")


class Match(IntEnum):
    """The best first."""

    WHOLE = 0
    START = 1
    WORD_STARTS = 2
    INSIDE_WORDS = 3
    LOOSE = 4


def _spaced(text: str) -> str:
    """With a space before each word, also after punctuation, so that `in` finds a word's start."""
    return " " + " ".join(_WORD_START.sub(" ", folded(text)).split())


def _loosely(term: str) -> str:
    """A pattern for the term as initials, its skeleton or a slip of the hand."""
    if not 1 < len(term) <= _LONGEST_LOOSE:
        return re.escape(term)
    first, *rest = map(re.escape, term)
    ways = [
        "".join(f"(?>.*? {letter})" for letter in rest),  # "ntc": New temporary chat
        "".join(f"[^ {letter}]*+{letter}" for letter in rest),  # "tmp": temporary
        "".join(f" ?{letter}" for letter in rest),  # "newchat"
    ]
    if len(term) >= _SHORTEST_MISTYPED:
        for at in range(len(rest)):
            before, after = "".join(rest[:at]), rest[at + 1 :]
            ways.append(f"{before}[^ ]?{''.join(after)}")  # a wrong letter, or one too many
            ways.append(before + "".join([*after[:1], rest[at], *after[1:]]))  # two swapped
    return f" {first}(?:{'|'.join(ways)})"


class Names:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names: list[str] = []
        self.extend(names)

    def extend(self, names: Iterable[str]) -> None:
        self._names += map(_spaced, names)

    def best(self, query: str, most: int) -> list[tuple[Match, int]]:
        """Their indexes. Names that match equally well keep the order that they were given in."""
        names, whole = self._names, _spaced(query)
        terms = whole.split()[:_MOST_TERMS]

        inside = list(range(len(names)))
        for term in terms:
            inside = [at for at in inside if term in names[at]]
        starts = inside
        for start in (f" {term}" for term in terms):
            starts = [at for at in starts if start in names[at]]
        first = [at for at in starts if names[at].startswith(whole)]
        tiers = [[at for at in first if names[at] == whole], first, starts, inside]
        if len(inside) < most:
            loose: Iterable[int] = range(len(names))
            for term in sorted(terms, key=len, reverse=True):
                search = re.compile(_loosely(term)).search
                loose = [at for at in loose if term in names[at] or search(names[at])]
            tiers.append(list(loose))
        found: dict[int, Match] = {}
        for match, tier in zip(Match, tiers, strict=False):
            found |= dict.fromkeys([at for at in tier[:most] if at not in found], match)
        return [(match, at) for at, match in islice(found.items(), most)]
