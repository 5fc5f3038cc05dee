"""Four replies at once on MLX, in turns with mlx-lm's `BatchGenerator` and with one reply.

Both sides have the same device, dtype, prompts and sampling, and write the same number of tokens.
A rate is all the tokens over the time from the requests to the last token, so it includes prefill.
The defaults are small because MLX is slow on a CPU. On Apple silicon, add `--tokens 256`.
"""

import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import click

from backends.protocol.cancel import CancelToken
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Generate, RawPrompt
from backends.protocol.sampling_params import Sampling
from benchmarks.common import SMOLLM, empty_home, median_text, prepared, running
from desktop.inference.chat_runner import ChatRunner

Prompts = list[list[int]]
Writer = Callable[[Prompts, int], int]  # goes on from all at once, and counts the tokens written
_OURS = "Homespun, four at once"
_PROMPT_TOKENS = 4  # in each, since mlx-lm would pay for padding prompts that differ in length
_WORDS = range(1000, 20_000)


def _homespun(runner: ChatRunner, prompts: Prompts, tokens: int) -> int:
    endless = Sampling(logit_bias=dict.fromkeys(runner.info.end_tokens, -1000.0))

    def ask(prompt: list[int]) -> int:
        request = Generate(RawPrompt(prompt), endless, prompt[0], tokens)
        return len(runner.generate(request, lambda _: None, CancelToken()).tokens)

    with ThreadPoolExecutor(len(prompts)) as threads:
        return sum(threads.map(ask, prompts))


def _batch_generator(path: str, on_cpu: bool) -> Writer:
    import mlx.core as mx

    mx.set_default_device(mx.cpu if on_cpu else mx.gpu)  # mlx-lm makes its stream when imported
    from mlx_lm import load
    from mlx_lm.generate import BatchGenerator
    from mlx_lm.sample_utils import make_sampler

    model, _ = load(path)
    if on_cpu:
        model.set_dtype(mx.float32)  # as Homespun does
    usual = Sampling()
    sampler = make_sampler(usual.temperature, usual.top_p, usual.min_p)
    generator = BatchGenerator(model, sampler=sampler)

    def write(prompts: Prompts, tokens: int) -> int:
        generator.insert(prompts, [tokens] * len(prompts))
        return sum(map(len, iter(generator.next_generated, [])))

    return write


def _rate(write: Writer, count: int, turn: int, tokens: int) -> float:
    pick = random.Random(f"{count} {turn}").choices  # new each turn, so that no cache has them
    prompts = [pick(_WORDS, k=_PROMPT_TOKENS) for _ in range(count)]
    began = time.perf_counter()
    written = write(prompts, tokens)
    seconds = time.perf_counter() - began
    if written != count * tokens:
        raise SystemExit(f"{written} tokens were written, not {count * tokens}.")
    time.sleep(1.5 * seconds / tokens)  # mlx-lm's pass ahead must not slow the next turn
    return written / seconds


@click.command()
@click.option("--rounds", default=6)
@click.option("--tokens", default=12, help="In each reply.")
def main(rounds: int, tokens: int) -> None:
    model = prepared(SMOLLM, "mlx")
    with empty_home(), running(model, LoadOptions()) as runner:
        ours = partial(_homespun, runner)
        theirs = _batch_generator(model.path, runner.info.device == "cpu")
        field = {
            _OURS: partial(_rate, ours, 4),
            "BatchGenerator, four": partial(_rate, theirs, 4),
            "Homespun, one": partial(_rate, ours, 1),
        }
        for contender in field.values():
            contender(-1, 2)
        rates: dict[str, list[float]] = {name: [] for name in field}
        for turn in range(rounds):
            for name in reversed(field) if turn % 2 else field:
                rates[name].append(field[name](turn, tokens))
        print(f"{runner.info.device_name}, {model.name}, {tokens} tokens a reply")
    print(f"Tokens/s in all; the ratio is how many times better {_OURS} is")
    for name, values in rates.items():
        ratios = [four / other for four, other in zip(rates[_OURS], values, strict=True)]
        print(f"  {name:26}{statistics.median(values):8.1f}  {median_text(ratios, 2)}")


if __name__ == "__main__":
    main()
