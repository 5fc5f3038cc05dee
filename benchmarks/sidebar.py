"""The sidebar and the command palette in a large history, from an action to its paint.

Run it on a desktop, or under `xvfb-run`. It is measured as given, and with a hundredth of it.
"""

import gc
import random
import statistics
import time
from collections.abc import Callable
from functools import partial

import click
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu

from backends.protocol.messages import Message
from benchmarks.common import SENTENCE, empty_home
from desktop.store.chats import Chats
from desktop.ui.palette.view import Palette
from desktop.ui.window import MainWindow
from desktop.ui.windows import make_window

_WORDS = (
    "budget", "café", "contract", "draft", "garden", "invoice", "kernel", "lease", "letter",
    "migration", "notes", "plan", "python", "recipe", "regex", "report", "summary", "trip", "東京",
)  # fmt: skip
_QUERIES = ("migration", "cafe plan", "東京", "keeper lamp", "4321", "zzyzx")
_LOOSE_SHARE, _PINNED = 0.2, 5
Clock = Callable[[], float]


def _fill(chats: Chats, count: int, projects: int) -> None:
    chance = random.Random(0)
    names = [f"{chance.choice(_WORDS).title()} {n}" for n in range(projects)]
    for n in range(count):
        title = f"{' '.join(chance.sample(_WORDS, 4)).capitalize()} {n}"
        project = "" if chance.random() < _LOOSE_SHARE else names[n % projects]
        chat = chats.create(title, SENTENCE * 10, project=project)
        question, answer = (" ".join(chance.choices(_WORDS, k=size)) for size in (12, 80))
        turn = Message.of("user", question), Message.of("assistant", f"{answer}. {SENTENCE}")
        chats.add(chat.id, None, *turn)
    chats.pin_all([chat.id for chat in chats.recent(_PINNED)], True)


class _Timer:
    def __init__(self, window: MainWindow, clock: Clock) -> None:
        self.window, self._clock = window, clock
        self.times: dict[str, list[float]] = {}

    def __call__(self, name: str, action: Callable[[], object], waits: bool = False) -> None:
        """With `waits`, until the work that it started on other threads is shown too."""
        QTest.qWait(20)
        start = self._clock()
        action()
        while waits and not self.window.worker.idle:
            time.sleep(0.0005)
            QApplication.processEvents()
        for _ in range(2):  # layout, then paint
            QApplication.processEvents()
        self.times.setdefault(name, []).append(1000 * (self._clock() - start))


def _click(
    window: MainWindow,
    kind: str,
    chance: random.Random,
    x: int = 100,
    keys: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier,
) -> Callable[[], None]:
    rows = window.sidebar.list
    item = rows.item(chance.choice([n for n, e in enumerate(rows.entries[:40]) if e.kind == kind]))
    rows.scrollToItem(item)
    point = QPoint(x, rows.visualItemRect(item).center().y())
    return partial(QTest.mouseClick, rows.viewport(), Qt.MouseButton.LeftButton, keys, point)


def _use_sidebar(window: MainWindow, timed: _Timer, rounds: int) -> None:
    sidebar, organiser, chance = window.sidebar, window.organiser, random.Random(1)
    for n in range(rounds):
        timed("Open a chat", _click(window, "chat", chance))
        timed("Next chat", partial(sidebar.step, 1))
        chat_id = window.chat.chat_id or ""
        window.chats.add(chat_id, None, Message.of("user", f"Again, {n}"))
        timed("Refresh after a message", sidebar.refresh)
        timed("Fold or unfold a project", _click(window, "project", chance, x=12))
        shift = Qt.KeyboardModifier.ShiftModifier
        timed("Select a range", _click(window, "chat", chance, keys=shift))
        ids = [entry.chat_id for entry in sidebar.list.selected]
        timed("Build its menu", partial(organiser.fill_menu, menu := QMenu(), *ids))
        menu.deleteLater()
        timed("Move the selection", partial(organiser.move, ids, "" if n % 2 else "Moved"))
        timed("Open a project's page", _click(window, "project", chance))
    for query in _QUERIES * max(1, rounds // 20):
        for end in range(1, len(query) + 1):
            timed("Search, for each key", partial(sidebar.search.setText, query[:end]), waits=True)
        timed("Clear the search", sidebar.search.clear)


def _use_palette(window: MainWindow, timed: _Timer, rounds: int) -> None:
    Palette.open(window).dismiss()
    for query in _QUERIES * max(1, rounds // 10):
        timed("Open the palette", partial(Palette.open, window))
        palette = Palette.open(window)
        for end in range(1, len(query) + 1):
            timed("Palette, for each key", partial(palette.field.setText, query[:end]))
        palette.dismiss()


def _measure(count: int, projects: int, rounds: int, clock: Clock) -> dict[str, list[float]]:
    with empty_home():
        window = make_window()
        _fill(window.chats, count, projects)
        window.resize(1360, 860)
        window.show()
        window.sidebar.refresh()
        QTest.qWait(6000)  # until the daily chores have begun
        while not window.worker.idle:
            QTest.qWait(100)
        gc.freeze()  # as the app does once it has started
        _use_sidebar(window, timed := _Timer(window, clock), rounds)
        _use_palette(window, timed, rounds)
        window.close()
        return timed.times


def _p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


@click.command()
@click.option("--chats", "count", default=10_000, type=click.IntRange(2000))
@click.option("--projects", default=200, type=click.IntRange(1))
@click.option("--rounds", default=60, type=click.IntRange(2))
@click.option("--cpu-time", is_flag=True, help="In place of elapsed time, for a busy computer.")
def main(count: int, projects: int, rounds: int, cpu_time: bool) -> None:
    clock = time.process_time if cpu_time else time.perf_counter
    _application = QApplication([])
    small = _measure(count // 100, max(1, projects // 100), rounds, clock)
    large = _measure(count, projects, rounds, clock)
    print(f"{count:,} chats in {projects} projects: ms, and the p95 over that of a hundredth")
    print(f"{'':28}{'median':>8}{'p95':>8}{'ratio':>8}")
    for name, times in large.items():
        middle, ratio = statistics.median(times), _p95(times) / _p95(small[name])
        print(f"{name:28}{middle:8.1f}{_p95(times):8.1f}{ratio:8.1f}")


if __name__ == "__main__":
    main()
