"""What several benchmarks need. None touches the person's own data, or the network."""

import contextlib
import os
import random
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from backends.protocol.cancel import CancelToken
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from bootstrap import assets
from desktop.cli.home import open_registry
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.pool import ModelPool
from desktop.models.model import EngineChoice, Model, ModelChoice
from desktop.models.resolve import resolve

SMOLLM = str(assets.MODEL)
SENTENCE = "The keeper climbed the stairs and trimmed the lamp. "  # about 11 tokens


def prepared(name: str, engine: EngineChoice = "llama.cpp") -> Model:
    """A model from its path. What has to be converted is kept for the next run."""
    if not assets.is_fetched(assets.MODEL):
        raise SystemExit("Run `python3 launch.py --test` once first. It fetches SmolLM2.")
    with _home(assets.ASSETS / "benchmarks"), open_registry() as registry:
        return resolve(
            ModelChoice(name, engine), registry, lambda _: None, CancelToken(), offline=True
        )


@contextlib.contextmanager
def running(model: Model, options: LoadOptions) -> Iterator[ChatRunner]:
    """In a pool of its own, so that one model can run twice with different options."""
    with (
        contextlib.closing(ModelPool(lambda: 0)) as pool,
        pool.request(ChatRunner, model, options, Priority.WINDOW) as lease,
    ):
        yield lease.wait(lambda _: None, CancelToken())


def median_text(values: Sequence[float], digits: int) -> str:
    resample = random.Random(0).choices
    medians = sorted(statistics.median(resample(values, k=len(values))) for _ in range(1000))
    middle, low, high = statistics.median(values), medians[25], medians[-26]
    return f"{middle:.{digits}f} (95% interval {low:.{digits}f} to {high:.{digits}f})"


@contextlib.contextmanager
def empty_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, _home(Path(folder)):
        yield Path(folder)


def _home(folder: Path) -> contextlib.AbstractContextManager[None]:
    return variables(HOMESPUN_HOME=str(folder), HF_HOME=str(folder / "hf"))


@contextlib.contextmanager
def variables(**values: str) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
