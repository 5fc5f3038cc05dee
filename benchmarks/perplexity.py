"""Perplexity over 6,000 tokens of the GPL, with our kernels and with llama.cpp's own."""

import math
import os
import subprocess
import sys

import click
import numpy as np

from backends.hardware import cores
from benchmarks.common import SMOLLM, prepared
from benchmarks.peers import programs
from bootstrap.shell import ROOT

_TOKENS = 6000


def _measure(path: str, batch: int) -> float:
    from llama_cpp import Llama

    threads = cores.thread_count()
    model = Llama(
        path,
        n_ctx=_TOKENS,
        n_batch=batch,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=True,
        logits_all=True,
        verbose=False,
    )
    tokens = model.tokenize((ROOT / "packaging/licences/GPL-3.0.txt").read_bytes())[:_TOKENS]
    model.eval(tokens)
    losses = []
    for logits, following in zip(model.scores, tokens[1:], strict=False):
        shifted = logits.astype(np.float64) - logits.max()
        losses.append(math.log(np.exp(shifted).sum()) - shifted[following])
    return math.exp(np.mean(losses))


def _in_child(path: str, batch: int, preload: object = "") -> float:
    command = [sys.executable, "-m", "benchmarks.perplexity", f"--model={path}", f"--batch={batch}"]
    return float(subprocess.check_output(command, env=os.environ | {"LD_PRELOAD": str(preload)}))


@click.command()
@click.option("--model", "name", default=f"{SMOLLM}:Q8_0")
@click.option("--batch", type=int, hidden=True)
def main(name: str, batch: int | None) -> None:
    if batch:
        print(_measure(name, batch))
        return
    path = prepared(name).path
    unedited = programs.cpu_library(edited=False, avx2_only=False)
    # Rounding alone moves perplexity, so the unedited engine is run at both sizes too.
    for title, size in (("Prefill, in batches of 512", 512), ("Decode, in steps of 4", 4)):
        expected, found = _in_child(path, size, unedited), _in_child(path, size)
        change = f"{found / expected - 1:+.3%}"
        print(f"{title}: {found:.4f}, against {expected:.4f} unedited ({change})", flush=True)


if __name__ == "__main__":
    main()
