"""The built app against this source install, whose llama.cpp is compiled for this very processor.

Run `python packaging/build.py` first, and this on a desktop or under `xvfb-run`.
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import click

from backends import spawn
from backends.common.units import size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import ChatPrompt, Generate
from backends.protocol.results import Completion
from backends.protocol.sampling_params import Sampling
from benchmarks.common import SENTENCE, SMOLLM, empty_home, median_text, prepared, running
from desktop.common import log
from desktop.inference.chat_runner import ChatRunner
from installer.target import DIST, Target


def _reply(loaded: ChatRunner, prompt: str, tokens: int) -> Completion:
    request = Generate(
        ChatPrompt((Message.of("user", prompt),)), Sampling(temperature=0), 0, tokens
    )
    return loaded.generate(request, lambda _: None, CancelToken())


def _first_paint_s(command: list[str]) -> float:
    (log.folder() / "homespun.log").unlink(missing_ok=True)
    began = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as app:
        while "has painted" not in log.recent():
            if app.poll() is not None:
                raise SystemExit(f"{command[0]} did not start.")
            time.sleep(0.003)
        seconds = time.perf_counter() - began
        app.terminate()
    return seconds


def _report(name: str, pairs: list[tuple[float, float]], digits: int) -> None:
    source, built = zip(*pairs, strict=True)
    print(f"{name}, {len(pairs)} pairs")
    print(f"  source {median_text(source, digits)}\n  built  {median_text(built, digits)}")
    print(f"  ratio  {median_text([b / a for a, b in pairs], 3)}")


@click.command()
@click.argument("app", type=click.Path(exists=True, path_type=Path), default=Target.here().command)
@click.option("--rounds", default=80)
def main(app: Path, rounds: int) -> None:
    model, options, app = prepared(SMOLLM), LoadOptions(device="cpu"), app.absolute()
    with empty_home(), running(model, options) as source, contextlib.ExitStack() as stack:

        def command_for(module: str) -> list[str]:
            return [str(app), spawn.HELPER_FLAG, module]

        with mock.patch.object(spawn, "command_for", command_for):
            built = stack.enter_context(running(model, options))
        story = "Write a long story about a lighthouse keeper."
        decode, read = [], []
        for turn in range(rounds):
            a, b = (_reply(each, story, 48).tokens_per_s for each in (source, built))
            decode.append((a, b))
            if turn % 4 == 0:
                prompt = f"{turn} {SENTENCE * 40}"
                a, b = (_reply(each, prompt, 1).first_token_s for each in (source, built))
                read.append((a, b))
    _report("Decoding, tokens/s", decode, 1)
    _report("Reading 470 tokens, s", read, 2)
    with empty_home():
        commands = [sys.executable, "-m", "desktop"], [str(app)]
        starts = [(_first_paint_s(commands[0]), _first_paint_s(commands[1])) for _ in range(16)]
    _report("First paint, s", starts[1:], 2)
    for file in sorted(DIST.glob("Homespun-*")):
        print(f"{file.name}: {size_text(file.stat().st_size)}")


if __name__ == "__main__":
    main()
