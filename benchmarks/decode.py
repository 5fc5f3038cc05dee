"""`run`'s decode speed with default sampling, against a bare decode loop, on the CPU.

A shared machine's speed drifts by 15% within seconds. So both stay loaded and take many short
turns. Ours is `run`'s own code from the request to the printed text, engine process included.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from typing import IO, cast

import click

from backends.cancel import CancelToken
from backends.events import Completion
from backends.messages import Message
from backends.requests import LoadOptions
from benchmarks.common import SMOLLM, median_text, prepared
from desktop.cli.output import ReplyPrinter
from desktop.conversation import ReplyWriter, make_request
from desktop.host import Host, LoadedModel
from desktop.store.records import ReplyOptions

_PROMPT = Message.of("user", "Write a long story about a lighthouse keeper.")


def _ours(loaded: LoadedModel, seed: int, tokens: int) -> Completion:
    request = make_request(loaded, [_PROMPT], ReplyOptions(seed=seed, max_tokens=tokens))
    with (
        tempfile.TemporaryFile("w", encoding="utf-8") as output,
        contextlib.redirect_stdout(output),
        ReplyPrinter(streams=True) as printer,
    ):
        return ReplyWriter(loaded, request).run(printer, CancelToken())


def _bare(process: subprocess.Popen[str], reply: Completion) -> float:
    work = json.dumps([reply.prompt_tokens, reply.tokens[:-1]])
    print(work, file=process.stdin, flush=True)
    return float(cast(IO[str], process.stdout).readline())


@click.command()
@click.argument("model", default=SMOLLM)
@click.option("--rounds", default=150)
@click.option("--tokens", default=48, type=click.IntRange(8, 1024))
def main(model: str, rounds: int, tokens: int) -> None:
    host, quiet = Host(), CancelToken()
    ready = prepared(model)
    loaded = host.load(ready, LoadOptions(device="cpu"), lambda _: None, quiet)
    command = [sys.executable, "-m", "benchmarks.bare_loop", ready.path, str(loaded.info.threads)]
    pipe = subprocess.PIPE
    ours, bare = [], []
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
    ) as loop:
        _bare(loop, _ours(loaded, -1, tokens))  # both warm up
        for seed in range(rounds):
            reply = _ours(loaded, seed, tokens)
            if len(reply.tokens) == tokens:
                ours.append(reply.tokens_per_s)
                bare.append(_bare(loop, reply))
    host.unload()
    print(f"{loaded.info.device_name}, {loaded.info.threads} threads, {len(ours)} pairs")
    print(f"bare loop     {median_text(bare, 1)} tokens/s")
    print(f"homespun run  {median_text(ours, 1)} tokens/s")
    print(f"ratio         {median_text([a / b for a, b in zip(ours, bare, strict=True)], 3)}")


if __name__ == "__main__":
    main()
