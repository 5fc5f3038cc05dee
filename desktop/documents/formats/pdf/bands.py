"""Lines that stand side by side, in the runs that may be tables."""

from collections.abc import Iterator
from dataclasses import dataclass

from desktop.documents.formats.pdf import tables
from desktop.documents.formats.pdf.geometry import Box
from desktop.documents.formats.pdf.words import Line, Word

TALLEST_ROW = 12  # lines
_MOST_LINES = 600  # in a band
_MOST_BETWEEN = 3  # rows of one cell, within a table


@dataclass(slots=True, eq=False)
class Phrase(Box):
    words: Line


@dataclass(slots=True)
class Band:
    """Lines that stand side by side."""

    lines: list[Line]
    phrases: list[Phrase]
    is_split: bool

    @property
    def is_turned(self) -> bool:
        return bool(self.lines[0][0].style.angle)

    @property
    def bottom(self) -> float:
        return min(phrase.bottom for phrase in self.phrases)


def bands_of(lines: list[Line], breaks: frozenset[Word]) -> list[Band]:
    """After a cell of several lines, the next cell starts back up beside it."""
    bands: list[Band] = []
    for line in lines:
        phrases = [_phrase(words) for words in tables.phrases_of(line, breaks)]
        first, count = len(bands), 0
        while first and count <= _MOST_LINES and bands[first - 1].bottom < phrases[0].top:
            first -= 1
            count += len(bands[first].lines)
        beside = [phrase for band in bands[first:] for phrase in band.phrases]
        is_short = len(line) < 4 and all(len(each.words) < 4 for each in beside[-TALLEST_ROW:])
        # Columns of short cells may have been drawn one after the other.
        is_tall = count > _MOST_LINES or (len(bands) - first > TALLEST_ROW and not is_short)
        is_aside = sum(band.is_split for band in bands[first:]) > 1  # a note in the margin
        is_turned = line[0].style.angle or any(band.is_turned for band in bands[first:])
        if not beside or is_tall or is_aside or is_turned or _collides(phrases, beside):
            bands.append(Band([line], phrases, len(phrases) > 1))
        else:
            merged = [each for band in bands[first:] for each in band.lines]
            bands[first:] = [Band([*merged, line], beside + phrases, True)]
    return bands


def _phrase(words: Line) -> Phrase:
    """Only as tall as its capitals, so that lines do not overlap."""
    left, right = min(words[0].left, words[-1].left), max(words[0].right, words[-1].right)
    main = max(words[0], words[-1], key=lambda word: word.style.size)
    return Phrase(
        left, main.baseline, max(right, left + 1), main.baseline + 0.7 * main.style.size, words
    )


def _collides(phrases: list[Phrase], earlier: list[Phrase]) -> bool:
    return any(a.bottom < b.top and a.gap(b) < 0 for a in earlier[-200:] for b in phrases[:50])


def runs_of(bands: list[Band]) -> Iterator[list[Band]]:
    """Each starts at a band of several cells, and ends at a gap or where prose begins."""
    run: list[Band] = []
    singles = 0
    for band in bands:
        if run:
            first = max(band.phrases, key=lambda phrase: phrase.top)
            is_near = 0 < run[-1].bottom - first.bottom < 6 * first.height and not band.is_turned
            if (
                not is_near
                or not run[0].is_split
                or (singles >= _MOST_BETWEEN and not band.is_split)
            ):
                yield run
                run = []
        run.append(band)
        singles = 0 if band.is_split else singles + 1
    yield run
