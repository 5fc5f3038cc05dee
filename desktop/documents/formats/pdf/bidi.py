"""Arabic and Hebrew, from the order in which glyphs stand to the order in which they are read."""

import re
import unicodedata
from bisect import bisect
from dataclasses import replace

from desktop.documents.formats.pdf.words import RIGHT_TO_LEFT, Line, Word

# Glyphs are matched by class: Left, Right, Number, separator (,), $, % or neutral (.).
_CLASSES = {"L": "L", "R": "R", "AL": "R", "EN": "N", "AN": "N", "CS": ",", "ES": ",", "ET": "$"}
_NUMBER = "[$]*N+(?:,N+)*[$%]*"
_LEFTWARD = re.compile("R(?:[^L]*R)?")
_RIGHTWARD = re.compile(f"(?:{_NUMBER})?L(?:[^R]*[LN])?|{_NUMBER}")
_BRACKETS = {bracket: pair for pair in ("()", "[]", "{}") for bracket in pair}


def has_right_to_left(words: Line) -> bool:
    return bool(RIGHT_TO_LEFT.search("".join([word.text for word in words])))


def is_right_to_left(words: Line) -> bool:
    text = "".join(word.text for word in words)
    return 2 * len(RIGHT_TO_LEFT.findall(text)) >= max(1, sum(map(str.isalpha, text)))


def as_shown(glyphs: Line) -> Line:
    """From left to right, with each vowel mark on its letter, and spaces taken in."""
    marks = [glyph for glyph in glyphs if all(map(unicodedata.combining, glyph.text))]
    letters = sorted(set(glyphs).difference(marks), key=lambda glyph: (glyph.x, glyph.start))
    shown: Line = []
    is_spaced = True
    for glyph in letters:
        if glyph.text != " ":
            is_spaced = is_spaced or glyph.is_spaced or _is_apart(shown[-1], glyph)
            shown.append(replace(glyph, is_spaced=is_spaced))
        is_spaced = glyph.text == " "
    lefts = [glyph.left for glyph in shown]
    for mark in marks if shown else ():
        shown[max(0, bisect(lefts, mark.x) - 1)].text += mark.text
    return shown


def _is_apart(left: Word, right: Word) -> bool:
    """A glyph's box may be only its ink, so a small gap is not enough by itself."""
    least = 0.13 if left.is_by_space and right.is_by_space else 0.2
    if not left.is_by_space and not right.is_by_space:
        least = 0.5
    return right.left - left.right > least * right.style.size


def as_read(shown: Line, is_leftward: bool) -> Line:
    """The reverse of Unicode's bidirectional algorithm, for two levels of embedding."""
    if not has_right_to_left(shown):
        return shown
    slots: list[Word | None] = []  # a space is None
    for word in shown:
        slots += [None, word] if word.is_spaced and slots else [word]
    classes = "".join(_class(word.text) if word else "." for word in slots)
    ends = classes.replace("N", "").strip(".,$%")
    is_leftward = is_leftward or ends[:1] == ends[-1:] == "R" or is_right_to_left(shown)
    order = list(range(len(slots)))
    spans = [(0, len(slots))] if is_leftward else [m.span() for m in _LEFTWARD.finditer(classes)]
    for start, end in spans:
        for run in _RIGHTWARD.finditer(classes, start, end):
            order[run.start() : run.end()] = reversed(order[run.start() : run.end()])
        order[start:end] = reversed(order[start:end])
    slots = [None, *(slots[index] for index in order), None]
    return [
        replace(word, text=_facing(before, word, after), is_spaced=not before)
        for before, word, after in zip(slots, slots[1:], slots[2:], strict=False)
        if word
    ]


def _class(text: str) -> str:
    if text in ("%", "٪"):
        return "%"
    classes = {_CLASSES.get(unicodedata.bidirectional(letter), ".") for letter in text}
    return next((each for each in "RLN$," if each in classes), ".")


def _facing(before: Word | None, word: Word, after: Word | None) -> str:
    """Files differ on whether a bracket is stored mirrored, so it faces what it touches."""
    if word.text not in _BRACKETS:
        return word.text
    opens = bool(after and after.text[0].isalnum())
    closes = bool(before) and not opens
    return _BRACKETS[word.text][closes] if closes or (opens and not before) else word.text
