"""Prompt lookup: drafts from the earlier text that a reply is repeating."""

from bisect import bisect_right
from itertools import pairwise

_MATCH_LENGTHS = (3, 4, 6, 10, 20)  # bucket edges; each bucket has its own acceptance rate
_PRIOR_RATES = (0.2, 0.3, 0.45, 0.6, 0.8, 0.93)  # for each bucket, until measured
_MOST_PLACES = 8


class AcceptanceRate:
    """A moving average of how often draft tokens are accepted."""

    def __init__(self, assumed: float) -> None:
        self.value, self._weight = assumed, 4.0

    def note(self, accepted: bool) -> None:
        self._weight = min(self._weight + 1, 40)
        self.value += (accepted - self.value) / self._weight


class PromptLookupDrafter:
    """Drafts what followed the longest earlier match of a growing token list's end.

    Each prediction is compared with the real token, drafted or not, so acceptance rates are
    measured for free.
    """

    def __init__(self, tokens: list[int]) -> None:
        self._tokens = tokens
        self._places: dict[tuple[int, int], list[int]] = {}  # what followed each pair
        self._followed = max(1, len(tokens) - 1)
        for end, pair in enumerate(pairwise(tokens[: self._followed]), 2):
            self._places.setdefault(pair, []).append(end)
        self._rates = [AcceptanceRate(assumed) for assumed in _PRIOR_RATES]
        self._source = self._matched = 0

    def draft(self, most: int) -> tuple[list[int], list[float]]:
        """Draft tokens, and each one's acceptance rate given that those before it are accepted."""
        while self._followed < len(self._tokens):
            self._follow()
        if not self._matched:
            return [], []
        tokens = self._tokens[self._source : self._source + most]
        return tokens, [self._rate(self._matched + n).value for n in range(len(tokens))]

    def _follow(self) -> None:
        tokens, at = self._tokens, self._followed
        self._followed = end = at + 1
        if self._matched:
            accepted = tokens[self._source] == tokens[at]
            self._rate(self._matched).note(accepted)
            self._source, self._matched = self._source + 1, (self._matched + 1) * accepted
        places = self._places.setdefault((tokens[at - 1], tokens[at]), [])
        if self._matched < _MATCH_LENGTHS[-1]:
            # The first is where a quotation most often starts.
            for place in (*reversed(places[-_MOST_PLACES:]), *places[:1]):
                if (length := self._match(place, end)) > self._matched:
                    self._source, self._matched = place, length
        places.append(end)

    def _match(self, place: int, end: int) -> int:
        tokens, length, most = self._tokens, 2, min(place, _MATCH_LENGTHS[-1])
        while length < most and tokens[place - length - 1] == tokens[end - length - 1]:
            length += 1
        return length

    def _rate(self, matched: int) -> AcceptanceRate:
        return self._rates[bisect_right(_MATCH_LENGTHS, matched)]
