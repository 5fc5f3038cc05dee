"""Round ticks for numbers and dates."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from desktop.tools.charts.plot import EPOCH

_DAY = 86_400
_MONTH = 30.44 * _DAY
_SECOND_STEPS = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
_DAY_STEPS = (1, 2, 7, 14)
_MONTH_STEPS = (1, 2, 3, 6, *(12 * n * 10**power for power in range(4) for n in (1, 2, 5)))
_A_MONDAY = 4 * _DAY
_UNITS = ((12, "T"), (9, "B"), (6, "M"))


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def number_axis(values: Sequence[float], steps: int) -> Axis:
    """It starts and ends on a tick, with about that many steps between."""
    low, high = min(values, default=0), max(values, default=0)
    if high - low <= max(1e-100, abs(high) * 1e-12):  # flat, as far as a float can tell
        low, high = (min(0, low), max(0, high)) if abs(high) > 1e-100 else (0, 1)
    rough = (high - low) / max(1, steps)
    if all(value == round(value) for value in values):  # counts and years have no halves
        rough = max(1, rough)
    power = math.floor(math.log10(rough))
    step = next(s for n in (1, 2, 5, 10, 20) if (s := Decimal(n).scaleb(power)) >= rough * 0.85)
    first, last = math.floor(Decimal(repr(low)) / step), math.ceil(Decimal(repr(high)) / step)
    ticks = [n * step for n in range(first, last + 1)]
    largest = max(-ticks[0], ticks[-1])
    labelled = [(float(tick), _tick_text(tick, step.normalize(), largest)) for tick in ticks]
    return Axis(float(ticks[0]), float(ticks[-1]), labelled)


def _tick_text(tick: Decimal, step: Decimal, largest: Decimal) -> str:
    if not tick:
        return "0"
    if not -6 <= largest.adjusted() < 15:
        text = f"{tick.normalize():e}".replace("e+", "e")
    else:
        fits = ((p, u) for p, u in _UNITS if p <= min(largest.adjusted(), step.adjusted() + 2))
        power, unit = next(fits, (0, ""))
        comma = "," if largest >= 10_000 else ""  # so that a year has none
        text = f"{tick.scaleb(-power):{comma}.{max(0, power - step.adjusted())}f}{unit}"
    return text.replace("-", "−")


def figure_text(value: float) -> str:
    text = f"{value:,.2f}".removesuffix(".00") if 1 <= abs(value) < 1e15 else f"{value + 0:.3g}"
    return text.replace("-", "−")


def date_axis(seconds: Sequence[float], steps: int) -> Axis:
    """Its ticks are no finer than the dates themselves."""
    low, high = min(seconds), max(seconds)
    if high - low < 1:
        return Axis(low - _DAY, low + _DAY, [(low, _moment(low).date().isoformat())])
    rough = (high - low) / max(2, steps)
    if all(each % _DAY == 0 for each in seconds):
        are_months = all(_moment(each).day == 1 for each in seconds)
        rough = max(rough, _MONTH if are_months else _DAY)
    lengths = (*_SECOND_STEPS, *(days * _DAY for days in _DAY_STEPS))
    if step := next((length for length in lengths if length >= rough), 0):
        first = math.ceil((low - _A_MONDAY) / step) * step + _A_MONDAY
        places = [float(at) for at in range(first, math.floor(high) + 1, step)]
        shown = slice(10) if step >= _DAY else slice(19 if step < 60 else 16)
    else:
        months = next(n for n in _MONTH_STEPS if n * _MONTH >= rough)
        start, end = (12 * _moment(at).year + _moment(at).month - 1 for at in (low, high))
        firsts = range(-(-start // months) * months, end + 1, months)
        places = [(datetime(n // 12, n % 12 + 1, 1) - EPOCH).total_seconds() for n in firsts]
        shown = slice(7 if months < 12 else 4)
    ticks, day_before = [], ""
    for at in [at for at in places if at >= low] or [low]:
        day, _, time = _moment(at).isoformat(" ")[shown].partition(" ")
        ticks.append((at, time if day == day_before else f"{day} {time}".strip()))
        day_before = day
    return Axis(low, high, ticks)


def _moment(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=seconds)
