"""The real window: streaming, opening a chat, search, start-up, memory and idling.

Run it on a desktop, or under `xvfb-run`. Each size is measured as given, and ten times as large.
"""

import contextlib
import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, cast

import click
import psutil
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta
from backends.protocol.messages import Message
from benchmarks import samples
from benchmarks.common import SMOLLM, empty_home, prepared
from desktop.chat.live_reply import LiveReply
from desktop.chat.reply_writer import EMPTY_REPLY
from desktop.chat.service import Turn
from desktop.store.search import search
from desktop.ui.window import MainWindow
from desktop.ui.windows import make_window

_UPDATES, _STEP = 400, 12  # characters in each, which is about 90 tokens a second
# Both report their first paint in the same way.
_WATCH = """
import sys, time
from PySide6.QtWidgets import QApplication, QMainWindow
def report(self, event):
    print("painted", flush=True)
QMainWindow.paintEvent = report
"""
_BARE = (
    _WATCH + "app = QApplication([]); w = QMainWindow(); w.resize(1360, 860); w.show(); app.exec()"
)
_OURS = _WATCH + "from desktop.__main__ import main; main()"
_WITH_CHAT = """
from desktop.ui.text.block_views import ProseView
ProseView.paintEvent = lambda *_: print("painted", flush=True)
from desktop.__main__ import main; main()
"""
_USED = """
from PySide6.QtTest import QTest
from desktop.ui.application import *
from desktop.ui.application import _run_until_closed
from desktop.ui.windows import make_window
app, window = QApplication([]), make_window()
window.show()
window.manager.start(ModelChoice(sys.argv[1]))
window.sampling.change(max_tokens=60)
window.chat.composer.set_text("Tell me about otters.")
window.chat.send()
for visit in (window.show_chat, window.show_installed, window.show_settings, window.show_chat):
    visit()
    QTest.qWait(1500)
    while not window.worker.idle:
        QTest.qWait(100)
print("used", flush=True)
_run_until_closed(app, window)
"""


@contextlib.contextmanager
def _window() -> Iterator[MainWindow]:
    window = make_window()
    window.resize(1360, 860)
    window.show()
    QTest.qWaitForWindowExposed(window)
    gc.freeze()  # as the app does
    while not window.worker.idle:  # it is timing the computer
        QTest.qWait(100)
    yield window
    window.close()


def _milliseconds(work: Callable[[], object]) -> float:
    """Until it is on the screen."""
    began = time.perf_counter()
    work()
    for _ in range(3):  # layout, then timers such as the highlighter's, then paint
        QApplication.processEvents()
    return 1000 * (time.perf_counter() - began)


def _stream(window: MainWindow, chat_id: str, text: str) -> str:
    """The last updates of a long reply, through the same code as the engine's."""
    window.chat.open(chat_id)
    (saved,) = window.chats.add(chat_id, window.chat.transcript.branch[-1], EMPTY_REPLY)
    start = max(0, len(text) - _UPDATES * _STEP)
    reply = LiveReply(
        Turn(chat_id, saved.id, window.chat.options), text=text[:start], cancel=CancelToken()
    )
    window.replies.live[reply.id] = reply
    window.chat.refresh()
    times = []
    for at in range(start, len(text), _STEP):
        QTest.qWait(5)
        times.append(
            _milliseconds(partial(window.replies.follow, reply, Delta(text[at : at + _STEP])))
        )
    del window.replies.live[reply.id]
    slow = statistics.quantiles(times, n=20)[-1]
    return f"median {statistics.median(times):.1f} ms, p95 {slow:.1f} ms"


def _transcript(scale: int) -> None:
    with empty_home(), _window() as window:
        short, long = (samples.add_chat(window.chats, f"c{n}", n + 1) for n in (2, 5000 * scale))
        opens = []
        for _ in range(7):
            window.chat.open(None)
            QTest.qWait(50)
            opens.append(_milliseconds(lambda: window.chat.open(long)))
        print(
            f"open {5000 * scale:,} messages: first {opens[0]:.0f} ms, "
            f"median {statistics.median(opens):.0f} ms"
        )
        rows = "".join(f"| {n} | **{n * n}** | text |\n" for n in range(300 * scale))
        replies = {
            f"{8000 * scale:,} words": samples.mixed_reply(8000 * scale),
            f"{600 * scale:,} lines of code": samples.code_reply(600 * scale),
            f"a table of {300 * scale:,} rows": f"| a | b | c |\n|---|--:|---|\n{rows}",
            f"one paragraph of {3000 * scale:,} words": "It goes on and on, and then on. "
            * 375
            * scale,
        }
        for name, text in replies.items():
            print(f"stream {name}: {_stream(window, short, text)}", flush=True)
        print(
            f"stream after {5000 * scale:,} messages: "
            f"{_stream(window, long, samples.mixed_reply(800))}"
        )


def _history(scale: int) -> None:
    with empty_home():
        with _window() as window:
            for n in range(2000 * scale):
                last = samples.add_chat(window.chats, f"c{n}", 50, seed=n)
            times = {
                query: statistics.median(
                    _milliseconds(partial(search, window.chats, query)) for _ in range(5)
                )
                for query in samples.QUERIES
            }
            slowest = max(times, key=times.__getitem__)
            print(
                f"search {100_000 * scale:,} messages: "
                f"median {statistics.median(times.values()):.0f} ms, "
                f"slowest {times[slowest]:.0f} ms ({slowest})",
                flush=True,
            )
            formula = Message.of("assistant", samples.mixed_reply(130) + r"So $e^{i\pi} = -1$.")
            window.chats.add(
                last, window.chats.tree(last).branch(None)[-1], Message.of("user", "And?"), formula
            )
            window.chat.open(last)
        runs = [list(map(_first_paint, (_BARE, _OURS, _WITH_CHAT))) for _ in range(15)]
        for index, name in enumerate(("a bare window", "Homespun", "its last chat")):
            seconds = statistics.median(run[index] for run in runs)
            ratio = statistics.median(run[index] / run[0] for run in runs)
            print(f"first paint of {name}: {seconds:.2f} s, ratio {ratio:.2f}")
        _rest()


@contextlib.contextmanager
def _running(script: str, *arguments: str) -> Iterator[psutil.Process]:
    """From when it prints its first line."""
    # An installed app has its bytecode, so this must too.
    settings = {
        name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
    }
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, env=settings
    ) as child:
        cast(IO[bytes], child.stdout).readline()
        yield psutil.Process(child.pid)
        child.kill()


def _first_paint(script: str) -> float:
    began = time.perf_counter()
    with _running(script):
        return time.perf_counter() - began


def _rest() -> None:
    with _running(_USED, prepared(SMOLLM).path) as window:
        time.sleep(10)  # the first backup
        before = sum(window.cpu_times()[:2])
        time.sleep(20)
        share, memory = (sum(window.cpu_times()[:2]) - before) / 20, window.memory_full_info()
    print(
        f"after a reply, with maths and the chart: {memory.rss / 1e6:.0f} MB resident "
        f"({memory.uss / 1e6:.0f} MB its own)"
    )
    print(f"idle: {share:.2%} of a core", flush=True)


@click.command()
@click.option("--scale", "scales", multiple=True, default=[1, 10])
@click.option("--only", type=click.Choice(["transcript", "history"]))
def main(scales: list[int], only: str | None) -> None:
    application = QApplication([])
    application.setStyle("Fusion")
    for scale in scales:
        if only != "history":
            _transcript(scale)
        if only != "transcript":
            _history(scale)


if __name__ == "__main__":
    main()
