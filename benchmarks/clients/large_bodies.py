"""How long one large request makes other clients wait, at worst.

A scripted model answers, so the waits are the server's own. /health needs only the event loop, and
a short chat needs the engine too.
"""

import functools
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bootstrap import assets
from tests.support.scripted import serving_scripted

COUNT = 50_000
_CHAT = "/v1/chat/completions"


def _bodies() -> Iterator[tuple[str, str, object]]:
    roles = ("user", "assistant")
    turns = [{"role": roles[n % 2], "content": f"Message {n}."} for n in range(COUNT + 1)]
    yield "50,000 messages, chat", _CHAT, {"messages": turns}
    yield "50,000 messages, Responses", "/v1/responses", {"input": turns}
    yield "50,000 messages, Messages", "/v1/messages", {"messages": turns}
    steps = [
        item
        for n in range(COUNT // 2)
        for item in (
            {"type": "function_call", "call_id": str(n), "name": "add", "arguments": '{"a": 1}'},
            {"type": "function_call_output", "call_id": str(n), "output": "2"},
        )
    ]
    yield "25,000 calls and results", "/v1/responses", {"input": [turns[0], *steps]}
    parts = [{"type": "text", "text": "word " * 20}] * 200_000
    yield "200,000 parts", _CHAT, {"messages": [{"role": "user", "content": parts}]}
    yield "31 MB of text", _CHAT, {"messages": [{"role": "user", "content": "word " * 6_200_000}]}
    yield "31 MB of empty lists", _CHAT, {"messages": turns[:1], "user": [[]] * 7_700_000}
    yield "300,000 invalid messages", _CHAT, {"messages": [{}] * 300_000}


def _worst_wait(ask: Callable[[], Any], large: Future[Any]) -> float:
    worst, more = 0.0, 10  # freeing the large request takes time too
    while more := more - large.done():
        began = time.perf_counter()
        ask().raise_for_status()
        worst = max(worst, time.perf_counter() - began)
        time.sleep(0.02)
    return worst


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        serving_scripted(Path(home), assets.TEMPLATES) as api,
        ThreadPoolExecutor(3) as pool,
    ):
        asks = [lambda: api.http.get("/health"), lambda: api.chat("Hi", max_tokens=1)]
        api.chat("Hi")
        for name, path, body in _bodies():
            content, began = json.dumps(body).encode(), time.perf_counter()
            large = pool.submit(api.http.post, path, content=content, timeout=600)
            health, chat = pool.map(functools.partial(_worst_wait, large=large), asks)
            ending = f"{large.result().status_code} after {time.perf_counter() - began:.1f} s"
            print(f"{name}: {ending}; /health waited {health:.2f} s, a chat {chat:.2f} s")


if __name__ == "__main__":
    main()
