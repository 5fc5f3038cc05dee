"""A reply beside another model, or beside other programs, against the same reply alone."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click

from backends.hardware import cores
from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import ChatPrompt, Embed, Generate, Priority, Transcribe
from backends.protocol.sampling_params import Sampling
from benchmarks import speech_clips
from benchmarks.common import SENTENCE, SMOLLM, empty_home, median_text, prepared
from bootstrap import assets
from desktop.cli.home import open_app
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.search_models import SearchModel
from desktop.models.model import Model
from desktop.speech.recognition import recognition


def _speed(runner: ChatRunner) -> float:
    endless = Sampling(logit_bias=dict.fromkeys(runner.info.end_tokens, -1000.0))
    story = ChatPrompt((Message.of("user", "Tell me a story."),))
    request = Generate(story, endless, 0, 96, speculates=False)
    return runner.generate(request, lambda _: None, CancelToken()).tokens_per_s


def _beside(runner: ChatRunner, work: Callable[[], object], rounds: int) -> str:
    """The work is repeated for as long as the reply lasts."""

    def seconds() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    replies, others = [], []
    with ThreadPoolExecutor(1) as thread:
        for _ in range(rounds):
            alone_s, alone, times = min(seconds(), seconds()), _speed(runner), []
            reply = thread.submit(_speed, runner)
            while not reply.done():
                times.append(seconds())
            replies.append(reply.result() / alone)
            others.append(alone_s / statistics.median(times))
    kept = median_text(replies, 2)
    return f"the reply keeps {kept} of its speed, and the other {median_text(others, 2)}"


def _among_programs(runner: ChatRunner, count: int, rounds: int) -> str:
    alone = statistics.median(_speed(runner) for _ in range(rounds))
    programs = [subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(count)]
    try:
        kept = [_speed(runner) / alone for _ in range(rounds)]
    finally:
        for program in programs:
            program.kill()
            program.wait()
    for _ in range(10):  # until the engine has seen that they are gone
        _speed(runner)
    return f"the reply keeps {median_text(kept, 2)} of its speed, and the first {kept[0]:.2f}"


@click.command()
@click.option("--rounds", default=10)
def main(rounds: int) -> None:
    model, whisper, embedder = map(prepared, (SMOLLM, str(assets.WHISPER), str(assets.EMBEDDER)))
    with empty_home() as home, open_app() as app, ThreadPoolExecutor(2) as threads:
        twin = Model("twin", str(shutil.copy(Path(model.path), home)), model.engine)
        options = LoadOptions(device="cpu")
        leases = [app.pool.request(ChatRunner, m, options, Priority.API) for m in (model, twin)]
        runners = [lease.wait(lambda _: None, CancelToken()) for lease in leases]
        pairs = [(_speed(runners[0]), sum(threads.map(_speed, runners))) for _ in range(rounds)]
        alone, together = map(statistics.median, zip(*pairs, strict=True))
        ratio = median_text([both / one for one, both in pairs], 2)
        print(f"One: {alone:.0f} tokens/s. Two: {together:.0f} in all, {ratio} times as many.")
        never = CancelToken()
        with recognition(app.pool, whisper, lambda _: None, never) as speech:
            hear = partial(speech.transcribe, Transcribe(speech_clips.librivox()[0].samples()))
            print("Beside a transcription,", _beside(runners[0], hear, rounds))
        search = SearchModel(app.pool, embedder, Priority.API)
        embed = partial(search.embed, Embed([SENTENCE * 20] * 8, True), never)
        print("Beside embedding,", _beside(runners[0], embed, rounds))
        for count in (1, cores.thread_count()):
            print(f"Beside {count} busy programs,", _among_programs(runners[0], count, rounds))


if __name__ == "__main__":
    main()
