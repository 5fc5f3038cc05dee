"""The time from Stop until the engine process has ended the request and is free."""

import statistics
import threading
import time

import click

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event, Started
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import ChatPrompt, Generate
from backends.protocol.sampling_params import Sampling
from benchmarks.common import SENTENCE, SMOLLM, prepared, running
from desktop.inference.chat_runner import ChatRunner
from desktop.models.model import EngineChoice


def _stop_after(loaded: ChatRunner, text: str, cue: type[Event], delay_s: float) -> float | None:
    """None if the work was not in the phase that `cue` starts when Stop came."""
    cancel, stopped_at = CancelToken(), []

    def stop() -> None:
        stopped_at.append(time.perf_counter())
        cancel.cancel()

    timer = threading.Timer(delay_s, stop)

    def watch(event: Event) -> None:
        if isinstance(event, cue) and timer.ident is None:
            timer.start()

    done = loaded.generate(
        Generate(ChatPrompt((Message.of("user", text),)), Sampling(), 1), watch, cancel
    )
    ended_at = time.perf_counter()
    timer.cancel()
    in_phase = done.finish_reason == "cancelled" and bool(done.tokens) == (cue is Delta)
    return ended_at - stopped_at[0] if in_phase else None


@click.command()
@click.argument("model", default=SMOLLM)
@click.option("--engine", default="llama.cpp", type=click.Choice(["llama.cpp", "mlx"]))
@click.option("--rounds", default=20)
def main(model: str, engine: EngineChoice, rounds: int) -> None:
    with running(prepared(model, engine), LoadOptions(context=24576)) as loaded:
        _measure(loaded, rounds)


def _measure(loaded: ChatRunner, rounds: int) -> None:
    # The long prompt is the same each time, so each Stop lands deeper in it than the last.
    phases: list[tuple[str, str, type[Event], float]] = [
        ("while replying", "Write a long story about a lighthouse keeper.", Delta, 0.3),
        ("while reading 20,000 tokens", SENTENCE * 1820, Started, 6.0),
    ]
    for name, text, cue, delay_s in phases:
        trials = (_stop_after(loaded, text, cue, delay_s + n * 0.013) for n in range(rounds))
        waits = [1000 * wait for wait in trials if wait is not None]
        median, longest = statistics.median(waits), max(waits)
        print(f"Stop {name}: median {median:.0f} ms, longest {longest:.0f} ms, of {len(waits)}")


if __name__ == "__main__":
    main()
