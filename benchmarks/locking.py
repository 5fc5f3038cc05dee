"""What a locked history costs. Locked and unlocked take turns, on the same data."""

import contextlib
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from backends.protocol.cancel import CancelToken
from backends.protocol.requests import ChatCache
from benchmarks import samples
from benchmarks.common import SENTENCE, SMOLLM, empty_home, median_text, prepared, running
from benchmarks.peers.contenders import Homespun, Work
from benchmarks.waiting import ON_CPU
from desktop.store import encryption, layout, unlocking
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.keys import Key, KeyFile
from desktop.store.search import search

_PAGE = 12  # messages that the window reads to show a chat


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _open_chat(chats: Chats) -> None:
    chat = chats.require("long")
    chats.messages(chats.tree(chat.id).branch(chat.leaf_id)[-_PAGE:])


def _first_and_again(home: Path, key: Key | None, work: Callable[[Chats], object]) -> list[float]:
    """The first time, none of the pages has been decrypted yet."""
    with contextlib.closing(Database(home / layout.DATABASE, print, key)) as database:
        (chats := Chats(database)).recent(1)
        return [_seconds(partial(work, chats)) for _ in range(2)]


def _history(rounds: int) -> None:
    with empty_home() as folder:
        plain, locked, key = folder / "plain", folder / "locked", Key()
        with contextlib.closing(Database(folder / "made" / layout.DATABASE, print)) as database:
            for number in range(1900):
                samples.add_chat(Chats(database), f"c{number}", 50, seed=number)
            samples.add_chat(Chats(database), "long", 5000)
            plain.mkdir()
            database.copy_to(plain / layout.DATABASE)  # as compact as a converted one
        shutil.copytree(plain, locked)
        key_file = KeyFile.of(key, "passphrase")
        took = _seconds(
            lambda: encryption.encrypt(locked, key, key_file, lambda _: None, CancelToken())
        )
        size = (plain / layout.DATABASE).stat().st_size
        print(f"Locking 100,000 messages, {size / 1e6:.0f} MB: {took:.1f} s.")
        print(f"Unlocking: {_seconds(lambda: unlocking.unlock(locked, 'passphrase')):.2f} s.")
        works: dict[str, Callable[[Chats], object]] = {"Open 5,000 messages": _open_chat}
        works |= {f"Search {query}": partial(search, query=query) for query in samples.QUERIES}
        print("| | Unlocked | Locked, the first time | Locked, again |")
        for name, work in works.items():
            runs = [
                (_first_and_again(plain, None, work), _first_and_again(locked, key, work))
                for _ in range(rounds)
            ]
            ratios = [median_text([b[at] / a[at] for a, b in runs], 2) for at in (0, 1)]
            usual = statistics.median(a[0] for a, _ in runs)
            print(f"| {name} | {usual * 1000:.1f} ms | {' | '.join(ratios)} |", flush=True)


def _saved_cache(rounds: int) -> None:
    model, ratios = prepared(SMOLLM), {b"": list[float](), Key().caches: []}
    for seed in range(rounds):
        for key, found in ratios.items():
            with empty_home() as folder:
                (folder / "chat").mkdir()
                work, firsts = Work((("user", f"{seed}. {SENTENCE * 185}"),), 8, seed), []
                for _ in range(2):  # each in an engine process that has only just started
                    with running(model, ON_CPU) as runner:
                        (ours := Homespun(runner)).cache = ChatCache(
                            str(folder / "chat"), 10**10, key
                        )
                        firsts.append(ours(work).first_token_s)
                    work = replace(
                        work, turns=(*work.turns, ("assistant", ours.text), ("user", "And then?"))
                    )
                found.append(firsts[0] / firsts[1])
    for name, found in zip(("Unlocked", "Locked"), ratios.values(), strict=True):
        print(f"{name}, a saved cache is sooner than a cold prefill by {median_text(found, 1)}")


@click.command()
@click.option("--rounds", default=21)
def main(rounds: int) -> None:
    _history(rounds)
    _saved_cache(max(3, rounds // 4))


if __name__ == "__main__":
    main()
