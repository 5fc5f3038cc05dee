"""Functions that models expect and SQLite lacks, and exact sums."""

import datetime
import math
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial
from typing import Any

import apsw

from backends.protocol.failure import HomespunError

_DIGITS = 15  # that a float always holds
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)


def tidy(number: float) -> float:
    """Without the noise of binary fractions, as a spreadsheet shows it."""
    return number if number.is_integer() else float(f"{number:.{_DIGITS}g}")


class Sums:
    """SQLite adds the whole parts and the scaled fractions apart, and both are integers.

    That is exact unless the values have more decimal places, which the plain sum then shows.
    """

    def __init__(self, places: int) -> None:
        self._places = places
        self.long: dict[float, Decimal] = {}  # those with more digits than a float has

    def exact(self, plain: float | None, size: float, whole: float, fraction: float) -> Any:
        if not isinstance(plain, float) or not 0 < size < 2**53:
            return plain
        exact = int(whole) + Decimal(int(fraction)).scaleb(-self._places)
        if abs(float(exact) - plain) > size * 2**-51:
            return round(plain, _DIGITS - 1 - math.floor(math.log10(size)))
        if len(exact.normalize().as_tuple().digits) > _DIGITS:
            self.long[float(exact)] = exact.normalize()
        return float(exact)

    def round(self, number: Any, places: Any = 0) -> Any:
        """2.675 gives 2.68, though its float is a little less."""
        if isinstance(number := _as_number(number), float) and not math.isfinite(number):
            return number
        if number is None or places is None:
            return None
        digits = self.long.get(number) or Decimal(str(tidy(float(number))))
        rounded = digits.quantize(Decimal(1).scaleb(-min(int(places), 30)), context=_WIDE)
        if number in self.long:
            self.long[float(rounded)] = rounded
        return number if isinstance(number, int) and places >= 0 else float(rounded)


def _as_number(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*", value):
        return float(value) if "." in value else int(value)
    raise HomespunError("input", f"{value[:40]!r} is text, and not a number.", "")


def _day(text: str) -> datetime.date:
    return datetime.date.fromisoformat(text[:10])


def _date_trunc(unit: str, text: str) -> str:
    day, months = _day(text), {"year": 12, "quarter": 3, "month": 1}.get(unit.lower())
    if months:
        return day.replace(month=(day.month - 1) // months * months + 1, day=1).isoformat()
    if unit.lower() not in ("week", "day"):
        raise ValueError("date_trunc takes 'year', 'quarter', 'month', 'week' or 'day'")
    return (day - datetime.timedelta(day.weekday() * (unit.lower() == "week"))).isoformat()


_SCALARS: dict[str, tuple[int, Callable[..., Any]]] = {
    "quarter": (1, lambda text: (_day(text).month + 2) // 3),
    "date_trunc": (2, _date_trunc),
    "datediff": (2, lambda end, start: (_day(end) - _day(start)).days),
    "now": (0, lambda: datetime.datetime.now().isoformat(" ", "seconds")),
    "greatest": (-1, lambda *values: max(values)),
    "least": (-1, lambda *values: min(values)),
    "len": (1, lambda text: len(str(text))),
    "left": (2, lambda text, count: str(text)[:count]),
    "right": (2, lambda text, count: str(text)[-count:] if count else ""),
    "regexp": (2, lambda pattern, text: bool(re.search(pattern, str(text)))),
    # SQLite's own know only ASCII.
    "lower": (1, lambda text: str(text).lower()),
    "upper": (1, lambda text: str(text).upper()),
}


class _Moments:
    """Welford's method, for one column or two."""

    def __init__(self, result: Callable[["_Moments"], float]) -> None:
        self._result, self.count = result, 0
        self._x = self._y = self.xx = self.yy = self.xy = 0.0

    def step(self, *values: Any) -> None:
        if None not in values:
            x, y = _as_number(values[0]), _as_number(values[-1])
            self.count += 1
            dx, dy = x - self._x, y - self._y
            self._x += dx / self.count
            self._y += dy / self.count
            self.xx += dx * (x - self._x)
            self.yy += dy * (y - self._y)
            self.xy += dx * (y - self._y)

    def final(self) -> float | None:
        try:
            return self._result(self) if self.count else None
        except ZeroDivisionError:
            return None


_AGGREGATES: dict[str, tuple[int, Callable[[_Moments], float]]] = {
    "variance var_samp": (1, lambda m: m.xx / (m.count - 1)),
    "var_pop": (1, lambda m: m.xx / m.count),
    "stddev stdev stddev_samp": (1, lambda m: math.sqrt(m.xx / (m.count - 1))),
    "stddev_pop": (1, lambda m: math.sqrt(m.xx / m.count)),
    "corr": (2, lambda m: m.xy / math.sqrt(m.xx * m.yy)),
}


def _or_null(function: Callable[..., Any], *values: Any) -> Any:
    return None if None in values else function(*values)


def define(connection: apsw.Connection, sums: Sums) -> None:
    def scalar(name: str, function: Callable[..., Any], count: int) -> None:
        connection.create_scalar_function(name, function, count, deterministic=True)

    for name, (count, function) in _SCALARS.items():
        scalar(name, partial(_or_null, function), count)
    # `dialect` writes these out. They are here so that the query as written names its columns.
    for name in ("year", "month", "day", "hour", "minute", "dow"):
        scalar(name, str, 1)
    scalar("as_number", _as_number, 1)
    scalar("exact_sum", sums.exact, 4)
    scalar("round", sums.round, 1)
    scalar("round", sums.round, 2)
    for names, (count, result) in _AGGREGATES.items():
        for name in names.split():
            connection.create_aggregate_function(name, partial(_Moments, result), count)
