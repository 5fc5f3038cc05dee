"""Finds markers and stop strings in a stream of text."""

from collections.abc import Iterable


class MarkerFinder:
    """Finds any of some strings in text that arrives in pieces."""

    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = sorted(filter(None, markers), key=len, reverse=True)

    def split(self, text: str, final: bool) -> tuple[str, str | None, str]:
        """The text before the first marker, the marker, and the rest.

        With no marker, the rest is the end of the text that may yet become one.
        """
        if not self._markers:
            return text, None, ""
        undecided = len(text) if final else min(_start_of_partial(text, m) for m in self._markers)
        found = [(at, marker) for marker in self._markers if (at := text.find(marker)) >= 0]
        if found:
            at, marker = min(found, key=lambda match: match[0])
            if at <= undecided:
                return text[:at], marker, text[at + len(marker) :]
        return text[:undecided], None, text[undecided:]


def _start_of_partial(text: str, marker: str) -> int:
    at = text.find(marker[0], max(0, len(text) - len(marker) + 1))
    while at >= 0 and not marker.startswith(text[at:]):
        at = text.find(marker[0], at + 1)
    return len(text) if at < 0 else at
