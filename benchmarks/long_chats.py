"""Decode at depth and cold prefill, in turns with llama-server, Ollama and ik_llama.cpp, on Linux.

Each peer first tries all its settings. The best at decode and the best at prefill then compete.
"""

import itertools
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from backends.formats.metadata import read_config
from backends.protocol.options import LoadOptions
from benchmarks.common import SMOLLM, empty_home, median_text, prepared, running, variables
from benchmarks.peers import contenders, programs, works
from benchmarks.peers.bandwidth import memory_limit
from benchmarks.peers.contenders import CONTEXT, Contender, Homespun, Timing, Work
from desktop.models.model import Model

Starts = dict[str, Callable[[], AbstractContextManager[Contender]]]
_OURS, _LIMIT = "Homespun", "The memory's limit"
_NEW_CHAT, _SHORT_PROMPT, _REPLY = 64, 500, 32
_SERVER_FLAGS = ("", "-np 1", "-np 1 -fa off", "-np 1 --no-repack")
_IK_FLAGS = ("", "-rtr", "-rtr -mqkv")
_turns = itertools.count()  # a prompt that starts with a new number is in no cache


def _settings(path: str, threads: int, ik: Path | None, avx2_only: bool) -> dict[str, Starts]:
    def servers(choices: Sequence[str], program: Path | None = None) -> Starts:
        start = partial(contenders.llama_server, path, threads, program=program)
        return {flags: partial(start, *flags.split()) for flags in choices}

    peers = {"llama-server": servers(_SERVER_FLAGS)}
    if not avx2_only:  # the others choose their own instructions
        peers["Ollama"] = {
            f"flash attention {flash}": partial(
                contenders.ollama, path, threads, OLLAMA_FLASH_ATTENTION=flash
            )
            for flash in "01"
        }
        if ik:
            peers["ik_llama.cpp"] = servers(_IK_FLAGS, ik / "llama-server")
    return peers


def _best(stack: ExitStack, name: str, starts: Starts, depth: int) -> list[tuple[str, Contender]]:
    """The best at prefill, and the best at decode. They may be the same."""
    owners = {label: stack.enter_context(ExitStack()) for label in starts}
    started = {label: owners[label].enter_context(start()) for label, start in starts.items()}
    _in_turns(started, works.at_depth(next(_turns), _NEW_CHAT, 4), 1)
    work = works.at_depth(next(_turns), depth, _REPLY)
    timings = _in_turns(started, work, 3)
    for label, (cold, *_) in timings.items():
        decode = _median_speed(timings[label])
        print(f"  {name} {label}: {cold.first_token_s:.2f} s, then {decode:.1f} tokens/s")
    labels = (
        min(timings, key=lambda label: timings[label][0].first_token_s),
        max(timings, key=lambda label: _median_speed(timings[label])),
    )
    for loser in starts.keys() - labels:  # each holds a whole KV cache
        owners[loser].close()
    return [(f"{name} {label}".strip(), started[label]) for label in labels]


def _in_turns(field: Mapping[str, Contender], work: Work, rounds: int) -> dict[str, list[Timing]]:
    turns = [[contender(work) for contender in field.values()] for _ in range(rounds)]
    return dict(zip(field, map(list, zip(*turns, strict=True)), strict=True))


def _median_speed(timings: Sequence[Timing]) -> float:
    return statistics.median(timing.tokens_per_s for timing in timings)


def _report(title: str, speeds: Mapping[str, Sequence[float]]) -> None:
    print(f"\n{title}: tokens/s, and Homespun's speed over that one's")
    for name, values in speeds.items():
        ratios = [ours / theirs for ours, theirs in zip(speeds[_OURS], values, strict=True)]
        print(f"  {name:36}{statistics.median(values):8.1f}  {median_text(ratios, 2)}", flush=True)


@dataclass
class _Race:
    model: Model
    ours: Homespun
    beside: Homespun  # does the short work in the same rounds, so that drift cancels
    at_prefill: dict[str, Contender]
    at_decode: dict[str, Contender]

    def prefill(self, length: int, rounds: int) -> int:
        """Returns the last turn, whose prompt most contenders now hold."""
        speeds: dict[str, list[float]] = {}
        for turn in itertools.islice(_turns, rounds):
            short = self.beside(works.at_depth(turn, _SHORT_PROMPT, 1))
            work = works.at_depth(turn, length, 1)
            timings = _in_turns({_OURS: self.ours, **self.at_prefill}, work, 1)
            for name, (timing,) in timings.items():
                speeds.setdefault(name, []).append(_prompt_size(self.ours) / timing.first_token_s)
            speeds.setdefault(f"{_OURS}, on {_SHORT_PROMPT} tokens", []).append(
                _prompt_size(self.beside) / short.first_token_s
            )
        _report(f"Cold prefill of {_prompt_size(self.ours):,} tokens", speeds)
        return turn

    def decode(self, depth: int, rounds: int, turn: int) -> None:
        work, config = works.at_depth(turn, depth, _REPLY), read_config(Path(self.model.path))
        field: dict[str, Contender] = {_OURS: self.ours, **self.at_decode}
        _in_turns(field, work, 1)
        depth = _prompt_size(self.ours)
        step_bytes = config.weight_bytes - config.lookup_bytes
        step_bytes += (depth + _REPLY // 2) * sum(layer.token_bytes for layer in config.layers)
        new_chat = works.at_depth(turn, _NEW_CHAT, _REPLY)
        with memory_limit(step_bytes, self.ours.loaded.info.threads) as limit:
            field |= {f"{_OURS}, in a new chat": lambda _: self.beside(new_chat), _LIMIT: limit}
            timings = _in_turns(field, work, rounds)
        bandwidth = step_bytes * _median_speed(timings[_LIMIT]) / 1e9
        _report(
            f"Decode after {depth:,} tokens, with memory at {bandwidth:.1f} GB/s",
            {name: [timing.tokens_per_s for timing in each] for name, each in timings.items()},
        )


def _prompt_size(ours: Homespun) -> int:
    assert ours.last
    return len(ours.last.prompt_tokens)


def _instructions(avx2_only: bool, edited: bool) -> AbstractContextManager[None]:
    library = programs.cpu_library(edited=edited, avx2_only=True) if avx2_only else ""
    return variables(LD_PRELOAD=str(library))


@click.command()
@click.option("--model", "name", default=f"{SMOLLM}:Q8_0", help="A SmolLM2 folder, and a format.")
@click.option(
    "--ik",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="The folder of ik_llama.cpp's server.",
)
@click.option("--avx2-only", is_flag=True, help="Build us and llama-server without AVX-512.")
@click.option("--depth", "depths", multiple=True, default=[2000, 6000])
@click.option("--trial-depth", default=2000, help="Where the peers' settings are compared.")
@click.option("--prefill-rounds", default=3)
@click.option("--decode-rounds", default=12)
def main(
    name: str,
    ik: Path | None,
    avx2_only: bool,
    depths: list[int],
    trial_depth: int,
    prefill_rounds: int,
    decode_rounds: int,
) -> None:
    model, options = prepared(name), LoadOptions(device="cpu", context=CONTEXT)
    programs.llama_server()
    with empty_home(), ExitStack() as stack:
        with _instructions(avx2_only, edited=True):
            ours, beside = (
                Homespun(stack.enter_context(running(model, options)), speculates=False)
                for _ in range(2)
            )
        info = ours.loaded.info
        print(f"{info.device_name}, {info.threads} threads, {model.name}")
        with _instructions(avx2_only, edited=False):
            best = [
                _best(stack, peer, starts, trial_depth)
                for peer, starts in _settings(model.path, info.threads, ik, avx2_only).items()
            ]
        race = _Race(model, ours, beside, *map(dict, zip(*best, strict=True)))
        race.decode(_NEW_CHAT, decode_rounds, next(_turns))
        race.prefill(_SHORT_PROMPT, prefill_rounds)
        for depth in depths:
            race.decode(depth, decode_rounds, race.prefill(depth, prefill_rounds))


if __name__ == "__main__":
    main()
