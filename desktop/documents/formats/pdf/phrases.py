"""The text of words that stand side by side, with what is raised, lowered or struck out."""

from itertools import groupby

from desktop.documents.formats.pdf import bidi
from desktop.documents.formats.pdf.words import Line, Word

_LONGEST_SCRIPT = 12  # words
_SIGNS = frozenset("*®™©℠°′″'’\"”")  # which are raised by nature


def script(word: Word, base: Word) -> str:
    """ "^" if it is raised from the base, and "_" if it is lowered."""
    if word.baseline == base.baseline or word.style.angle or base.style.angle:
        return ""
    size = max(base.style.size, 1)
    rise, scale = (word.baseline - base.baseline) / size, word.style.size / size
    if word.style.is_invisible or not word.source or not base.source:  # its place is a rough guess
        return ""
    if 0.42 < scale < 0.9:
        return "^" if 0.14 < rise < 0.8 else "_" if -0.55 < rise < -0.06 else ""
    is_touching = abs(word.gap(base)) < 0.15 * size
    is_figure = len(word.text) < 4 and word.text[-1].isalnum() and not word.text.isupper()
    if 0.9 <= scale < 1.02 and is_touching and is_figure:
        return "^" if 0.19 < rise < 0.8 else "_" if -0.55 < rise < -0.14 else ""
    return ""


def text_of(words: Line, is_leftward: bool = False) -> str:
    words = bidi.as_read(words, is_leftward)
    text = []
    for is_struck, run in groupby(
        zip(words, _scripts(words), strict=True), lambda p: p[0].is_struck
    ):
        marked = "".join(
            _marked([word for word, _ in part], sign) for sign, part in groupby(run, lambda p: p[1])
        )
        text.append(f"{' ' * marked.startswith(' ')}~~{marked.strip()}~~" if is_struck else marked)
    return "".join(text).strip()


def _marked(words: Line, sign: str) -> str:
    text = "".join([" " + word.text if word.is_spaced else word.text for word in words])
    if not sign or len(words) > _LONGEST_SCRIPT or _SIGNS.issuperset(text.strip()):
        return text
    return f"{' ' * words[0].is_spaced}{sign}({text.strip()})"


def _scripts(words: Line) -> list[str]:
    signs = [""] * len(words)
    if len({word.baseline for word in words}) < 2:
        return signs
    base: Word | None = None
    for index, word in enumerate(words):
        before = words[index - 1]
        if base and word.gap(before) < 0.6 * base.style.size:
            signs[index] = script(word, base)
            if signs[index] and word.gap(before) < 0.15 * base.style.size:
                word.is_spaced = False
        if not signs[index] and _leads(word, words[index + 1 : index + 2]):
            signs[index] = "^"
        if not signs[index] and (word.text[-1].isalnum() or word.text[-1] in ".,;:!?)]%”’\"'。"):
            base = word  # and not a bullet or an operator, which has a baseline of its own
    return signs


def _leads(word: Word, rest: Line) -> bool:
    """As a footnote's number does, or an isotope's."""
    if not rest or len(word.text) > 4 or word.style.size > 0.9 * rest[0].style.size:
        return False
    is_mark = word.text.isalnum() or word.text[0] in "*†‡"
    return is_mark and word.gap(rest[0]) < 1.5 * rest[0].style.size and script(word, rest[0]) == "^"
