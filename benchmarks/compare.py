"""Homespun in turns beside its peers, on the CPU. Run it on a desktop, or under `xvfb-run`.

A shared machine's speed drifts by 15% within seconds. So all stay loaded and take many short turns,
and a ratio is the median of each round's ratio.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from benchmarks import chart, waiting
from benchmarks.common import SMOLLM, empty_home, median_text, prepared, running
from benchmarks.peers import contenders, works
from benchmarks.peers.contenders import Contender, Homespun, Timing, Work
from bootstrap.shell import ROOT
from desktop.models.model import Model

Results = dict[str, list[Timing]]
_PARTS = ("prose", "window", "reading", "edit", "together", "mlx", "sampling", "memory")
_OURS, _BARE = "Homespun", "Bare loop"
_DRAFTS = ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "4")
_TINY_HYBRID = ROOT / "tests/data/models/tiny-hybrid-gguf/tiny-hybrid-F16.gguf"


def _ours(stack: ExitStack, model: Model) -> Homespun:
    return Homespun(stack.enter_context(running(model, waiting.ON_CPU)))


def _peers(stack: ExitStack, path: str, threads: int) -> dict[str, Contender]:
    """Each with its defaults, and with the settings that help it at some work here."""
    server, ollama = (
        partial(each, path, threads) for each in (contenders.llama_server, contenders.ollama)
    )
    bindings = partial(
        contenders.library, "llama-cpp-python", path, n_threads=threads, n_threads_batch=threads
    )
    starts = {
        "llama-server": server(),
        "llama-server, one slot": server("-np", "1", "-ub", "128"),
        "llama-server, no flash": server("-fa", "off"),
        "llama-server, drafts": server("-np", "1", *_DRAFTS, "--spec-ngram-simple-size-m", "15"),
        "Ollama": ollama(),
        "Ollama, flash, 4 slots": ollama(OLLAMA_FLASH_ATTENTION="1", OLLAMA_NUM_PARALLEL="4"),
        "llama-cpp-python": bindings(),
        "llama-cpp-python, flash": bindings(flash_attn=True),
        "llama-cpp-python, drafts": bindings(flash_attn=True, lookup=True),
    }
    return {name: stack.enter_context(start) for name, start in starts.items()}


def _in_turns(field: Mapping[str, Contender], work: Callable[[int], Work], rounds: int) -> Results:
    results: Results = {name: [] for name in field}
    for contender in field.values():
        contender(works.prose(999, 8))
    for turn in range(rounds):
        for name, contender in field.items():
            results[name].append(contender(work(turn)))
    return results


def _report(title: str, results: Results, of: str, against: str) -> dict[str, float]:
    """Prints each median and its spread, and how many times better `against` is."""
    figures = {name: [getattr(each, of) for each in timings] for name, timings in results.items()}
    is_time = of == "first_token_s"
    print(f"\n{title}; the ratio is how many times better {against} is")
    for name, values in figures.items():
        pairs = [pair for pair in zip(figures[against], values, strict=True) if all(pair)]
        ratios = [theirs / ours if is_time else ours / theirs for ours, theirs in pairs]
        digits, tokens = 3 if is_time else 1, statistics.median(t.tokens for t in results[name])
        spread = f"{min(values):.{digits}f} to {max(values):.{digits}f}"
        middle = f"{statistics.median(values):8.{digits}f} ({spread}; {tokens:.0f} tokens)"
        print(f"  {name:26}{middle:44}{median_text(ratios, 2)}", flush=True)
    return {name: statistics.median(values) for name, values in figures.items()}


def _several_at_once(contender: Contender, count: int) -> Contender:
    def ask(work: Work) -> Timing:
        began = time.perf_counter()
        asked = [
            works.prose(1000 * count + 10 * work.seed + n, work.most_tokens) for n in range(count)
        ]
        with ThreadPoolExecutor(count) as pool:
            tokens = sum(timing.tokens for timing in pool.map(contender, asked))
        return Timing(0, tokens / (time.perf_counter() - began), tokens)

    return ask


def _best_of_each(medians: Mapping[str, float], best: Callable[..., float]) -> dict[str, float]:
    families: dict[str, list[float]] = {}
    for name, value in medians.items():
        families.setdefault(name if name.startswith(_OURS) else name.partition(",")[0], []).append(
            value
        )
    return {name: best(values) for name, values in families.items()}


def _llama_cpp(model: Model, parts: set[str], scale: float) -> dict[str, dict[str, float]]:
    def rounds(usual: int) -> int:
        return max(2, round(usual * scale))

    panels = {}
    with ExitStack() as stack:
        ours = _ours(stack, model)
        info = ours.loaded.info
        print(f"{info.device_name}, {info.threads} threads, {model.name}")
        bare = stack.enter_context(contenders.bare_loop(ours.loaded, lambda: ours.last))
        peers = _peers(stack, model.path, info.threads) if parts - {"window"} else {}
        field: dict[str, Contender] = {_OURS: ours, _BARE: bare, **peers}
        window = stack.enter_context(waiting.open_window(model))
        if "prose" in parts:
            plain = {"Homespun, no drafts": Homespun(_ours(stack, model).loaded, speculates=False)}
            results = _in_turns(field | plain, works.prose, rounds(20))
            medians = _report("Prose, tokens/s", results, "tokens_per_s", _OURS)
            panels["Prose, tokens/s"] = _best_of_each(medians, max)
        if "window" in parts:
            with contenders.bare_loop(ours.loaded, lambda: window.last) as beside:
                results = _in_turns({_OURS: window.stream, _BARE: beside}, works.prose, rounds(24))
            _report("Prose into the window, tokens/s", results, "tokens_per_s", _OURS)
        if "reading" in parts:
            typed, reopened = "Homespun, typed ahead", "Homespun, reopened"
            shortcuts: dict[str, Contender] = {
                typed: partial(window.paste_and_type, ending=""),
                "Homespun, ends with ?": partial(window.paste_and_type, ending="?"),
                reopened: waiting.reopened(model),
            }
            quick = {name: each for name, each in field.items() if "drafts" not in name}
            results = {name: [] for name in quick | shortcuts}
            for turn in range(rounds(3)):
                for name, contender in (quick | shortcuts).items():
                    results[name].append(contender(works.long_prompt(turn)))
            title = (
                f"First token after {len(ours.last.prompt_tokens if ours.last else ()):,} tokens, s"
            )
            for against in (_OURS, typed, reopened):
                medians = _report(title, results, "first_token_s", against)
            panels[title] = _best_of_each(medians, min)
        if "edit" in parts:
            results = _in_turns(field, works.edit, rounds(4))
            medians = _report("Editing code, tokens/s", results, "tokens_per_s", _OURS)
            panels["Editing code, tokens/s"] = _best_of_each(medians, max)
            if done := ours.last:
                print(
                    f"  {done.accepted_tokens} of {done.drafted_tokens} drafted tokens were right"
                )
        if "together" in parts:
            servers = (_OURS, "llama-server", "Ollama", "Ollama, flash, 4 slots")
            crowds = {name: _several_at_once(field[name], 4) for name in servers}
            alone = {"Homespun, one request": _several_at_once(ours, 1)}
            results = _in_turns(alone | crowds, works.prose, rounds(5))
            medians = _report("Four at once, tokens/s in all", results, "tokens_per_s", _OURS)
            panels["Four at once, tokens/s in all"] = _best_of_each(medians, max)
    return panels


def _mlx(model: Model, rounds: int) -> None:
    with ExitStack() as stack:
        field: dict[str, Contender] = {
            _OURS: _ours(stack, model),
            "mlx-lm, float32": stack.enter_context(
                contenders.library("mlx-lm", model.path, float32=True)
            ),
            "mlx-lm": stack.enter_context(contenders.library("mlx-lm", model.path)),
        }
        results = _in_turns(field, partial(works.prose, most_tokens=64), rounds)
    _report("MLX, tokens/s", results, "tokens_per_s", _OURS)


@click.command()
@click.option("--only", multiple=True, type=click.Choice(_PARTS), help="Repeatable.")
@click.option("--scale", default=1.0, help="Multiplies the number of rounds.")
@click.option("--chart", "picture", type=click.Path(path_type=Path), help="Write an SVG here.")
def main(only: tuple[str, ...], scale: float, picture: Path | None) -> None:
    parts = set(only or _PARTS)
    model, for_mlx, hybrid = prepared(SMOLLM), prepared(SMOLLM, "mlx"), prepared(str(_TINY_HYBRID))
    with empty_home() as home:
        if with_peers := parts & set(_PARTS[:5]):
            panels = _llama_cpp(model, with_peers, scale)
            if picture:
                picture.write_text(chart.bars(panels), encoding="utf-8")
        if "mlx" in parts:
            _mlx(for_mlx, max(2, round(5 * scale)))
        if "sampling" in parts:
            print(f"\nSampling over 262,144 logits\n{waiting.sampling_against_sorting()}")
        for each, budget in ((model, 60_000_000), (hybrid, 2_000_000)) if "memory" in parts else ():
            print(f"\nThe engine's memory with {each.title}, and {budget / 1e6:.0f} MB of disk")
            print(waiting.memory_over_turns(each, home / each.title, budget), flush=True)


if __name__ == "__main__":
    main()
