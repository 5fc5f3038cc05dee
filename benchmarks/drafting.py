"""A model with and without a draft model, in turns, on the CPU. Prompt lookup is off for both.

Code and prose alternate, as they do in use, so neither inherits a drafter that has settled on it.
A ratio is that of the total decoding times for each token, and its interval resamples the prompts.
"""

import random
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import click
import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.results import Completion
from benchmarks.common import SMOLLM, empty_home, prepared, running
from bootstrap import assets
from desktop.chat.reply_writer import ReplyWriter
from desktop.chat.request import make_request
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions

_PROMPTS = {
    "New code": (
        "Write a Python class for a bank account, with deposits, withdrawals and a history.",
        "Write a JavaScript function that groups an array of objects by a key.",
        "Write a C function that reverses a singly linked list, with a small main to test it.",
        "Write a Python script that counts the words in a file and prints the ten commonest.",
        "Write a Java class for a queue of fixed capacity.",
        "Write a Python function that finds the shortest path through a grid with walls.",
    ),
    "Prose": (
        "Write a short story about a lighthouse keeper who finds a letter.",
        "Explain why the sky is blue, and why sunsets are red.",
        "Write a letter to a friend about a week in the mountains.",
        "What were the main causes of the French Revolution?",
        "Describe a busy market on a winter morning.",
        "Is it better to rent a home or to buy one? Argue both sides.",
    ),
}


class Pair(NamedTuple):
    plain: Completion
    drafted: Completion


def _ask(runner: ChatRunner, text: str, options: ReplyOptions, seed: int) -> Completion:
    """The seed is put in afterwards, so that the request is timed as one with no seed is."""
    request = make_request(runner, [Message.of("user", text)], options)
    request = msgspec.structs.replace(request, seed=seed, prompt_lookup=False)
    return ReplyWriter(runner, request).run(lambda _: None, CancelToken())


def _speed(replies: Sequence[Completion]) -> float:
    seconds = sum((each.sampled_tokens - 1) / each.tokens_per_s for each in replies)
    return sum(each.sampled_tokens - 1 for each in replies) / seconds


def _ratio(pairs: Sequence[Pair]) -> float:
    return _speed([each.drafted for each in pairs]) / _speed([each.plain for each in pairs])


def _report(title: str, pairs: Sequence[Pair]) -> None:
    resample = random.Random(0).choices
    ratios = sorted(_ratio(resample(pairs, k=len(pairs))) for _ in range(1000))
    plain, drafted = zip(*pairs, strict=True)
    accepted = sum(each.accepted_tokens for each in drafted)
    tried = sum(each.drafted_tokens for each in drafted)
    print(
        f"{title:18}{_ratio(pairs):.2f} (95% interval {ratios[25]:.2f} to {ratios[-26]:.2f}); "
        f"{_speed(drafted):.1f} against {_speed(plain):.1f} tokens/s; "
        f"{accepted} of {tried} drafted tokens accepted ({accepted / max(1, tried):.0%}), "
        f"among {sum(each.sampled_tokens for each in drafted)}; "
        f"{sum(a.tokens == b.tokens for a, b in pairs)} of {len(pairs)} replies the same",
        flush=True,
    )


@click.command()
@click.option("--model", default=f"{assets.LARGER_MODELS[-1]}:Q4_K_M")
@click.option("--draft-model", default=f"{SMOLLM}:Q8_0")
@click.option("--prompts", default=4, type=click.IntRange(1, 6), help="Of each kind.")
@click.option("--greedy", default=2, type=click.IntRange(0, 6), help="The same, at temperature 0.")
@click.option("--tokens", default=128, type=click.IntRange(2), help="The longest reply.")
@click.option("--threads", type=int)
def main(
    model: str, draft_model: str, prompts: int, greedy: int, tokens: int, threads: int | None
) -> None:
    target, drafter = prepared(model), prepared(draft_model)
    with empty_home(), ExitStack() as stack:
        runners = [
            stack.enter_context(
                running(target, LoadOptions("cpu", threads=threads, draft_model=path))
            )
            for path in (None, drafter.path)
        ]
        info = runners[0].info
        print(f"{info.device_name}, {info.threads} threads; {drafter.title} for {target.title}")
        for runner in runners:
            _ask(runner, "Count to ten.", ReplyOptions(max_tokens=2), 0)  # pages the weights in
        for suffix, values, count in (
            ("", {}, prompts),
            (", greedy", {"temperature": 0.0}, greedy),
        ):
            options = ReplyOptions(values, max_tokens=tokens)
            pairs: dict[str, list[Pair]] = {kind: [] for kind in _PROMPTS}
            for turn in range(count):
                order = -1 if turn % 2 else 1  # so that a drift in speed favours neither
                for kind, texts in _PROMPTS.items():
                    replies = [_ask(each, texts[turn], options, turn) for each in runners[::order]]
                    pairs[kind].append(Pair(*replies[::order]))
            for kind in pairs if count else ():
                _report(kind + suffix, pairs[kind])


if __name__ == "__main__":
    main()
