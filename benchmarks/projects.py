"""A new chat's first token in a project, against llama-server's cold prefill of the same prompt.

    python -m benchmarks.projects [MODEL] [--rounds N] [--tokens N]

Nothing is prefilled while a question is typed. Loading the model is not timed, on either side.
"""

import argparse
import contextlib
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from benchmarks.common import SMOLLM, empty_home, median_text, prepared
from benchmarks.peers import programs
from benchmarks.peers.contenders import CONTEXT, Work, llama_server
from desktop.app import App
from desktop.chat.history import History
from desktop.chat.prefill import warm_project
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.lease import Lease
from desktop.models.model import Model
from desktop.store import cache_folders
from desktop.store.records import Project, ReplyOptions

_NAME = "Lighthouse"
_INSTRUCTIONS = "You help the keeper of a lighthouse. Answer from the logs, in one sentence. "
_ENTRY = "On day {0} the wind was force {1}, and {2} ships passed before the lamp was lit.\n"
_ENTRY_TOKENS = 24
_OPTIONS = ReplyOptions(max_tokens=2)
_PEER = "llama-server, cold"


class _Running:
    """The app with a model loaded, from one start until it is closed."""

    def __init__(self, app: App, lease: Lease[ChatRunner]) -> None:
        self.app, self._lease, self._service = app, lease, app.chat_service
        self.runner = lease.wait(lambda _: None, CancelToken())
        self.prompt_tokens = self.cached_tokens = 0

    @property
    def _project(self) -> Project:
        project = self.app.chats.projects.get(_NAME)
        assert project is not None
        return project

    def make_project(self, tokens: int) -> None:
        days = range(tokens // _ENTRY_TOKENS)
        entries = [_ENTRY.format(day + 1, day * 7 % 9, day * 5 % 8 + 2) for day in days]
        files = tuple(
            self.app.documents.attach_bytes(name, "".join(entries[at::2]).encode(), CancelToken())
            for at, name in enumerate(("odd days.txt", "even days.txt"))
        )
        projects = self.app.chats.projects
        projects.update(projects.create(_NAME).id, system_prompt=_INSTRUCTIONS, files=files)

    def open_project(self) -> None:
        warm_project(self._service, self._project, "", _OPTIONS, self.runner, CancelToken())

    def as_work(self, question: str) -> Work:
        history = History((), "", self._project).asking(question)
        messages = self._service.layout(history, self.runner, CancelToken()).messages()
        return Work(tuple((each.role, each.text) for each in messages), 2, 0)

    def first_token_s(self, question: str) -> float:
        """From before the chat is made, so it counts the saving too."""
        asked, seen = time.perf_counter(), []

        def note(event: Event) -> None:
            if isinstance(event, Delta):
                seen.append(time.perf_counter())

        chat = self.app.chats.create(question, project=_NAME)
        turn = self._service.send(chat, [Message.of("user", question)], _OPTIONS)
        done = self._service.run_turn(turn, self._lease, note, CancelToken())
        self.prompt_tokens, self.cached_tokens = len(done.prompt_tokens), done.cached_tokens
        return (seen[0] if seen else time.perf_counter()) - asked


@contextlib.contextmanager
def _started(model: Model) -> Iterator[_Running]:
    options = LoadOptions(device="cpu", context=CONTEXT)
    with App(print) as app, app.pool.request(ChatRunner, model, options, Priority.WINDOW) as lease:
        yield _Running(app, lease)


def _drop_from_page_cache(folder: Path) -> None:
    """As after a reboot, where the system allows it."""
    if sys.platform == "linux":
        for path in folder.glob("project-*/*.cache"):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _round(model: Model, number: int) -> dict[str, float]:
    question = f"How many ships passed on day {number + 3}?"
    with _started(model) as ours:
        work, threads = ours.as_work(question), ours.runner.info.threads
        times = {"after a restart": ours.first_token_s(question)}
        print(f"  {ours.cached_tokens:,} of {ours.prompt_tokens:,} tokens came from the cache")
        time.sleep(3)  # the chat's own cache is saved meanwhile
        times["a second new chat"] = ours.first_token_s(f"What was the wind on day {number + 5}?")
    with _started(model) as ours:
        ours.open_project()
        times["after a restart, project opened first"] = ours.first_token_s(question)
    _drop_from_page_cache(cache_folders.root())
    with _started(model) as ours:
        times["after a restart, file not in memory"] = ours.first_token_s(question)
    with llama_server(model.path, threads) as ask:
        times[_PEER] = ask(work).first_token_s
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=SMOLLM)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=2000, help="of instructions and files")
    arguments = parser.parse_args()
    model = prepared(arguments.model)
    programs.llama_server()
    with empty_home():
        with _started(model) as ours:
            ours.make_project(arguments.tokens)
            ours.open_project()
        print(f"{model.name}, with {cache_folders.size() / 1e6:.0f} MB of saved prefix")
        rounds = [_round(model, number) for number in range(arguments.rounds)]
    for name in rounds[0]:
        ratio = median_text([each[_PEER] / each[name] for each in rounds], 1)
        sooner = f", sooner by {ratio}" * (name != _PEER)
        print(f"{name:40}{statistics.median(each[name] for each in rounds):8.3f} s{sooner}")


if __name__ == "__main__":
    main()
