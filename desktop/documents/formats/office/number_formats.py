"""Excel's number formats, read for what they mean: a currency, a unit, a date, a leading zero.

A format's rounding and its thousands separators are not applied, so a number keeps its digits.
"""

import datetime
import functools
import math
import operator
import re
import unicodedata
from decimal import Decimal
from typing import Literal, NamedTuple

_LONGEST_CODE = 1000  # Excel's own limit is 255
_TOKEN = re.compile(
    r'"[^"]*"?|\[[^\]]*\]?|[\\_*].|general|g/\w+|am/pm|a/p|e[+-][0#]+|.', re.I | re.S
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d*\.?\d+)\]")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?")
# Thousands set apart by hand, as in India, Switzerland or Poland.
_GROUPED = re.compile(r"([#?]+[,.'’\s])+[#?]+0+")
_DASH = re.compile("[-–—]")
_DAY_MS = 86_400_000
_LAST_DAY = 2_958_465  # 9999-12-31

_Kind = Literal["number", "label", "text", "date", "time", "duration"]


class _Section(NamedTuple):
    """One of the parts between semicolons. A label has words and no place for the value."""

    kind: _Kind
    condition: tuple[str, float] | None = None
    before: str = ""
    after: str = ""
    power: int = 0  # of ten: 2 for per cent, and -3 for thousands
    zeros: int = 0  # the fewest digits before the point
    mask: tuple[str, ...] = ()  # digits and quoted literals, as in a phone number

    @property
    def is_blank(self) -> bool:
        return self.kind == "label" and not self.before


_GENERAL = _Section("number")


def typed(
    number: float, code: str, is_1904: bool = False
) -> float | datetime.date | datetime.time | datetime.timedelta:
    """Excel stores a date or a time as days, and only the format tells them from numbers."""
    kind = _section(number, code).kind
    if kind not in ("date", "time", "duration") or not abs(number) < _LAST_DAY - 1462 * is_1904 + 1:
        return number
    span = datetime.timedelta(milliseconds=round(number * _DAY_MS))
    if kind == "duration" or (kind == "time" and span.days and span.days < 1000):
        return span  # a sum of times, and not a day in 1900
    if span.days < 0 or span.days > _LAST_DAY - 1462 * is_1904:
        return number
    if not span.days and (kind == "time" or not is_1904):
        return (datetime.datetime.min + span).time() if span or kind == "time" else number
    # Excel counts a 29 February in 1900.
    epoch = (1904, 1, 1) if is_1904 else (1899, 12, 31 if span.days < 60 else 30)
    moment = datetime.datetime(*epoch) + span
    return moment if span.seconds or span.microseconds else moment.date()


def number_text(number: float, code: str) -> str:
    """Empty if the format hides it."""
    section = _section(number, code)
    if section.kind == "label":
        is_enough = section.is_blank or (number in (0, 1) and ";" in code)  # as "Yes" and "No" are
        return section.before if is_enough else f"{section.before} ({_digits(number)})"
    if section.kind != "number" or section is _GENERAL or not math.isfinite(number):
        return _digits(number)
    before, after = section.before, section.after
    if section.mask:
        is_whole = number >= 0 and number == int(number)
        if is_whole and not section.power and (number or "0" in section.mask):
            return (before + _masked(int(number), section.mask) + after).strip()
        before = before.rstrip("(")
    digits = _digits(abs(number))
    if section.power:
        digits = f"{Decimal(digits).scaleb(section.power):f}"
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    if "e" not in digits:
        digits = "0" * (section.zeros - len(digits.partition(".")[0])) + digits
    if number >= 0:
        return (before + digits + after).strip()
    # Brackets, red ink and a trailing dash all become one minus sign.
    if len(_sections(code)) > 1:
        before, after = _unsigned(before, after)
    is_symbol = len(before) == 1 and unicodedata.category(before) == "Sc"
    return (f"-{before}{digits}{after}" if is_symbol else f"{before}-{digits}{after}").strip()


def text_in_format(text: str, code: str) -> str:
    """Empty if the format hides it."""
    sections = _sections(code)
    if (last := sections[-1]).kind == "text":
        return last.before.lstrip() + text + last.after.rstrip()
    return last.before if len(sections) == 4 and last.kind == "label" else text


def _unsigned(before: str, after: str) -> tuple[str, str]:
    if before.count("(") > before.count(")"):
        before, after = "".join(before.rsplit("(", 1)), after.replace(")", "", 1)
    before = re.sub(r"^\s*[-−]\s*|[-−](?=\s*$)", "", before)
    return re.sub(" +", " ", before).lstrip(), after.rstrip(" -−")


def _digits(number: float) -> str:
    """Fifteen, as spreadsheets show: the rest are the noise of binary fractions."""
    if isinstance(number, int):
        return str(number)
    if number.is_integer() and abs(number) < 1e20:
        return str(int(Decimal(repr(number))))
    return f"{number:.15g}"


def _masked(number: int, mask: tuple[str, ...]) -> str:
    digits, pieces = list(str(number)), []
    for token in reversed(mask):
        if token not in _DIGITS:
            pieces.append(token[1:])
        elif digits or token == "0":
            pieces.append(digits.pop() if digits else "0")
    return "".join([*digits, *reversed(pieces)])


def _section(number: float, code: str) -> _Section:
    sections = _number_sections(code)
    first = chosen = sections[0]
    if len(sections) == 1:
        return first
    usual = (">" if len(sections) > 2 else ">=", 0.0), ("<", 0.0), None
    is_custom = first.condition and len(sections) == 2
    for chosen, default in zip(sections, usual, strict=False):
        condition = chosen.condition or (None if is_custom else default)
        if not condition or _COMPARE[condition[0]](number, condition[1]):
            break
    else:
        return _GENERAL
    # Accounts show zero as a dash, or as nothing.
    if number == 0 and first.kind != "label" and (chosen.is_blank or _DASH.search(chosen.before)):
        return first
    return chosen


@functools.lru_cache(1024)
def _number_sections(code: str) -> tuple[_Section, ...]:
    return tuple(each for each in _sections(code)[:3] if each.kind != "text") or (_GENERAL,)


@functools.lru_cache(1024)
def _sections(code: str) -> tuple[_Section, ...]:
    if code.strip().lower() in ("", "general") or len(code) > _LONGEST_CODE:
        return (_GENERAL,)
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    return tuple(map(_parsed, parts[:4]))


def _parsed(tokens: list[str]) -> _Section:
    conditions = ((m[1], float(m[2])) for each in tokens if (m := _CONDITION.fullmatch(each)))
    condition = next(conditions, None)
    tokens = ["#" if re.match("general|g/", each, re.I) else each for each in tokens]
    if kind := _temporal(tokens):
        return _Section(kind, condition)
    if "@" in tokens:
        at = tokens.index("@")
        return _Section("text", condition, _literal(tokens[:at]), _literal(tokens[at + 1 :]))
    if (
        "0" not in tokens
        and "#" not in tokens
        and "/" not in tokens
        and _literal(tokens).strip("? ")
    ):
        tokens = [each for each in tokens if each != "?"]  # they only line up a dash
    if not (places := [at for at, each in enumerate(tokens) if each in _DIGITS]):
        return _Section("label", condition, _literal(tokens).strip())
    start, end = places[0], places[-1] + 1
    start -= tokens[start - 1 : start] == ["."]
    body = tokens[start:end]
    power = 2 * tokens.count("%")
    is_fraction = "/" in tokens[start : end + 1] and ("?" in body or "#" in body)
    while end < len(tokens) and re.fullmatch(
        r"[,.]|[eE][+-].+" + r"|[/\d]" * is_fraction, tokens[end]
    ):
        power, end = power - 3 * (tokens[end] == ","), end + 1
    before, after = _literal(tokens[:start]), _literal(tokens[end:])
    if before[-1:].isalpha() and any(each[0] == "*" for each in tokens[:start]):
        before += " "
    section = _Section("number", condition, before.lstrip(), after.rstrip(), power)
    if is_fraction or any(re.match("[eE][+-]", each) for each in tokens):
        return section
    if body.count(".") == 1:
        whole, decimals = body[: body.index(".")], body[body.index(".") + 1 :]
        if all(each in (*_DIGITS, ",") for each in decimals) or "#" in whole:
            return section._replace(zeros=whole.count("0"))
    mask = tuple(
        each if each in _DIGITS else '"' + _literal([each]) for each in body if each != ","
    )
    pattern = "".join(each.removeprefix('"') for each in mask)
    if not pattern.strip("0#?") or _GROUPED.fullmatch(pattern):
        return section._replace(zeros=mask.count("0"))
    return section._replace(mask=mask)


def _temporal(tokens: list[str]) -> _Kind | None:
    if any(re.fullmatch(r"\[(h+|m+|s+)\]", each, re.I) for each in tokens):
        return "duration"
    letters = {each.lower() for each in tokens}
    if "#" in letters or ("0" in letters and not {"s", "."} <= letters):
        return None  # as in `0 days`, which some programs leave unquoted
    if letters & {"y", "d"}:
        return "date"
    if letters & {"h", "s"}:
        return "time"
    return "date" if letters & {"m", "e"} else None


def _literal(tokens: list[str]) -> str:
    pieces = []
    for token in tokens:
        if token[0] == '"':
            pieces.append(token.strip('"'))
        elif token.startswith("[$"):  # a currency, and then its locale
            pieces.append(token[2:].rstrip("]").partition("-")[0])
        elif token[0] == "\\":
            pieces.append(token[1:])
        elif token[0] not in "[_*":  # colours and padding
            pieces.append(token)
    return re.sub(r"\s+", " ", "".join(pieces))
