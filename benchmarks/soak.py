"""32 clients on two models and every dialect, while clients leave and engines die and freeze."""

import contextlib
import http.client
import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.api import serving
from benchmarks.common import empty_home

CLIENTS, REQUESTS = 32, 3000
_PATIENCE_S = 120  # longer is a hang
_MODELS = Path(__file__).parents[1] / "tests/data/models"
_FILES = [_MODELS / f"tiny-{name}-gguf/tiny-{name}-F16.gguf" for name in ("hybrid", "window")]
_FAULTS: dict[int, Callable[[psutil.Process], None]] = {
    600: psutil.Process.kill,
    1200: psutil.Process.suspend,
    1800: psutil.Process.kill,
    2400: psutil.Process.suspend,
}
_Json = dict[str, Any]


class _Dialect(NamedTuple):
    route: str
    fields: Callable[[list[_Json]], _Json]
    text_of: Callable[[_Json], str]  # a streamed event, or a whole body
    is_last: Callable[[_Json], bool]


def _of_chat(value: _Json) -> str:
    parts = (each.get("delta") or each.get("message") or {} for each in value["choices"])
    return "".join(part.get("content") or "" for part in parts)


def _of_responses(value: _Json) -> str:
    if value.get("type") == "response.output_text.delta":
        return str(value["delta"])
    messages = (item for item in value.get("output", []) if item["type"] == "message")
    return "".join(part["text"] for item in messages for part in item["content"])


def _of_messages(value: _Json) -> str:
    return "".join(part.get("text", "") for part in value.get("content", [value.get("delta", {})]))


_DIALECTS = (
    _Dialect(
        "/v1/chat/completions",
        lambda messages: {"messages": messages, "temperature": 0},
        _of_chat,
        lambda value: any(choice["finish_reason"] for choice in value["choices"]),
    ),
    _Dialect(
        "/v1/responses",
        lambda messages: {"input": messages, "temperature": 0},
        _of_responses,
        lambda value: value.get("type", "response.completed") == "response.completed",
    ),
    _Dialect(
        "/v1/messages",
        lambda messages: {"messages": messages, "temperature": 0, "max_tokens": 100},
        _of_messages,
        lambda value: value["type"] in ("message", "message_stop"),
    ),
    _Dialect(
        "/api/chat",
        lambda messages: {"messages": messages, "options": {"temperature": 0}},
        lambda value: value["message"]["content"],
        lambda value: value["done"],
    ),
)


class _Plan(NamedTuple):
    code: str
    model: str
    dialect: _Dialect
    streams: bool
    leaves_after: int  # events; 0 is at once, and -1 never


def _values(response: http.client.HTTPResponse) -> Iterator[_Json]:
    lines = (line.removeprefix(b"data: ") for line in response)
    return (json.loads(line) for line in lines if line.startswith(b"{"))


def _ask(port: int, plan: _Plan) -> tuple[str, str]:
    """How it ended, and its text."""
    dialect, said = plan.dialect, ""
    body = dialect.fields([{"role": "user", "content": f"say {plan.code}"}])
    body |= {"model": plan.model, "stream": plan.streams}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, _PATIENCE_S)) as link:
        link.request("POST", dialect.route, json.dumps(body))
        if plan.leaves_after == 0:
            return "left", ""
        try:
            for count, value in enumerate(_values(link.getresponse()), 1):
                if error := value.get("error") or value.get("response", {}).get("error"):
                    return f"error: {error if isinstance(error, str) else error['message']}", said
                said += dialect.text_of(value)
                if dialect.is_last(value):
                    return "answered", said
                if count == plan.leaves_after:
                    return "left", said
        except TimeoutError:
            return "HUNG", said
    return "CUT SHORT, with no error", said


def _model_names() -> list[str]:
    command = [sys.executable, "-m", "desktop"]
    for file in _FILES:
        subprocess.run([*command, "add", str(file)], check=True, capture_output=True)
    listed = subprocess.run([*command, "models", "--json"], check=True, capture_output=True).stdout
    return [each["name"] for each in json.loads(listed)]


def soak() -> None:
    chance, models = random.Random(0), _model_names()
    plans = [
        _Plan(
            str(code),
            chance.choice(models),
            chance.choice(_DIALECTS),
            chance.random() < 0.7,
            chance.choice([-1] * 12 + [0, 1, 2]),
        )
        for code in chance.sample(range(100_000, 1_000_000), REQUESTS)
    ]
    sizes, waits = {}, []
    with serving(_FILES[0]) as (port, server):

        def one(index: int) -> tuple[str, str]:
            with contextlib.suppress(psutil.Error):
                if fault := _FAULTS.get(index):
                    fault(min(server.children(), key=psutil.Process.create_time))
                elif index % 600 == 599:
                    sizes[index + 1] = [p.memory_info().rss for p in (server, *server.children())]
            began = time.perf_counter()
            result = _ask(port, plans[index])
            waits.append(time.perf_counter() - began)
            return result

        with ThreadPoolExecutor(CLIENTS) as pool:
            results = list(pool.map(one, range(REQUESTS)))
        odd = [
            (plan._replace(leaves_after=-1), text)
            for plan, (ending, text) in zip(plans, results, strict=True)
            if not (plan.code == text if ending == "answered" else plan.code.startswith(text))
        ]
        # The tiny models make a few mistakes of their own, which they repeat when asked alone.
        mixed = [plan for plan, text in odd if not _ask(port, plan)[1].startswith(text)]
    for ending, count in Counter(ending for ending, _ in results).most_common():
        print(f"{count:5} {ending}")
    print(f"Not the asked number: {len(odd)}. Not what it says alone either: {len(mixed)}.")
    print(f"The longest wait: {max(waits):.1f} s.")
    for count, (ours, *engines) in sorted(sizes.items()):
        theirs = " and ".join(f"{size / 1e6:.0f}" for size in engines)
        print(f"After {count}: server {ours / 1e6:.0f} MB, engines {theirs} MB")


if __name__ == "__main__":
    with empty_home():
        soak()
