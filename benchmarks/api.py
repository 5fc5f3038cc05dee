"""The API under load: a soak with faults, and throughput beside a direct call's."""

import contextlib
import http.client
import json
import random
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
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

CLIENTS, REQUESTS = 32, 1000
ROUNDS, TOKENS = 30, 48
_TINY = Path(__file__).parents[1] / "tests/data/models/tiny-hybrid-gguf/tiny-hybrid-F16.gguf"


@contextlib.contextmanager
def _serving(model: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "desktop", "serve", "--json", "--port=0", f"--model={model}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        try:
            yield json.loads(server.stdout.readline())["port"], psutil.Process(server.pid)
        finally:
            server.terminate()


def _ask(port: int, text: str, leave_after: int = -1, **fields: object) -> tuple[str, str, int]:
    """How it ended, its text, and its tokens. It leaves after so many events, or at once."""
    body = {"messages": [{"role": "user", "content": text}], **fields}
    said, tokens = "", 0
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as link:
        link.request("POST", "/v1/chat/completions", json.dumps(body))
        if leave_after == 0:
            return "left", "", 0
        lines = (line.strip().removeprefix(b"data: ") for line in link.getresponse())
        for count, line in enumerate((each for each in lines if each[:1] in (b"{", b"[")), 1):
            if line == b"[DONE]":
                return "answered", said, tokens
            if error := (value := json.loads(line)).get("error"):
                return f"error: {error['message']}", said, 0
            for choice in value["choices"]:
                said += (choice.get("delta") or choice.get("message") or {}).get("content", "")
            tokens = value.get("usage", {}).get("completion_tokens", 0)
            if count == leave_after:
                return "left", said, 0
    return ("cut short, with no error" if fields.get("stream") else "answered"), said, tokens


def soak() -> None:
    chance = random.Random(0)
    codes = [str(code) for code in chance.sample(range(100_000, 1_000_000), REQUESTS)]
    plans = [(chance.random() < 0.7, chance.choice([-1] * 12 + [0, 1, 2])) for _ in codes]
    sizes: dict[int, tuple[int, int]] = {}
    with _serving(_TINY) as (port, server):

        def one(index: int) -> tuple[str, str, int]:
            if index == REQUESTS // 2:
                server.children()[0].kill()
            elif index % 100 == 99 and (engines := server.children()):
                sizes[index + 1] = server.memory_info().rss, engines[0].memory_info().rss
            stream, leave_after = plans[index]
            return _ask(port, f"say {codes[index]}", leave_after, stream=stream, temperature=0)

        with ThreadPoolExecutor(CLIENTS) as pool:
            results = list(pool.map(one, range(REQUESTS)))
        odd = [
            (code, text)
            for code, (ending, text, _) in zip(codes, results, strict=True)
            if not (code == text if ending == "answered" else code.startswith(text))
        ]
        # The tiny model makes a few mistakes of its own, which it repeats when asked alone.
        mixed = [
            c for c, text in odd if not _ask(port, f"say {c}", temperature=0)[1].startswith(text)
        ]
    for ending, count in Counter(ending for ending, _, _ in results).most_common():
        print(f"{count:5} {ending}")
    print(f"Not the asked number: {len(odd)}. Not what it says alone either: {len(mixed)}.")
    for count, (ours, engine) in sorted(sizes.items()):
        print(f"After {count}: server {ours / 1e6:.0f} MB, engine {engine / 1e6:.0f} MB")


def _rate(one: Callable[[int], int]) -> float:
    gate, began = threading.Barrier(CLIENTS), time.perf_counter()

    def together(index: int) -> int:
        gate.wait()
        return one(index)

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(together, range(CLIENTS))) / (time.perf_counter() - began)


def throughput(path: Path) -> None:
    model = Model(str(path), str(path), "llama.cpp")
    with running(model, LoadOptions()) as loaded, _serving(path) as (port, _):

        def direct(index: int) -> int:
            messages = [Message.of("user", f"Tell story number {index}.")]
            request = make_request(loaded, messages, ReplyOptions(seed=index, max_tokens=TOKENS))
            request = replace(request, priority=Priority.API)
            return loaded.generate(request, lambda _: None, CancelToken()).sampled_tokens

        def over_http(index: int) -> int:
            fields = {"stream": True, "stream_options": {"include_usage": True}, "seed": index}
            return _ask(port, f"Tell story number {index}.", -1, max_tokens=TOKENS, **fields)[2]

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
        soak()
        throughput(smollm)


if __name__ == "__main__":
    main()
