"""Six conversations of an agent, with side requests and restarts: the wait for first tokens."""

import contextlib
import json
import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial

import click

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Role, TextPart
from backends.protocol.options import LoadOptions
from backends.protocol.requests import CountPart
from benchmarks.common import SMOLLM, empty_home, prepared, running
from benchmarks.peers import contenders
from benchmarks.peers.contenders import Contender, Work

SHARED, CONVERSATIONS, TURNS, RESTART_AFTER = 6000, 6, 3, (3, 5)
_REPLY_TOKENS = 16
# Without all three, each side request evicts the conversation, or Ollama fails.
_OLLAMA = {"OLLAMA_NUM_PARALLEL": "2", "OLLAMA_MULTIUSER_CACHE": "1", "OLLAMA_NEW_ENGINE": "1"}
_VERBS = ("read", "write", "list", "search", "move", "watch", "check", "merge", "format", "run")
_NOUNS = ("file", "folder", "branch", "test", "ticket", "table", "log", "package", "image", "page")


def _tool(chance: random.Random, number: int) -> str:
    verb, (noun, other) = chance.choice(_VERBS), chance.sample(_NOUNS, 2)
    about = f"Use it to {verb} a {noun}. Give the {other} that it belongs to, if there is one."
    fields = {
        name: {"type": "string", "description": f"The {name}'s name."} for name in (noun, other)
    }
    schema = {"type": "object", "properties": fields, "required": [noun]}
    return json.dumps(
        {"name": f"{verb}_{noun}_{number}", "description": about, "parameters": schema}
    )


def _preamble(count: Callable[[str], int]) -> str:
    """The tools are text in it, because the peers refuse or drop tools for this model."""
    chance, lines = random.Random(0), ["You are a coding agent. These are your tools:"]
    while count("\n".join(lines)) < SHARED:
        lines.append(_tool(chance, len(lines)))
    return "\n".join(lines)


def _requests(preamble: str, conversation: int) -> Iterator[Work]:
    """Each turn, and a side request between turns. The history is scripted, so all get the same."""
    chance = random.Random(conversation)

    def sentences(count: int) -> str:
        pairs = ((chance.choice(_VERBS), chance.choice(_NOUNS)) for _ in range(count))
        return " ".join(f"Then {verb} {noun} {chance.randrange(1000)}." for verb, noun in pairs)

    turns: list[tuple[Role, str]] = [("system", preamble)]
    for turn in range(TURNS):
        turns.append(("user", f"Step {turn} of task {conversation}. {sentences(10)}"))
        yield Work(tuple(turns), _REPLY_TOKENS, 0, 0)
        if turn < TURNS - 1:
            yield Work((("system", "Give this a short title."), turns[-1]), _REPLY_TOKENS, 0, 0)
        turns.append(("assistant", f"Done. {sentences(3)}"))


@click.command()
@click.option("--model", "name", default=f"{SMOLLM}:Q8_0", help="A model's path.")
def main(name: str) -> None:
    model = prepared(name)
    with running(model, LoadOptions()) as loaded:

        def count(text: str) -> int:
            return loaded.process.run(CountPart(TextPart(text)), lambda _: None, CancelToken())

        preamble, threads = _preamble(count), loaded.info.threads
        shared = count(preamble)
    starts: dict[str, Callable[[], AbstractContextManager[Contender]]] = {
        "Homespun": partial(contenders.homespun_server, model.path, threads),
        "llama-server": partial(contenders.llama_server, model.path, threads),
        "Ollama": partial(contenders.ollama, model.path, threads, **_OLLAMA),
    }
    totals = dict.fromkeys(starts, 0.0)
    with empty_home(), contextlib.ExitStack() as servers:
        for conversation in range(1, CONVERSATIONS + 1):
            if conversation - 1 in (0, *RESTART_AFTER):
                servers.close()
                asks = {name: servers.enter_context(start()) for name, start in starts.items()}
                for ask in asks.values():  # loading is not counted
                    ask(Work((("user", "Hello."),), 1, 0, 0))
            for name, ask in asks.items():
                timings = [*map(ask, _requests(preamble, conversation))]
                totals[name] += (waited := sum(each.first_token_s for each in timings))
                least = min(min(each.cached_tokens, shared) for each in timings[::2])
                cached = f"; at least {least / shared:.1%} of the shared tokens cached"
                first = f"{timings[0].first_token_s:.2f} s for the first"
                print(
                    f"{conversation} {name}: {waited:.2f} s, {first}{cached * (name != 'Ollama')}"
                )
    print(f"{shared:,} shared tokens.")
    for name, total in totals.items():
        print(f"{name}: {total:.1f} s in all. Ours is {totals['Homespun'] / total:.2f} of that.")


if __name__ == "__main__":
    main()
