"""Homespun and its peers behind one call, all with the same file, threads and sampling."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event
from backends.protocol.messages import Message, Role
from backends.protocol.requests import ChatCache
from backends.protocol.results import Completion
from backends.protocol.sampling_params import Sampling
from benchmarks.peers import programs
from desktop.chat.reply_writer import ReplyWriter
from desktop.chat.request import make_request
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions

CONTEXT = 8192
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Work:
    turns: tuple[tuple[Role, str], ...]
    most_tokens: int
    seed: int
    temperature: float = Sampling().temperature

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": role, "content": text} for role, text in self.turns]

    @property
    def sampling(self) -> dict[str, float]:
        usual = Sampling()
        filters = {"top_p": usual.top_p, "min_p": usual.min_p, "repeat_penalty": 1.0}
        top_k = 0 if self.temperature else 1  # or a greedy peer would still sort every token
        return {"temperature": self.temperature, "seed": self.seed, "top_k": top_k, **filters}


class Timing(NamedTuple):
    first_token_s: float  # as the client sees it
    tokens_per_s: float  # as the program itself counts it, where it does
    tokens: int = 0
    cached_tokens: int = 0


Contender = Callable[[Work], Timing]


class Homespun:
    def __init__(self, loaded: ChatRunner, speculates: bool = True) -> None:
        self.loaded, self._speculates = loaded, speculates
        self.cache: ChatCache | None = None
        self.last: Completion | None = None
        self.text = ""

    def __call__(self, work: Work) -> Timing:
        messages = [Message.of(role, text) for role, text in work.turns]
        options = ReplyOptions({"temperature": work.temperature}, max_tokens=work.most_tokens)
        request = msgspec.structs.replace(
            make_request(self.loaded, messages, options),
            seed=work.seed,
            speculates=self._speculates,
            cache=self.cache,
        )
        asked, seen = time.perf_counter(), []

        def note(event: Event) -> None:
            if isinstance(event, Delta):
                seen.append(time.perf_counter())

        writer = ReplyWriter(self.loaded, request)
        self.last = done = writer.run(note, CancelToken())
        self.text, first = writer.text, seen[0] if seen else time.perf_counter()
        return Timing(first - asked, done.tokens_per_s, len(done.tokens))


@contextlib.contextmanager
def _piped(module: str, *arguments: str) -> Iterator[Callable[..., Timing]]:
    command, pipe = (
        [sys.executable, "-m", f"benchmarks.peers.{module}", *arguments],
        subprocess.PIPE,
    )
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:

        def ask(*values: object) -> Timing:
            cast(IO[bytes], process.stdin).write(json.dumps(values).encode() + b"\n")
            cast(IO[bytes], process.stdin).flush()
            return Timing(*json.loads(cast(IO[bytes], process.stdout).readline()))

        yield ask


@contextlib.contextmanager
def bare_loop(loaded: ChatRunner, last: Callable[[], Completion | None]) -> Iterator[Contender]:
    """It feeds the tokens of the reply that `last` gives, so it takes its turn after that one."""
    with _piped("bare_loop", loaded.model.path, str(loaded.info.threads)) as ask:

        def replay(_: Work) -> Timing:
            done = cast(Completion, last())
            return ask(done.prompt_tokens, done.tokens[:-1])._replace(tokens=len(done.tokens))

        yield replay


@contextlib.contextmanager
def library(name: str, path: str, **options: object) -> Iterator[Contender]:
    with _piped("libraries", name, path, json.dumps(options)) as ask:
        yield lambda work: ask(work.messages, work.most_tokens, work.sampling)


@contextlib.contextmanager
def homespun_server(path: str, threads: int) -> Iterator[Contender]:
    port = _free_port()
    flags = [f"--port={port}", f"--model={path}", f"--threads={threads}", f"--context={CONTEXT}"]

    def ask(work: Work) -> Timing:
        body = {"messages": work.messages, "max_tokens": work.most_tokens, **work.sampling}
        body["stream_options"] = {"include_usage": True}
        first_s, last = _stream(port, "/v1/chat/completions", body, b'{"content":"')
        cached = last["usage"]["prompt_tokens_details"]["cached_tokens"]
        return Timing(first_s, 0, last["usage"]["completion_tokens"], cached)

    source = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with _serving([sys.executable, "-m", "desktop", "serve", *flags], source, port, "/health"):
        yield ask


@contextlib.contextmanager
def llama_server(
    path: str, threads: int, *flags: str, program: Path | None = None
) -> Iterator[Contender]:
    """`program` is a fork's server, which takes the same requests."""
    port = _free_port()
    where = ["--host", "127.0.0.1", "--port", str(port), "-m", path]
    sizes = ["-t", str(threads), "-c", str(CONTEXT)]
    command = [str(program or programs.llama_server()), *where, *sizes, *flags]

    def ask(work: Work) -> Timing:
        body = {"messages": work.messages, "max_tokens": work.most_tokens, **work.sampling}
        first_s, last = _stream(port, "/v1/chat/completions", body, b'"content":"')
        timings = last["timings"]
        rate = timings["predicted_per_second"]
        return Timing(first_s, rate, timings["predicted_n"], timings.get("cache_n", 0))

    with _serving(command, {}, port, "/health"):
        yield ask


@contextlib.contextmanager
def ollama(path: str, threads: int, **variables: str) -> Iterator[Contender]:
    program, port = str(programs.ollama()), _free_port()

    def ask(work: Work) -> Timing:
        options = {"num_predict": work.most_tokens, "num_thread": threads, "num_ctx": CONTEXT}
        body = {"model": "m", "messages": work.messages, "options": options | work.sampling}
        first_s, last = _stream(port, "/api/chat", body, b'"content"')
        count = last.get("eval_count", 0)
        return Timing(first_s, count * 1e9 / (last.get("eval_duration") or 1), count)

    with tempfile.TemporaryDirectory() as home:
        own = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": home, "HOME": home}
        own |= {"OLLAMA_NO_CLOUD": "1", "OLLAMA_KEEP_ALIVE": "-1", **variables}
        (recipe := Path(home, "Modelfile")).write_text(f"FROM {path}\n")
        with _serving([program, "serve"], own, port, "/"):
            create = [program, "create", "m", "-f", str(recipe)]
            subprocess.run(create, env=os.environ | own, check=True, capture_output=True)
            yield ask


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def _serving(
    command: list[str], variables: Mapping[str, str], port: int, ready: str
) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with (
        tempfile.TemporaryDirectory() as folder,  # ik_llama.cpp writes a log where it runs
        subprocess.Popen(
            command, cwd=folder, env={**os.environ, **variables}, stdout=quiet, stderr=quiet
        ) as server,
    ):
        try:
            while True:
                if server.poll() is not None:
                    raise SystemExit(f"{' '.join(command)} did not start.")
                with contextlib.suppress(OSError):
                    _DIRECT.open(f"http://127.0.0.1:{port}{ready}").close()
                    break
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def _stream(port: int, route: str, body: dict[str, Any], text_sign: bytes) -> tuple[float, Any]:
    """Only the last event is parsed, so that this client takes as little of a core as it can."""
    content = json.dumps(body | {"stream": True}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{route}", content, {"Content-Type": "application/json"}
    )
    asked, first, last = time.perf_counter(), 0.0, b""
    with _DIRECT.open(request) as response:
        for line in response:
            if not first and text_sign in line:
                first = time.perf_counter()
            last = line if b"{" in line else last
    return (first or time.perf_counter()) - asked, json.loads(last.removeprefix(b"data: "))
