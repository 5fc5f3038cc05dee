"""PDFium's lines, mended, and with other words set into them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from desktop.documents.formats.pdf import bidi, phrases
from desktop.documents.formats.pdf.geometry import Box
from desktop.documents.formats.pdf.words import Line, Word, is_wide, words_of

_MOST_STRAYS = 6  # in one line


def mended(lines: list[Line]) -> list[Line]:
    """PDFium may end a line at a raised digit, or run two lines together."""
    whole: list[Line] = []
    base: Word | None = None  # the last word that is neither raised nor lowered
    for line in lines:
        for index, word in enumerate(line):
            if base and _goes_on(base, whole[-1][-1], word, is_same_line=index > 0):
                if not index and word.is_spaced:
                    word.is_spaced = word.gap(whole[-1][-1]) > 0.15 * base.style.size
                whole[-1].append(word)
                base = base if phrases.script(word, base) else word
            else:
                whole.append([word])
                base = word
    shown = (
        bidi.as_shown(line) if bidi.has_right_to_left(line) else _in_order(line) for line in whole
    )
    return _with_strays_home(list(filter(None, shown)))


def _in_order(line: Line) -> Line:
    """Letters from a second font may be drawn after the rest, into the gaps left for them."""
    if line[0].style.angle:
        return [word for word in line if word.text != " "]
    line = [word for word in line if word.text != " "]
    if any(b.right < a.left for a, b in pairwise(line)):
        ordered = sorted(line, key=lambda word: word.left)
        if all(b.left > a.right - 0.2 * a.style.size for a, b in pairwise(ordered)):
            line = ordered
            for before, word in pairwise(line):
                word.is_spaced = _is_apart(before, word)
    for before, word in pairwise(line):
        word.is_spaced = word.is_spaced or _is_apart(before, word)
    return line


def _is_apart(before: Word, word: Word) -> bool:
    return word.gap(before) > 0.2 * max(before.style.size, word.style.size)


def _with_strays_home(lines: list[Line]) -> list[Line]:
    """A browser draws what is shifted from its line last of all."""
    strays = [line for line in lines if len(line) <= _MOST_STRAYS and len(line[0].text) < 8]
    if not strays:
        return lines
    index, homes = WordIndex(lines), {word: line for line in lines for word in line}
    for line in strays:
        for word in list(line):
            size = word.style.size
            for base in index.between(word.baseline - size, word.baseline + size):
                is_touching = abs(base.right - word.left) < 0.15 * size
                if is_touching and (home := homes[base]) is not line and phrases.script(word, base):
                    at = home.index(base) + 1
                    if all(after.left > word.x for after in home[at : at + 1]):
                        line.remove(word)
                        home.insert(at, word)
                        homes[word] = home
                        for before, after in pairwise(home[at - 1 : at + 2]):
                            after.is_spaced = _is_apart(before, after)
                        break
    return list(filter(None, lines))


def _goes_on(base: Word, last: Word, word: Word, is_same_line: bool) -> bool:
    size, rise = max(base.style.size, word.style.size), abs(word.baseline - base.baseline)
    if is_same_line:
        is_under = rise > 0.95 * size and bool(word.style.angle == base.style.angle == 0)
        # A column of Chinese or Japanese is one line.
        return not is_under or (is_wide(word.text[0]) and word.gap(last) < 0)
    if word.style.angle or base.style.angle:
        return False
    if bidi.has_right_to_left([last, word]):
        return rise < 0.5 * size and word.gap(last) < 2 * size
    is_near = last.left - 0.2 * size < word.left < last.right + 0.6 * size
    return is_near and (
        rise < 0.1 * size or bool(phrases.script(word, base) or phrases.script(base, word))
    )


class WordIndex:
    """Finds the words in a part of the page."""

    def __init__(self, lines: list[Line]) -> None:
        self._words = sorted(words_of(lines), key=lambda word: word.baseline)
        self._levels = [word.baseline for word in self._words]

    def between(self, low: float, high: float) -> Line:
        """By their baselines."""
        return self._words[bisect_left(self._levels, low) : bisect_right(self._levels, high)]

    def beside(self, box: Box) -> Iterator[Word]:
        near = self.between(box.bottom - 12, box.top)
        return (w for w in near if box.bottom <= w.y <= box.top or w.bottom <= box.y <= w.top)


def with_words(lines: list[Line], added: Line) -> list[Line]:
    """Each goes into the line that it stands in, or else under the nearest line above."""
    if not added:
        return lines
    index, homes = WordIndex(lines), {word: line for line in lines for word in line}
    under: dict[int, Line] = {}
    for word in sorted(added, key=lambda each: (-round(each.top / 4), each.left)):
        beside = index.beside(word) if word.height < 40 else ()
        if nearest := min(beside, key=word.gap, default=None):
            line = homes[nearest]
            at = sum(each.x < word.x or each.left <= word.left for each in line)
            line.insert(at, word)
            word.baseline = nearest.baseline
            for each in line[at + 1 : at + 2]:
                each.is_spaced = True
        else:
            above = index.between(word.y, float("inf"))[:200]
            nearest = min(above, key=lambda w: w.y + max(0, w.gap(word)) / 4, default=None)
            under.setdefault(id(homes[nearest]) if nearest else 0, []).append(word)
    placed = [[word] for word in under.get(0, ())]
    for line in lines:
        placed += [line, *([word] for word in under.get(id(line), ()))]
    return placed
