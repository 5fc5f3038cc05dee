"""The memory and speed that are promised before a load, against what then happens, on the CPU.

Every estimate comes from a fresh calibration, with no earlier load to learn from.
"""

import itertools
import statistics
from pathlib import Path

import click
import psutil

from backends.formats.metadata import read_config
from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import ChatPrompt, Generate
from backends.protocol.results import Completion
from backends.protocol.sampling_params import Sampling
from benchmarks.common import SENTENCE, SMOLLM, empty_home, prepared, running
from desktop.cli.home import open_app
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.estimator import NEW_CHAT_DEPTH, Estimate
from desktop.models.model import Model

_REPLY_TOKENS = 32
_NEVER_ENDS = Sampling(logit_bias={0: -100, 2: -100})  # SmolLM2's end tokens


def _estimate(model: Model, options: LoadOptions) -> Estimate:
    with empty_home(), open_app() as app:
        config = read_config(Path(model.path))
        return app.estimator.estimate(config, model.engine, options, CancelToken())


def _reply(loaded: ChatRunner, depth: int) -> Completion:
    """A reply that ends at about `depth` tokens."""
    text = SENTENCE * max(1, (depth - _REPLY_TOKENS - 40) // 11)
    # An estimate is for prose, and drafts would race through this repeated sentence.
    request = Generate(
        ChatPrompt((Message.of("user", text),)), _NEVER_ENDS, 1, _REPLY_TOKENS, speculates=False
    )
    return loaded.generate(request, lambda _: None, CancelToken())


def _compare(model: Model, context: int, rounds: int) -> str:
    with running(model, LoadOptions(device="cpu", context=context)) as loaded:
        return _compare_running(loaded, context, rounds)


def _compare_running(loaded: ChatRunner, context: int, rounds: int) -> str:
    model, options = loaded.model, loaded.options
    # A prompt may take three quarters of the context.
    depths = {"new": NEW_CHAT_DEPTH, "long": context * 3 // 4}
    promised: dict[str, list[float]] = {name: [] for name in depths}
    measured: dict[str, list[float]] = {name: [] for name in depths}
    for _ in range(rounds):  # in turns, because a shared machine's speed drifts
        estimate = _estimate(model, options)
        for name, depth in depths.items():
            replies = [_reply(loaded, depth) for _ in range(3)]
            measured[name].append(statistics.median(reply.tokens_per_s for reply in replies))
            promised[name].append(
                _at_depth(estimate, len(replies[0].prompt_tokens) + _REPLY_TOKENS // 2)
            )
    used, planned = psutil.Process(loaded.process.pid).memory_info().rss, estimate.plan.usage.total
    cells = [f"{planned / 1e6:.0f} / {used / 1e6:.0f} MB ({planned / used - 1:+.0%})"]
    for name in depths:
        guess, real = statistics.median(promised[name]), statistics.median(measured[name])
        cells.append(f"{guess:.0f} / {real:.0f} ({guess / real - 1:+.0%})")
    return " | ".join(cells)


def _at_depth(estimate: Estimate, depth: int) -> float:
    """A step's time is linear in the depth, and an estimate gives its two ends."""
    assert estimate.tokens_per_s and estimate.tokens_per_s_full
    share = (depth - NEW_CHAT_DEPTH) / (estimate.plan.context - NEW_CHAT_DEPTH)
    return 1 / ((1 - share) / estimate.tokens_per_s + share / estimate.tokens_per_s_full)


@click.command()
@click.option("--model", "names", multiple=True, default=[SMOLLM], help="A SmolLM2 folder.")
@click.option("--quantisation", "labels", multiple=True, default=["Q4_K_M", "Q8_0"])
@click.option("--context", "contexts", multiple=True, default=[2048])
@click.option("--rounds", default=3)
def main(names: list[str], labels: list[str], contexts: list[int], rounds: int) -> None:
    print("Estimated / measured")
    print("| Model | Context | Memory | Tokens/s, new chat | Tokens/s, long chat |")
    for name, label, context in itertools.product(names, labels, contexts):
        figures = _compare(prepared(f"{name}:{label}"), context, rounds)
        print(f"| {Path(name).name} {label} | {context:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
