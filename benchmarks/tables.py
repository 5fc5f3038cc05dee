"""A sum over a million-row CSV file, saved in several ways: its time, its memory and its answer.

python -m benchmarks.tables [--rows N]
"""

import argparse
import datetime
import json
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import psutil

from backends.protocol.cancel import CancelToken
from benchmarks.common import empty_home

QUERY = "SELECT sum(amount), sum(amount * quantity), count(*) FROM sales WHERE day >= '2024-02-03'"
_REGIONS = ("North", "South", "Zürich", "Côte d'Azur")
_DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(n) for n in range(700)]
_SWAPPED = str.maketrans(",.", ".,")


class Way(NamedTuple):
    delimiter: str = ","
    amount: Callable[[Decimal], str] = str
    day: str = "%Y-%m-%d"
    encoding: str = "utf-8"
    has_title_and_total: bool = False


WAYS = {
    "clean": Way(),
    "German": Way(";", lambda x: f"{x:,} €".translate(_SWAPPED), "%d.%m.%Y", "cp1252", True),
    "US accounts": Way(",", lambda x: f'"${x:,}"' if x >= 0 else f'"(${-x:,})"', "%m/%d/%Y"),
    "UTF-16 tabs": Way("\t", lambda x: f"{x:,}".replace(",", " "), "%d %b %Y", "utf-16"),
}


def sales(count: int) -> Iterator[tuple[int, datetime.date, str, int, Decimal]]:
    draw = random.Random(0)
    for number in range(count):
        amount = Decimal(draw.randrange(-100_000, 2_000_000)).scaleb(-2)
        yield number, draw.choice(_DAYS), draw.choice(_REGIONS), draw.randrange(1, 20), amount


def save(path: Path, count: int, way: Way) -> list[Decimal]:
    """Returns the right answer."""
    days, answer = {day: day.strftime(way.day) for day in _DAYS}, [Decimal()] * 3
    with path.open("w", encoding=way.encoding, newline="\r\n") as file:
        file.write("Sales, 2024 and 2025\n\n" * way.has_title_and_total)
        file.write(way.delimiter.join(["id", "day", "region", "quantity", "amount"]) + "\n")
        total = Decimal()
        for number, day, region, quantity, amount in sales(count):
            cells = [str(number), days[day], region, str(quantity), way.amount(amount)]
            file.write(way.delimiter.join(cells) + "\n")
            total += amount
            if day >= datetime.date(2024, 2, 3):
                answer = [answer[0] + amount, answer[1] + amount * quantity, answer[2] + 1]
        if way.has_title_and_total:
            file.write(way.delimiter.join(["Total", "", "", "", way.amount(total)]) + "\n")
    return answer


def as_command(path: Path) -> tuple[str, float, float, float]:
    """Its text, seconds, CPU seconds, and the most megabytes that its processes held together."""
    arguments = ["--arguments", json.dumps({"query": QUERY}), "--attach", str(path), "--json"]
    command = [sys.executable, "-m", "desktop", "tools", "call", "sql", *arguments]
    peak, ended = 0, threading.Event()
    start, before = time.perf_counter(), sum(psutil.Process().cpu_times()[2:4])
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def watch() -> None:
        nonlocal peak
        while not ended.wait(0.03):
            try:
                family = [process, *process.children()]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            except psutil.Error:
                continue

    threading.Thread(target=watch).start()
    output, _ = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    cpu = sum(psutil.Process().cpu_times()[2:4]) - before
    return json.loads(output)["text"], seconds, cpu, peak / 1e6


def in_a_chat(path: Path) -> tuple[float, float]:
    """Seconds to attach it and ask, and to ask again."""
    from desktop.app import App
    from desktop.tools.builtin.sql.tool import run_query
    from desktop.tools.provider import Attached, ToolContext

    with App(report=print) as app:
        times, cancel = [time.perf_counter()], CancelToken()
        part = app.documents.attach(path, lambda _: None, cancel)
        context = ToolContext(app.documents, [Attached(part, app.documents)])
        for _ in range(2):
            assert not run_query(QUERY, context, cancel).failed
            times.append(time.perf_counter())
    return times[1] - times[0], times[2] - times[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--way", choices=WAYS, action="append")
    flags, wrong = parser.parse_args(), []
    for name in flags.way or WAYS:
        with empty_home() as home:
            answer = save(path := home / "sales.csv", flags.rows, WAYS[name])
            print(f"{name}, {path.stat().st_size / 1e6:.0f} MB")
            for which in ("first", "second"):
                text, seconds, cpu, megabytes = as_command(path)
                is_exact = list(map(Decimal, text.splitlines()[1].split(","))) == answer
                wrong += [name] * (not is_exact)
                figures = f"{seconds:.2f} s ({cpu:.2f} s of CPU), {megabytes:.0f} MB"
                print(f"  {which} command: {figures}, {'exact' if is_exact else text}")
            print("  in a chat: {:.2f} s, then {:.2f} s".format(*in_a_chat(path)))
    if wrong:
        sys.exit(f"Wrong: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
