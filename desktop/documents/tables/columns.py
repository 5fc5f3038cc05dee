"""Decides from all of a column's cells what it holds, and converts them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from backends.common.units import count_text
from desktop.documents.tables import dates, numbers
from desktop.documents.tables.numbers import SEPARATOR, Number
from desktop.store.tables.records import TableColumn, quoted

_MOST_SHAPES = 3000  # any more, and it is text
_MOST_LISTED = 8
_CODE_NAME = re.compile(
    r"(.*[^a-z])?(zip|post(al)?|plz|(tele)?phone|tel|fax|iban|isbn|ean|upc)[ _]?(code|no|number)?",
    re.I,
)
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|fecha)(?![a-z]))|[a-z]Date$|日付|日期")
_ERROR = re.compile(r"#\S+[!?]")  # a spreadsheet's, such as #DIV/0!
_PLAIN = re.compile(r"|-?\d+(\.\d+)?")
_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(Z|[-+]\d\d:?\d\d)(?=\0|$)")

Convert = Callable[[Sequence[str]], Sequence[str]]


@dataclass(frozen=True)
class Habits:
    """What the rest of a table suggests, for a column that does not show it."""

    mark: str
    is_mark_known: bool
    is_day_first: bool
    is_order_known: bool


class Profile:
    """All that is kept of a column in the first pass."""

    def __init__(self) -> None:
        self.marks: set[str] = set()  # decimal marks that it surely has
        self.orders: set[bool] = set()  # whether the day surely comes first
        self._shapes: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._values: set[str] = set()
        self._zones: set[str] = set()
        self._has_order = self._has_zone = False
        self._numbers: dict[str, Number] = {}
        self._dates: list[str] = []
        self._strays: list[str] = []
        self._spoilers: list[str] = []  # which keep a column of numbers as text
        self._is_day_number = False
        self.bad_dates: Counter[str] = Counter()  # found in the second pass

    @property
    def is_empty(self) -> bool:
        return not any(self._shapes)

    def add(self, values: Sequence[str]) -> None:
        if len(self._values) <= _MOST_LISTED + 1:
            self._values.update(values)
        if len(self._shapes) > _MOST_SHAPES:
            return
        shapes = numbers.shapes(joined := SEPARATOR.join(values))
        known = len(self._shapes)
        self._shapes.update(shapes)
        if known < len(self._shapes) <= _MOST_SHAPES:
            examples = dict(zip(reversed(shapes), reversed(values), strict=True))
            for shape in list(self._shapes)[known:]:
                self._examples[shape] = examples[shape]
                order = dates.order_of(shape)
                self._has_order |= order in ("open", "dotted")
                self._has_zone |= bool(order and _OFFSET.search(shape))
        if self._has_order:
            for is_day_first, sign in ((True, dates.DAY_FIRST), (False, dates.MONTH_FIRST)):
                if is_day_first not in self.orders and sign.search(SEPARATOR + joined):
                    self.orders.add(is_day_first)
        if self._has_zone:
            self._zones.update(_OFFSET.findall(joined))

    def settle(self, name: str) -> None:
        """After the last `add`."""
        if len(self._shapes) > _MOST_SHAPES:
            return
        present = [shape for shape in self._shapes if not numbers.is_missing(shape)]
        found = {shape: number for shape in present if (number := numbers.number(shape))}
        days = [shape for shape in present if dates.order_of(shape)]
        is_code = _CODE_NAME.fullmatch(name) or any(each.is_code for each in found.values())
        if self._count(days) > self._count(list(found)) or is_code:
            found = {}
        strays = [shape for shape in present if shape not in (found or days)]
        # "pending" leaves a column of numbers what it is, but "12B" suggests codes.
        with_digits = [s for s in strays if ("9" in s or "0" in s) and not _ERROR.fullmatch(s)]
        count = self._count(present)
        if 2 * self._count(strays) < count and 10 * self._count(with_digits) <= count:
            self._numbers, self._dates, self._strays = found, days * (not found), strays
        elif 2 * self._count(list(found)) >= count:
            self._spoilers = strays
        if _DATE_NAME.search(name) and present in (["9" * 5], ["9" * 8]):
            known = (each for each in self._values if not numbers.is_missing(each))
            self._is_day_number = all(map(dates.of_number, known))
        self.marks |= {each.marks for each in self._numbers.values() if len(each.marks) == 1}
        if not self._numbers:
            self.marks.clear()
        if not self._dates:
            self.orders.clear()

    def _count(self, shapes: Sequence[str]) -> int:
        return sum(self._shapes[shape] for shape in shapes)

    def _example(self, shapes: Sequence[str]) -> str:
        return repr(self._examples[shapes[0]][:40])

    def columns(self, name: str, habits: Habits) -> Iterator[tuple[TableColumn, Convert]]:
        """The column itself, and any that keep what its type cannot."""
        if self._is_day_number:
            yield self._as_day_numbers(name)
        elif self._numbers:
            yield from self._as_numbers(name, habits)
        elif self._dates:
            yield self._as_dates(name, habits)
        else:
            few = sorted(filter(None, self._values)) if len(self._values) <= _MOST_LISTED else []
            yield TableColumn(name, values=few, notes=self._spoiler_notes(name)), list
        if self._strays:
            yield TableColumn(f"{name}_text"), list

    def _stray_notes(self, name: str, noun: str) -> list[str]:
        if not self._strays:
            return []
        return [
            f"{quoted(name)} is NULL for {count_text(self._count(self._strays), 'value')} that "
            f"cannot be read as a {noun}, such as {self._example(self._strays)}. "
            f"{quoted(name + '_text')} has the cells as written."
        ]

    def _spoiler_notes(self, name: str) -> list[str]:
        if not self._spoilers:
            return []
        return [
            f"{quoted(name)} is ambiguous: it has numbers, but also {self._example(self._spoilers)}"
            ". So it is text, and is compared and sorted as text."
        ]

    def _as_day_numbers(self, name: str) -> tuple[TableColumn, Convert]:
        value = next(each for each in sorted(self._values) if each.isdigit())
        note = f"{quoted(name)} was read as dates: {value} as {dates.of_number(value)}."

        def convert(values: Sequence[str]) -> list[str]:
            self.bad_dates.update(v for v in values if v.isdigit() and not dates.of_number(v))
            return list(map(dates.of_number, values))

        return TableColumn(name, "DATE", notes=[note]), convert

    def _as_numbers(self, name: str, habits: Habits) -> Iterator[tuple[TableColumn, Convert]]:
        found, notes = self._numbers, self._stray_notes(name, "number")
        mark = next(iter(self.marks)) if len(self.marks) == 1 else habits.mark
        either = [shape for shape, each in found.items() if each.has_marks and len(each.marks) > 1]
        if either and (len(self.marks) > 1 or not (self.marks or habits.is_mark_known)):
            value = self._examples[either[0]]
            read, other = (numbers.plain([value], m)[0] for m in (mark, ".,".replace(mark, "")))
            notes.append(
                f"{quoted(name)} is ambiguous: {value!r} was read as {read}, but may mean {other}."
            )
        places = {shape: numbers.places(shape, each, mark) for shape, each in found.items()}
        most = max(places.values())
        digits = {shape: len(re.findall(r"\d", shape)) for shape in found}
        if most and (long := [s for s in found if digits[s] > 15 and places[s] <= 4]):
            notes.append(f"{quoted(name)} keeps 15 digits of values such as {self._example(long)}.")
        units = {each.unit for each in found.values()}
        units -= set() if "%" in units else {""}  # 0.5 beside 50% may be the same, or not
        if len(units) > 1:
            notes.append(
                f"{quoted(name)} is ambiguous: it mixes currencies or units "
                f"({', '.join(sorted(each or 'none' for each in units))}), which must not be added "
                f"together. Group by {quoted(name + '_unit')}."
            )
        unit = "".join(units) if len(units) == 1 else ""
        has_points = any("." in shape for shape in self._shapes)
        is_plain = (mark == "." or not has_points) and all(map(_PLAIN.fullmatch, self._shapes))
        convert: Convert = list if is_plain else partial(numbers.plain, mark=mark)
        yield TableColumn(name, "REAL" if most else "INTEGER", unit, most, notes=notes), convert
        if len(units) > 1:
            yield TableColumn(f"{name}_unit"), numbers.units

    def _as_dates(self, name: str, habits: Habits) -> tuple[TableColumn, Convert]:
        notes = self._stray_notes(name, "date")
        either = [shape for shape in self._dates if dates.order_of(shape) == "open"]
        is_day_first = habits.is_day_first or not either
        if len(self.orders) == 1:
            (is_day_first,) = self.orders
        elif self.orders or (either and not habits.is_order_known):
            read, other = ("day/month", "month/day")[:: 1 if is_day_first else -1]
            what = f"dates such as {self._example(either)}" if either else "its dates"
            what = "it has both orders. Dates that fit either" if self.orders else what
            notes.append(
                f"{quoted(name)} is ambiguous: {what} were read as {read}, but may be {other}."
            )
        if len(self._zones) > 1:
            notes.append(f"{quoted(name)} has several time zones. Each time is as it was written.")

        def convert(values: Sequence[str]) -> list[str]:
            read = {value: dates.iso(value, is_day_first) for value in set(values)}
            if bad := {value for value, day in read.items() if not day and dates.order_of(value)}:
                self.bad_dates.update(value for value in values if value in bad)
            return list(map(read.__getitem__, values))

        return TableColumn(name, "DATE", notes=notes), convert


def habits_of(profiles: Sequence[Profile], has_semicolons: bool) -> Habits:
    marks = {mark for each in profiles for mark in each.marks}
    orders = {order for each in profiles for order in each.orders}
    mark = next(iter(marks)) if len(marks) == 1 else ".,"[has_semicolons]
    is_day_first = next(iter(orders)) if len(orders) == 1 else has_semicolons or mark == ","
    return Habits(mark, len(marks) == 1, is_day_first, len(orders) == 1)
