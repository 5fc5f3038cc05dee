"""Two models decoding at once, against each alone."""

import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import ChatPrompt, Generate, Priority
from backends.protocol.sampling_params import Sampling
from benchmarks.common import SMOLLM, empty_home, median_text, prepared
from desktop.cli.home import open_app
from desktop.inference.chat_runner import ChatRunner
from desktop.models.model import Model


def _speed(runner: ChatRunner) -> float:
    endless = Sampling(logit_bias=dict.fromkeys(runner.info.end_tokens, -1000.0))
    story = ChatPrompt((Message.of("user", "Tell me a story."),))
    request = Generate(story, endless, 0, 96, speculates=False)
    return runner.generate(request, lambda _: None, CancelToken()).tokens_per_s


@click.command()
@click.option("--rounds", default=10)
def main(rounds: int) -> None:
    model = prepared(SMOLLM)
    with empty_home() as home, open_app() as app, ThreadPoolExecutor(2) as threads:
        twin = Model("twin", str(shutil.copy(Path(model.path), home)), model.engine)
        options = LoadOptions(device="cpu")
        leases = [app.pool.request(ChatRunner, m, options, Priority.API) for m in (model, twin)]
        runners = [lease.wait(lambda _: None, CancelToken()) for lease in leases]
        pairs = [(_speed(runners[0]), sum(threads.map(_speed, runners))) for _ in range(rounds)]
    alone, together = map(statistics.median, zip(*pairs, strict=True))
    ratio = median_text([both / one for one, both in pairs], 2)
    print(f"One: {alone:.0f} tokens/s. Two at once: {together:.0f} in all, {ratio} times as many.")


if __name__ == "__main__":
    main()
