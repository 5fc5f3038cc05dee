"""Dates as people write them, to ISO 8601."""

import datetime
import re
from functools import lru_cache
from typing import Literal

# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari jänner",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, len(name))
    if name[:length] != "jui"
}
_NAME, _YEAR = r"(?P<name>[^\W\d]{3,10})\.?", r"(?P<y>\d{4}|\d\d)"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|er)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:T|,? +| at )(?P<h>\d\d?):(?P<min>\d\d)(?::(?P<s>\d\d)(?P<part>[.,]\d+)?)?"
    r"(?:\s?(?P<half>[ap])\.?m\.?)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d:?\d\d)?)?"
)
_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.I)
    for form in (
        r"(?P<y>\d{4})(?P<by>[-/.]) ?(?P<m>\d\d?)(?P=by) ?(?P<d>\d\d?)\.?",
        r"(?P<a>\d\d?)(?P<by>[-/])(?P<b>\d\d?)(?P=by)" + _YEAR,
        r"(?P<a>\d\d?)(?P<by>\.) ?(?P<b>\d\d?)\. ?(?P<y>\d{4})",
        r"(?P<a>\d\d)(?P<by>\.)(?P<b>\d\d)\.(?P<y>\d\d)",  # 1.2.10 is a version
        rf"{_DAY}\.?(?: de | of |[-/ ])?{_NAME}(?: de |,? |[-/])?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<y>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
    )
]
# In a column's joined cells.
_OVER_12, _BY = r"(?:1[3-9]|2\d|3[01])", r"[-/.] ?"
DAY_FIRST = re.compile(rf"\0(?:[A-Za-z,.]+ )?{_OVER_12}{_BY}(?:0?\d|1[012]){_BY}\d")
MONTH_FIRST = re.compile(rf"\0(?:[A-Za-z,.]+ )?(?:0?\d|1[012]){_BY}{_OVER_12}{_BY}\d")

Order = Literal["fixed", "dotted", "open"]


def _parts(text: str) -> dict[str, str] | None:
    for form in _FORMS:
        if found := form.fullmatch(text):
            parts = found.groupdict("")
            if "name" not in parts or parts["name"].lower() in _MONTHS:
                return parts
    return None


@lru_cache(8192)
def order_of(shape: str) -> Order | None:
    """Whether its day and month could change places. None if it is no date."""
    if len(shape) > 60 or not (parts := _parts(shape)):
        return None
    return "fixed" if "a" not in parts else "dotted" if parts["by"] == "." else "open"


@lru_cache(20_000)
def iso(text: str, is_day_first: bool) -> str:
    """Empty if there is no such date. Midnight is left out, so that it equals its day."""
    if not (parts := _parts(text)):
        return ""
    if "a" in parts:
        day, month = int(parts["a"]), int(parts["b"])
        if month > 12 or not (is_day_first or day > 12):
            day, month = month, day
    else:
        day, month = int(parts["d"]), int(parts.get("m") or _MONTHS[parts["name"].lower()])
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX has it
    hour = int(parts["h"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] in "pP")
    try:
        moment = datetime.datetime(
            year, month, day, hour, int(parts["min"] or 0), int(parts["s"] or 0)
        )
    except ValueError:
        return ""
    # The zone is dropped, since SQLite would move the date to another day in UTC.
    fraction = parts["part"].replace(",", ".").rstrip("0").rstrip(".")
    return (moment.isoformat(" ") + fraction).removesuffix(" 00:00:00")


@lru_cache(20_000)
def of_number(text: str) -> str:
    """20240131, or a spreadsheet's count of days, from 1927 to 2099. Empty if it is neither."""
    if re.fullmatch(r"(19|20)\d{6}", text):
        return iso(f"{text[:4]}-{text[4:6]}-{text[6:]}", False)
    if re.fullmatch(r"\d{5}", text) and int(text) <= 73_050:
        return str(datetime.date(1899, 12, 30) + datetime.timedelta(int(text)))
    return ""
