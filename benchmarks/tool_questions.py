"""Seeded questions on arithmetic, dates and tables, each with a computed answer.

Prompts are tuned on `development` alone. It shares no seed, wording or table with `reported`.
"""

import math
import random
import re
import statistics
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from itertools import cycle, islice
from typing import Literal, NamedTuple

Split = Literal["development", "reported"]
Answer = int | float | date | str
Case = tuple[Answer, str, str]  # the answer, then the development and the reported wording

_SEEDS: dict[Split, int] = {"development": 1, "reported": 2027}
_ROWS = 30
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:,\d{3})*(?:\.\d+)?")


class Sheet(NamedTuple):
    name: str
    columns: tuple[str, str, str, str]
    people: tuple[str, ...]
    places: tuple[str, ...]


_SHEETS: dict[Split, Sheet] = {
    "development": Sheet(
        "trips.csv", ("driver", "city", "km", "fare"), ("Ana", "Bo", "Cy"), ("Oslo", "Rome", "Bern")
    ),
    "reported": Sheet(
        "orders.csv",
        ("seller", "region", "units", "amount"),
        ("Maya", "Omar", "Lena", "Ravi"),
        ("North", "South", "East", "West"),
    ),
}


class Question(NamedTuple):
    topic: str
    text: str
    answer: Answer
    choices: tuple[str, ...] = ()  # of which a right reply names only the answer
    file: tuple[str, bytes] | None = None

    def is_answered_by(self, reply: str) -> bool:
        """A number may stand anywhere in the reply, and a fraction may be rounded to 2 places."""
        answer = self.answer
        if isinstance(answer, str):
            return [each for each in self.choices if each in reply] == [answer]
        if isinstance(answer, date):
            day, month = rf"0?{answer.day}(?:st|nd|rd|th)?", f"{answer:%B}"
            return bool(
                re.search(
                    rf"{answer}|\b(?:{month} {day}|{day} (?:of )?{month}),? {answer.year}", reply
                )
            )
        given, found = (
            {float(each.replace(",", "")) for each in _NUMBER.findall(text)}
            for text in (self.text, reply)
        )
        return any(abs(each - answer) < 0.0051 for each in found - given)


def _arithmetic(dice: random.Random) -> list[Case]:
    a, b, c = dice.randint(120, 989), dice.randint(23, 97), dice.randint(10_000, 99_999)
    d, rate, years = dice.randint(1_000, 9_999), dice.randint(3, 9), dice.randint(4, 12)
    values = [dice.randint(11, 499) for _ in range(5)]
    listed, base = ", ".join(map(str, values)), dice.randint(11, 29)
    return [
        (a * d, f"What is {a} times {d}?", f"Multiply {d} by {a}."),
        (c + d, f"Add {c} and {d}.", f"What is {c} plus {d}?"),
        (c - a * b, f"Work out {c} - {a} * {b}.", f"Subtract the product of {a} and {b} from {c}."),
        (a, f"Divide {a * b} by {b}.", f"{b} people share {a * b} coins equally. How many each?"),
        (d * b / 100, f"Find {b}% of {d}.", f"How much is {b} percent of {d}?"),
        (base**4, f"What is {base} to the power of 4?", f"Raise {base} to the 4th power."),
        (
            statistics.mean(values),
            f"Give the mean of {listed}.",
            f"What is the average of {listed}?",
        ),
        (
            math.sqrt(d),
            f"Square root of {d}, to 2 decimals?",
            f"Give the square root of {d} to two places.",
        ),
        (
            a * b,
            f"A crate holds {a} eggs. How many are in {b} crates?",
            f"A hall has {b} rows of {a} seats. How many seats is that?",
        ),
        (
            d * (1 + rate / 100) ** years,
            f"{d} grows by {rate}% a year for {years} years. What is it then?",
            f"I invest ${d} at {rate}% interest, compounded yearly. "
            f"How much do I have after {years} years?",
        ),
    ]


def _dates(dice: random.Random) -> list[Case]:
    start, days = date(1990, 1, 1) + timedelta(dice.randrange(14_000)), dice.randint(40, 900)
    end, weeks = start + timedelta(days), dice.randint(5, 40)
    spelt, ended = (f"{each:%B} {each.day}, {each.year}" for each in (start, end))
    return [
        (
            days,
            f"Count the days from {spelt} to {ended}.",
            f"How many days are there between {start} and {end}?",
        ),
        (end, f"Add {days} days to {start}.", f"What is the date {days} days after {spelt}?"),
        (
            _WEEKDAYS[start.weekday()],
            f"Which weekday is {start}?",
            f"On what day of the week does {spelt} fall?",
        ),
        (
            start,
            f"Go back {days} days from {ended}. Which date is it?",
            f"What was the date {days} days before {end}?",
        ),
        (
            start + timedelta(weeks=weeks),
            f"A course starts on {spelt} and lasts {weeks} weeks. When does it end?",
            f"A parcel is due {weeks} weeks after {start}. On what date is it due?",
        ),
    ]


def _tables(dice: random.Random, sheet: Sheet, rows: list[tuple[str, str, int, int]]) -> list[Case]:
    person, place, least = (
        dice.choice(sheet.people),
        dice.choice(sheet.places),
        dice.randint(200, 700),
    )
    own, there = [r for r in rows if r[0] == person], [r for r in rows if r[1] == place]
    best = max(sheet.people, key=lambda name: sum(r[3] for r in rows if r[0] == name))
    return [
        (
            sum(r[3] for r in there),
            f"Sum the fares in {place}.",
            f"What is the total amount in the {place} region?",
        ),
        (
            sum(r[2] for r in own),
            f"How far did {person} drive in all?",
            f"How many units did {person} sell altogether?",
        ),
        (
            sum(r[3] > least for r in rows),
            f"Count the trips with a fare above {least}.",
            f"How many orders have an amount over {least}?",
        ),
        (
            statistics.mean(r[3] for r in own),
            f"Give {person}'s mean fare.",
            f"What is the average amount of {person}'s orders?",
        ),
        (
            max(r[3] for r in there),
            f"What was the top fare in {place}?",
            f"What is the largest amount in the {place} region?",
        ),
        (len(own), f"How many trips did {person} make?", f"How many orders does {person} have?"),
        (
            best,
            "Which driver earned the most in total?",
            "Which seller has the highest total amount?",
        ),
    ]


def _drawn(cases: Callable[[], list[Case]], split: Split) -> Iterator[tuple[str, Answer]]:
    """Each kind in turn, with new values, and no question twice."""
    seen = set()
    for kind in islice(cycle(range(len(cases()))), 1000):
        answer, development, reported = cases()[kind]
        if (text := reported if split == "reported" else development) not in seen:
            seen.add(text)
            yield text, answer


def questions(split: Split, each_topic: int) -> list[Question]:
    dice, sheet = random.Random(_SEEDS[split]), _SHEETS[split]
    rows = [
        (
            dice.choice(sheet.people),
            dice.choice(sheet.places),
            dice.randint(2, 99),
            dice.randint(20, 999),
        )
        for _ in range(_ROWS)
    ]
    file = (
        sheet.name,
        "".join(f"{','.join(map(str, r))}\n" for r in [sheet.columns, *rows]).encode(),
    )
    topics = (
        ("arithmetic", lambda: _arithmetic(dice), (), None),
        ("dates", lambda: _dates(dice), _WEEKDAYS, None),
        ("tables", lambda: _tables(dice, sheet, rows), sheet.people, file),
    )
    return [
        Question(topic, text, answer, choices, attached)
        for topic, cases, choices, attached in topics
        for text, answer in islice(_drawn(cases, split), each_topic)
    ]
