"""Numbers as people write them.

A column has few shapes, such as `$9,999.99`, however many values. So only shapes are parsed.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

SEPARATOR = "\0"  # between the cells of a column, which are worked on as one text
_TO_SHAPE = bytes.maketrans(b"012345678\1", b"9999999990")
_GROUPING = " '’`\u00a0\u202f\u2009"
_MINUS = "-−–"
_PARTS = re.compile(rf"(\D*?)([.,]?\d(?:[\d.,{_GROUPING}]*\d)?(?:[eE][-+]?\d{{1,2}})?)(\D*)")
_BY_MARK = {
    mark: re.compile(
        rf"(\d*|9\d{{0,2}}(?P<by>[{other}{_GROUPING}])(?:(?:\d{{3}}(?P=by))*|(?:\d\d(?P=by))*)\d{{3}})"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<exponent>[eE].+)?"
    )
    for mark, other in (".,", ",.")
}
_CURRENCY = re.compile(
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|TRY"
    "|BRL|MXN|ARS|CLP|COP|PEN|ZAR|NGN|KES|EGP|AED|SAR|ILS|KRW|HKD|SGD|TWD|THB|MYR|IDR|PHP|VND|PKR"
    r"|([Kk]r|Rs|Rp|S?[Ff]r|руб|грн)\.?|zł|Kč|Ft|lei|TL|RM|円|元|원"
)
_MEASURE = re.compile(r" ?(%|‰|°[CF]?)| ([mk]?g|t|lbs?|oz|[mck]?m|m²|mi|ft|m?[lL]|h|min|s|kWh|pcs)")
_SYMBOLS = {"EUR": "€", "GBP": "£", "INR": "₹", "US$": "USD"}
_MISSING = re.compile(
    r"|n/?a|n\.[ad]\.?|k\. ?a\.|nan|null|none|nil|missing|\\n|<na>|#n/a|#nv|[-–—]+|\.+|\?", re.I
)
_DASH_FOR_ZERO = re.compile(r"(\S{1,3}) *[-–]|[-–] *(\S{1,3})")


class Number(NamedTuple):
    start: int  # of its digits
    end: int
    sign: str
    unit: str
    marks: str  # the decimal marks that it can be read with
    has_marks: bool
    is_code: bool


def shapes(joined: str) -> list[str]:
    """Each digit becomes 9, but for a zero at the start."""
    data = f"{SEPARATOR}{joined}".encode().replace(b"\1", b"\2")
    for before in (b"\0", b"\0-", b" ", b"$"):
        data = data.replace(before + b"0", before + b"\1")
    return data.translate(_TO_SHAPE).decode().split(SEPARATOR)[1:]


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text))


@lru_cache(8192)
def number(shape: str) -> Number | None:
    if len(shape) > 60:
        return None
    if not (found := _PARTS.fullmatch(shape)):
        dash = _DASH_FOR_ZERO.fullmatch(shape)  # as in accounts
        unit = dash and _currency(dash[1] or dash[2])
        return Number(0, 0, "0", unit, ".,", False, False) if unit else None
    before, digits, after = found.groups()
    start = len(before)
    if digits[0] == "." and _currency(before.lstrip(_MINUS + "(") + "."):  # Rs.500
        before, digits, start = before + ".", digits[1:], start + 1
    marks = "".join(mark for mark, pattern in _BY_MARK.items() if pattern.fullmatch(digits))
    after = re.sub(r"^[.,][-–]{1,2}|^\.$", "", after)  # 12,- has no cents
    is_bracketed = "(" in before and ")" in after
    if is_bracketed:
        before, after = before.replace("(", "", 1), after.replace(")", "", 1)
    signs = re.findall(f"[{_MINUS}+]", before + after)
    if not marks or len(signs) > 1 or "+" in after:
        return None
    before, after = (re.sub(f"[{_MINUS}+]", "", each) for each in (before, after))
    before, after = before.strip(), re.sub(r"\s+", " ", after).rstrip()
    if before and after:
        unit = _currency(before) and _currency(after.strip())
    elif _MEASURE.fullmatch(after):
        unit = after.strip()
    else:
        unit = _currency(before or after.strip())
    if (before or after) and not unit:
        return None
    has_marks = "." in digits or "," in digits
    is_phone = signs == ["+"] and len(digits) > 9
    is_code = not (has_marks or unit) and (
        is_phone or (digits[0] == "0" and len(digits) > 1) or len(digits) > 18
    )
    sign = "-" * (is_bracketed or signs not in ([], ["+"]))
    return Number(start, start + len(digits), sign, unit, marks, has_marks, is_code)


def _currency(text: str) -> str:
    is_symbol = re.fullmatch(r"[A-Z]{0,3}\W", text) and unicodedata.category(text[-1]) == "Sc"
    return _SYMBOLS.get(text, text.rstrip(".")) if is_symbol or _CURRENCY.fullmatch(text) else ""


def places(shape: str, found: Number, mark: str) -> int:
    """Many, if it has an exponent."""
    parts = _BY_MARK[mark_for(found, mark)].fullmatch(shape[found.start : found.end])
    return len(parts["fraction"] or "") + 20 * bool(parts["exponent"]) if parts else 0


def mark_for(found: Number, usual: str) -> str:
    return usual if usual in found.marks else found.marks


_PLAIN = {
    ".": str.maketrans("", "", "," + _GROUPING),
    ",": str.maketrans(",", ".", "." + _GROUPING),
}


def plain(values: Sequence[str], mark: str) -> list[str]:
    """As SQL writes them. What is not a number becomes empty."""
    own = shapes(SEPARATOR.join(values))
    found = {shape: number(shape) for shape in set(own)}
    plans = {
        shape: (each.sign, slice(each.start, each.end)) if each else ("", slice(0))
        for shape, each in found.items()
    }
    pairs = zip(values, map(plans.__getitem__, own), strict=True)
    bare = [sign + value[digits] for value, (sign, digits) in pairs]
    marks = {shape: mark_for(each, mark) if each else mark for shape, each in found.items()}
    if set(marks.values()) == {mark}:  # all at once, which is much quicker
        return SEPARATOR.join(bare).translate(_PLAIN[mark]).split(SEPARATOR)
    return [text.translate(_PLAIN[marks[shape]]) for text, shape in zip(bare, own, strict=True)]


def units(values: Sequence[str]) -> list[str]:
    found = map(number, shapes(SEPARATOR.join(values)))
    return [each.unit if each else "" for each in found]
