"""The API's throughput beside a direct call's."""

import contextlib
import http.client
import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from benchmarks.common import SMOLLM, empty_home, median_text, prepared, running
from desktop.chat.request import make_request
from desktop.models.model import Model
from desktop.store.records import ReplyOptions

CLIENTS = 32
ROUNDS, TOKENS = 30, 48


@contextlib.contextmanager
def serving(model: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "desktop", "serve", "--json", "--port=0", f"--model={model}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        try:
            yield json.loads(server.stdout.readline())["port"], psutil.Process(server.pid)
        finally:
            server.terminate()


def _tokens_streamed(port: int, text: str, seed: int) -> int:
    body = {"messages": [{"role": "user", "content": text}], "seed": seed, "max_tokens": TOKENS}
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as link:
        link.request("POST", "/v1/chat/completions", json.dumps(body))
        *_, last = (line[6:] for line in link.getresponse() if line.startswith(b"data: {"))
    return int(json.loads(last)["usage"]["completion_tokens"])


def _rate(one: Callable[[int], int]) -> float:
    gate, began = threading.Barrier(CLIENTS), time.perf_counter()

    def together(index: int) -> int:
        gate.wait()
        return one(index)

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(together, range(CLIENTS))) / (time.perf_counter() - began)


def throughput(path: Path) -> None:
    model = Model(str(path), str(path), "llama.cpp")
    with running(model, LoadOptions()) as loaded, serving(path) as (port, _):

        def direct(index: int) -> int:
            messages = [Message.of("user", f"Tell story number {index}.")]
            request = make_request(loaded, messages, ReplyOptions(seed=index, max_tokens=TOKENS))
            request = replace(request, priority=Priority.API)
            return loaded.generate(request, lambda _: None, CancelToken()).sampled_tokens

        def over_http(index: int) -> int:
            return _tokens_streamed(port, f"Tell story number {index}.", index)

        rates = []
        for turn in range(ROUNDS):
            order = (direct, over_http) if turn % 2 else (over_http, direct)
            measured = {way: _rate(way) for way in order}
            rates.append((measured[direct], measured[over_http]))
    ratios = [ours / own for own, ours in rates]
    own, ours = map(statistics.median, zip(*rates, strict=True))
    print(f"Direct {own:.0f} tok/s, HTTP {ours:.0f} tok/s.")
    print(f"Ratio {median_text(ratios, 3)}.")


def main() -> None:
    smollm = Path(prepared(f"{SMOLLM}:Q8_0").path)
    with empty_home():
        throughput(smollm)


if __name__ == "__main__":
    main()
