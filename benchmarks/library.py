"""Downloading against `hf_hub_download` from the same server, and listing a large library."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import click
import psutil

from benchmarks.common import SMOLLM, empty_home, prepared
from desktop.cli.home import open_registry
from desktop.models.model import Model
from tests.support.hub import Hub

# Each is timed from after its imports until the file is ready. Only ours checks the hash.
_TIMED = (
    "import json, time; {}; began = time.perf_counter(); {}; print(time.perf_counter() - began)"
)
_DOWNLOADERS = {
    "homespun": _TIMED.format(
        "from desktop.models import preflight, transfer; from desktop.cli.models import pull",
        "pull.main(['org/big'], standalone_mode=False)",
    ),
    "hf_hub_download": _TIMED.format(
        "from huggingface_hub import hf_hub_download", "hf_hub_download('org/big', 'big-Q8_0.gguf')"
    ),
}


def _download(script: str, address: str) -> tuple[float, int]:
    """Seconds, and the most memory held."""
    settings = {"HF_ENDPOINT": address, "HF_HUB_DISABLE_TELEMETRY": "1", "HF_TOKEN": "hf_none"}
    with empty_home():
        process = psutil.Popen(
            [sys.executable, "-c", script],
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        peak = 0
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        return float(process.communicate()[0].split()[-1]), peak


def _compare_downloads(model: Model, size: int, limit: float | None, rounds: int) -> None:
    with Hub() as hub:
        hub.repositories["org/big"] = {"big-Q8_0.gguf": Path(model.path).read_bytes().ljust(size)}
        hub.bytes_per_s = limit
        _download(_DOWNLOADERS["homespun"], hub.address)  # the server hashes its file now
        runs = [[_download(s, hub.address) for s in _DOWNLOADERS.values()] for _ in range(rounds)]
    cells = []
    for side in zip(*runs, strict=True):
        seconds, peaks = zip(*side, strict=True)
        speed = size / statistics.median(seconds)
        cells.append(f"{speed / 1e6:.0f} MB/s, in {max(peaks) / 1e6:.0f} MB")
    ratio = statistics.median(theirs[0] / ours[0] for ours, theirs in runs)
    link = f"{limit / 1e6:.0f} MB/s a connection" if limit else "unlimited"
    print(f"| {size / 1e6:.0f} MB | {link} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


def _time_listing(model: Model, count: int) -> None:
    """Half are ours, and half are another app's, whose headers have to be read."""
    with Path(model.path).open("rb") as file:
        header = file.read(4 << 20)
    with empty_home() as home, open_registry() as registry:
        for index in range(count):
            folder = (
                registry.library.folder(f"org/m{index}", "Q8_0")
                if index % 2
                else home / f"app/org/m{index}"
            )
            folder.mkdir(parents=True)
            (path := folder / "m-Q8_0.gguf").write_bytes(header)
            os.truncate(path, model.size)
            if index % 2:
                registry.library.add(folder, Model(f"org/m{index}:Q8_0", str(path), "llama.cpp"))
        registry.link(home / "app")
        inside, whole = [], []
        for _ in range(7):
            began = time.perf_counter()
            registry.models()
            inside.append(time.perf_counter() - began)
            listed = subprocess.check_output([sys.executable, "-m", "desktop", "models", "--json"])
            whole.append(time.perf_counter() - began - inside[-1])
    print(
        f"{len(json.loads(listed))} models: {statistics.median(inside):.3f} s to list; "
        f"{statistics.median(whole):.3f} s for the whole `homespun models` command"
    )


@click.command()
@click.option("--rounds", default=5)
def main(rounds: int) -> None:
    model = prepared(SMOLLM)
    _time_listing(model, 200)
    print(f"| File | Link | {' | '.join(_DOWNLOADERS)} | Speed ratio |")
    for size, limit in ((300_000_000, 30e6), (300_000_000, None), (2_000_000_000, None)):
        _compare_downloads(model, size, limit, rounds)


if __name__ == "__main__":
    main()
