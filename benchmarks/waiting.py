"""The parts of `compare` that only Homespun has: the window, a restart, sampling and memory."""

import contextlib
import gc
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from backends.protocol.messages import Role
from backends.protocol.options import LoadOptions
from backends.protocol.requests import ChatCache
from backends.protocol.results import Completion
from backends.protocol.sampling_params import Sampling
from backends.sampling.sampler import SamplerState, sample
from benchmarks.common import running
from benchmarks.peers import works
from benchmarks.peers.contenders import Homespun, Timing, Work
from desktop.chat import settings
from desktop.chat.live_reply import LiveReply
from desktop.models.model import Model, ModelChoice
from desktop.store import cache_folders
from desktop.ui.window import MainWindow
from desktop.ui.windows import make_window

ON_CPU = LoadOptions(device="cpu")
_KEY_MS = 120  # 100 words a minute, and the same again before Enter


class Window:
    """The real window. It waits as the app does, with no polling while a reply is timed."""

    def __init__(self, window: MainWindow) -> None:
        self._window = window
        self.last: Completion | None = None

    def stream(self, work: Work) -> Timing:
        self._begin(work, work.turns[-1][1])
        return self._send()

    def paste_and_type(self, work: Work, ending: str) -> Timing:
        self._begin(work, works.pasted(work.seed))
        for character in works.QUESTION + ending:
            QTest.keyClicks(self._window.chat.composer.edit, character)
            _pause(_KEY_MS)
        return self._send()

    def _begin(self, work: Work, draft: str) -> None:
        window = self._window
        window.new_chat()
        window.chat.set_system_prompt(f"{time.time()} {work.turns[0][1]}")
        window.sampling.change(max_tokens=work.most_tokens)
        window.chat.composer.set_text("")
        window.chat.composer.edit.insertPlainText(draft)
        self._settle()

    def _send(self) -> Timing:
        replies, loop, seen = self._window.replies, QEventLoop(), list[float]()

        def note(reply: LiveReply) -> None:
            if reply.text and not seen:
                seen.append(time.perf_counter())

        def end(reply: LiveReply) -> None:
            self.last = reply.done
            loop.quit()

        replies.changed.connect(note)
        replies.ended.connect(end)
        asked = time.perf_counter()
        self._window.chat.send()
        loop.exec()
        replies.changed.disconnect(note)
        replies.ended.disconnect(end)
        first = seen[0] if seen else time.perf_counter()
        self._settle()
        _pause(700)  # so that saving its cache does not slow the next contender
        assert self.last
        return Timing(first - asked, self.last.tokens_per_s, len(self.last.tokens))

    def _settle(self) -> None:
        while self._window.prefill.busy or not self._window.worker.idle:
            _pause(50)


def _pause(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


@contextlib.contextmanager
def open_window(model: Model) -> Iterator[Window]:
    application = QApplication.instance() or QApplication([])
    QApplication.setStyle("Fusion")
    with contextlib.closing(make_window()) as window:
        window.settings.set(settings.WRITE_TITLES, False)  # one would run in a peer's turn
        window.resize(1360, 860)
        window.models.flags = ON_CPU
        window.manager.start(ModelChoice(model.path))
        window.show()
        while not window.models.ready:
            _pause(50)
        gc.freeze()  # as the app does
        yield Window(window)
    application.processEvents()


def reopened(model: Model) -> Callable[[Work], Timing]:
    """The next question of a long chat, put to an engine process that has only just started."""

    def ask(work: Work) -> Timing:
        cache = cache_folders.cache_for(str(work.seed), 8, None)
        for _ in range(2):
            with running(model, ON_CPU) as runner:
                ours = Homespun(runner)
                ours.cache = cache
                timing = ours(work)
            more: tuple[tuple[Role, str], ...] = (
                ("assistant", ours.text),
                ("user", "And who sold the old boat?"),
            )
            work = replace(work, turns=work.turns + more)
        return timing

    return ask


def sampling_against_sorting() -> str:
    choose, size = np.random.default_rng(0), 262_144
    times: dict[str, list[float]] = {
        "sampling": [],
        "ranking by a full sort": [],
        "sorting values": [],
    }
    for seed in range(200):
        logits = choose.normal(0, 2.5, size).astype(np.float32)
        logits[choose.integers(size, size=30)] = choose.normal(17, 2, 30)
        state = SamplerState(Sampling(), seed, [])
        ways: list[Callable[[], object]]
        ways = [partial(sample, logits, state), logits.argsort, partial(np.sort, logits)]
        for name, work in zip(times, ways, strict=True):
            began = time.perf_counter()
            work()
            times[name].append(1000 * (time.perf_counter() - began))
    ours = statistics.mean(times["sampling"])
    return "\n".join(
        f"  {name:24}{mean:7.3f} ms on average; ours is {ours / mean:.3f} of it"
        for name, mean in zip(times, map(statistics.mean, times.values()), strict=True)
    )


def memory_over_turns(model: Model, folder: Path, budget: int, turns: int = 500) -> str:
    """Eight chats take turns, ten messages at a time, in a context that they outgrow."""
    chats: list[tuple[tuple[Role, str], ...]] = [(("system", f"Chat {n}."),) for n in range(8)]
    lines = []
    with running(model, LoadOptions(context=1024).over(ON_CPU)) as runner:
        ours = Homespun(runner)
        for turn in range(1, turns + 1):
            now = turn // 10 % len(chats)
            (folder / str(now)).mkdir(parents=True, exist_ok=True)
            ours.cache = ChatCache(str(folder / str(now)), budget)
            chats[now] += (("user", f"say {turn}"),)
            ours(Work(chats[now], 4, turn))
            chats[now] += (("assistant", ours.text),)
            if turn % 10 == 9:
                time.sleep(0.6)  # a pause, in which the cache is saved
            if turn % 100 == 0:
                held = psutil.Process(ours.loaded.process.pid).memory_info().rss
                on_disk = sum(file.stat().st_size for file in folder.glob("*/*.cache"))
                lines.append(
                    f"  turn {turn}: {held / 1e6:.1f} MB in memory, {on_disk / 1e6:.1f} MB on disk"
                )
    return "\n".join(lines)
