"""Text as keyword search sees it, in any language, and without knowing which.

Words are stemmed where their script tells the language. Text that is not English also gets
subwords: overlapping runs of letters, which match across inflections and inside compounds.
"""

import re
import unicodedata
from functools import cache, lru_cache

import regex
import Stemmer

from desktop.store.words import UNSPACED, folded

_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+|\p{So}")
_UNSPACED_RUN = re.compile(f"({UNSPACED}+)")
_UNSPACED_LETTERS = re.compile("[\u0e00-\u17ff]")  # of those, the alphabets, such as Thai
_BROKEN = re.compile(r"([^\W\d_]{1,40})[-\u2010\xad] ?\n *([^\W\d_]{1,40})")
_LINE_END_HYPHEN = re.compile("[-\u2010\xad] ?\n")
_WRAPPED = re.compile(f"(?<={UNSPACED})(?<![\uac00-\ud7af])\n(?={UNSPACED})")  # Korean has spaces
_INVISIBLE = re.compile("[\xad\u0640\u200c-\u200f\u2060]")  # with Arabic's stretching stroke
_ARABIC_SPELLINGS = str.maketrans("ةىکی٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹", "هيكي01234567890123456789")
# Latin script is stemmed as English, by the index.
_STEMMERS = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}
_WITHOUT_VOWELS = ("ARABIC", "HEBREW")  # so three letters say as much as four do elsewhere
_ONLY_ENGLISH = (" the ", " and ", " that ", " with ", " this ", " which ", " from ", " you ")
_PROSE_MARKS = str.maketrans("", "", " \n.,;:!?'\"()-")
# They match most passages, which is slow, and say nothing.
_STOP_WORDS = frozenset(
    "a about after all also am an and any are as at be been being but by can could did do does "  # noqa: SIM905
    "for from get had has have how i if in into is it its just me my no not of on one or our out "
    "s should so some t than that the their them then there these they this to us was way we "
    "were what when where which while who why will with would you your".split()
)


def is_in_another_script(text: str) -> bool:
    """Than English is, or with so many accents that it cannot be English."""
    return _share_outside_ascii(text) > 0.1


def is_foreign(text: str) -> bool:
    """Whether it is in a language other than English. Code and numbers are not."""
    if is_in_another_script(text):
        return True
    lower, spaces = text.lower(), text.count(" ")
    if sum(map(lower.count, _ONLY_ENGLISH)) > spaces / 100:
        return False
    if _share_outside_ascii(text) > 0.01:
        return True
    bare = text.translate(_PROSE_MARKS)
    return spaces >= 8 and sum(map(str.isalpha, bare)) > 0.93 * len(bare)


def _share_outside_ascii(text: str) -> float:
    if text.isascii():
        return 0
    return sum(map(str.isalpha, re.sub("[\0-\x7f]+", "", text))) / len(text)


def indexed(text: str, with_subwords: bool) -> tuple[str, str]:
    """Its words and its subwords, each with spaces between."""
    if _LINE_END_HYPHEN.search(text):  # the hyphen may be part of the word, so both forms count
        text = _BROKEN.sub(r"\1\2 \1 \2", text)
    if text.isascii() and not with_subwords:
        return text, ""
    tokens = _tokens(text)
    return " ".join(map(_word, tokens)), " ".join(map(_subwords, tokens)) if with_subwords else ""


def asked(question: str) -> tuple[list[str], list[str]]:
    """The same for a question, in order and without English stop words."""
    tokens = [token for token in _tokens(question) if token not in _STOP_WORDS]
    return " ".join(map(_word, tokens)).split(), " ".join(map(_subwords, tokens)).split()


def _tokens(text: str) -> list[str]:
    text = _WRAPPED.sub("", _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)))
    tokens: list[str] = _WORD.findall(_UNSPACED_RUN.sub(r" \1 ", text.lower()))
    return tokens


def _script(token: str) -> str:
    return unicodedata.name(token[0], "").partition(" ")[0]


@lru_cache(1 << 16)
def _word(token: str) -> str:
    if token.isascii():
        return token
    if _UNSPACED_RUN.match(token):
        return _runs(token, 2 if _UNSPACED_LETTERS.match(token) else 1)
    if language := _STEMMERS.get(_script(token)):
        token = _stemmer(language).stemWord(token.replace("ё", "е"))
    return _plain(token)


@lru_cache(1 << 16)
def _subwords(token: str) -> str:
    if _UNSPACED_RUN.match(token):
        return _runs(token, 4 if _UNSPACED_LETTERS.match(token) else 2)
    size, marked = 3 if _script(token) in _WITHOUT_VOWELS else 4, f"_{_plain(token)}_"
    return marked if len(token) > 60 or any(map(str.isdigit, token)) else _runs(marked, size)


def _runs(letters: str, size: int) -> str:
    return " ".join(letters[at : at + size] for at in range(max(1, len(letters) - size + 1)))


def _plain(token: str) -> str:
    return folded(token).translate(_ARABIC_SPELLINGS)


@cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)
