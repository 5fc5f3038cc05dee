"""Kills the real window at random moments while it chats, and counts what was lost."""

import contextlib
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import IO, NamedTuple, cast

import click

from benchmarks.common import empty_home
from desktop.common import paths
from desktop.store.chats import Chats
from desktop.store.database import Database

_REPLY = " ".join(f"word{n}" for n in range(40))


class Outcome(NamedTuple):
    lost_messages: int
    lost_s: float  # how long before the kill the first unsaved character was shown
    is_prefix: bool
    saved_characters: int


def _chat_for_ever(model: str) -> None:
    """In the victim. It reports each message once it is sent, and each reply as it is shown."""
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    from desktop.models.model import ModelChoice
    from desktop.ui.windows import make_window

    def tell(*news: object) -> None:
        os.write(1, json.dumps([time.time(), *news]).encode() + b"\n")

    def send() -> None:
        window.chat.composer.set_text(text := f"sent at {time.time_ns()}")
        window.chat.send()
        tell("sent", text)

    application, window = QApplication([]), make_window()
    window.show()
    window.manager.start(ModelChoice(model))
    window.replies.changed.connect(lambda reply: tell(reply.id, len(reply.text)))
    window.replies.ended.connect(lambda _: QTimer.singleShot(0, send))
    send()
    application.exec()


def kill_once(folder: Path, after_s: float) -> Outcome:
    (model := folder / "model.dummy").write_text(json.dumps({"reply": _REPLY, "step_s": 0.005}))
    script = f"from benchmarks.kills import _chat_for_ever; _chat_for_ever({str(model)!r})"
    settings = os.environ | {
        "QT_QPA_PLATFORM": "offscreen",
        "HOMESPUN_ENGINE_PLUGINS": "dummy=tests.support.dummy_engine",
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env=settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as victim:
        output = cast(IO[bytes], victim.stdout)
        lines = [output.readline()]
        time.sleep(after_s)
        victim.kill()
        killed_at = time.time()
        news = [json.loads(line) for line in (*lines, *output) if line.endswith(b"\n")]

    def refuse(damage: str) -> None:
        raise RuntimeError(damage)

    with contextlib.closing(Database(paths.database(), refuse)) as database:
        chats = Chats(database)
        saved = {
            each.id: each.message.text
            for chat in chats.recent()
            for each in chats.whole(chat).messages
        }
    shown = [(at, reply, length) for at, reply, length in news if reply != "sent"]
    unsaved = [at for at, reply, length in shown if length > len(saved.get(reply, ""))]
    replies = [saved.get(reply, "") for reply in {reply for _, reply, _ in shown}]
    return Outcome(
        sum(text not in saved.values() for _, kind, text in news if kind == "sent"),
        killed_at - min(unsaved, default=killed_at),
        all(map(_REPLY.startswith, replies)),
        sum(map(len, replies)),
    )


@click.command()
@click.option("--kills", default=100)
def main(kills: int) -> None:
    chance = random.Random(0)
    with empty_home() as home:
        outcomes = [kill_once(home, chance.uniform(0, 3)) for _ in range(kills)]
    print(
        f"{kills} kills: {sum(each.lost_messages for each in outcomes)} sent messages lost, "
        f"{sum(not each.is_prefix for each in outcomes)} replies garbled, "
        f"at most {max(each.lost_s for each in outcomes):.2f} s of a reply lost"
    )


if __name__ == "__main__":
    main()
