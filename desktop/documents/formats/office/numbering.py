"""The numbers of list items and headings, which a file leaves to be counted."""

import re
from collections.abc import Mapping
from string import ascii_lowercase
from typing import NamedTuple

LEVELS = 10
_LONGEST_TEMPLATE = 100
_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl"}
_ROMAN |= {10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}
_ALPHABETS = {
    "lowerLetter": ascii_lowercase,
    "upperLetter": ascii_lowercase.upper(),
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "russianUpper": "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ",
}
_SERIES = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "aiueoFullWidth": "アイウエオカキクケコサシスセソタチツテト",
    "irohaFullWidth": "イロハニホヘトチリヌルヲワカヨタレソツネ",
    "ganada": "가나다라마바사아자차카타파하",
    "hebrew1": "אבגדהוזחטי",
    "arabicAbjad": "أبجدهوزحطيكلمنسعفصقر",
}
_HAN = ("", *"一二三四五六七八九")


class Level(NamedTuple):
    template: str = "-"  # %2 stands for the second level's number
    style: str = "decimal"  # by Word's names
    start: int = 1
    restarts_below: int = LEVELS  # an item above this level starts the count again
    is_legal: bool = False  # Article IV has a section 4.1


class Count:
    """Where one list has got to."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def next(self, levels: Mapping[int, Level], depth: int, start: int | None = None) -> str:
        def level(at: int) -> Level:
            return levels.get(at) or Level()

        def number(found: re.Match[str]) -> str:
            at = int(found[1]) - 1
            style = level(at).style
            if level(depth).is_legal and style not in ("decimalZero", "none"):
                style = "decimal"
            return numeral(self._numbers.get(at, level(at).start), style)

        if start is None:
            start = self._numbers.get(depth, level(depth).start - 1) + 1
        kept = {
            at: reached
            for at, reached in self._numbers.items()
            if at < depth or depth >= level(at).restarts_below
        }
        self._numbers = {at: level(at).start for at in range(depth)} | kept | {depth: start}
        return re.sub(r"%(10|[1-9])", number, level(depth).template[:_LONGEST_TEMPLATE]).strip()


def numeral(number: int, style: str) -> str:
    """In digits if the style is unknown, or has no sign for it."""
    if style == "none":
        return ""
    if style in _ALPHABETS and 0 < number < 800:
        rounds, at = divmod(number - 1, len(_ALPHABETS[style]))
        return _ALPHABETS[style][at] * (rounds + 1)
    if 0 < number <= len(_SERIES.get(style, "")):
        return _SERIES[style][number - 1]
    if style.endswith("Roman") and 0 < number < 4000:
        text = ""
        for worth, letters in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
        return text.upper() if style == "upperRoman" else text
    if re.match("(chinese|japanese|taiwanese)Counting", style) and 0 < number < 100:
        tens, ones = divmod(number, 10)
        return _HAN[tens] * (tens > 1) + "十" * (tens > 0) + _HAN[ones]
    if style == "ordinal":
        ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10) if number % 100 // 10 != 1 else ""
        return f"{number}{ending or 'th'}"
    return f"{number:02}" if style == "decimalZero" else str(number)
