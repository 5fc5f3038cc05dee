"""A split model: what the TLS tunnel costs against llama.cpp's bare RPC, and what latency costs."""

import contextlib
import json
import multiprocessing
import os
import queue
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import click
from msgspec.structs import replace

from backends.client import EngineProcess
from backends.common.addresses import LOOPBACK
from backends.common.socket_owner import SocketOwner
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from backends.protocol.requests import ChatPrompt, Generate, Load, ServeShard
from backends.protocol.sampling_params import Sampling
from benchmarks.common import SMOLLM, empty_home, median_text, prepared, running
from desktop.cluster import codes, peers, placement, tunnel
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.cores import CoreShare
from desktop.models.model import Model

_NEVER = CancelToken()
_LIMIT = "2GB"  # on both sides, so that every split is the same


def _quiet(_: object) -> None:
    pass


def _delay(door: socket.socket, port: int, round_trip_s: float) -> None:
    """A slow cable, which holds each piece for half of a round trip without holding up the next."""

    def carry(source: socket.socket, target: socket.socket) -> None:
        on_the_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

        def deliver() -> None:
            with contextlib.suppress(OSError):
                while (piece := on_the_way.get())[1]:
                    if (wait := piece[0] - time.perf_counter()) > 0:
                        time.sleep(wait)
                    target.sendall(piece[1])
            tunnel.sever(target)

        tunnel.in_background(deliver)
        with contextlib.suppress(OSError):
            while data := source.recv(tunnel.PIECE):
                on_the_way.put((time.perf_counter() + round_trip_s / 2, data))
        on_the_way.put((0, b""))

    while True:
        near = tunnel.accept(door, _NEVER)
        far = tunnel.without_delay(socket.create_connection((LOOPBACK, port)))
        tunnel.in_background(carry, near, far)
        tunnel.in_background(carry, far, near)


def _lender(stack: contextlib.ExitStack, home: Path, threads: int, round_trip_ms: int) -> str:
    flags = ["--host", LOOPBACK, "--port", "0", "--threads", str(threads), "--json"]
    process = subprocess.Popen(
        [sys.executable, "-m", "desktop", "share", *flags],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"HOMESPUN_HOME": str(home / f"lender-{round_trip_ms}")},
    )
    stack.enter_context(process)
    stack.callback(process.terminate)
    code = codes.parse(json.loads(next(iter(process.stdout or ())))["code"])
    if round_trip_ms:
        door = stack.enter_context(tunnel.local_listener())
        given = (door, code.port, round_trip_ms / 1000)
        multiprocessing.get_context("spawn").Process(target=_delay, args=given, daemon=True).start()
        code = replace(code, port=tunnel.port_of(door))
    return peers.pair(code.text, f"after-{round_trip_ms}-ms", _NEVER).name


def _bare(stack: contextlib.ExitStack, model: Model, options: LoadOptions) -> ChatRunner:
    """The same two engines and the same layers, with nothing between them."""
    arrangement = placement.place(model, options, _quiet, _NEVER)
    assert arrangement
    server, client = stack.enter_context(EngineProcess()), stack.enter_context(EngineProcess())
    shard = ServeShard("llama.cpp", arrangement.split, 1, client.pid, 0, "", options.threads)

    def serve() -> None:
        with contextlib.suppress(HomespunError):
            server.run(shard, _quiet, _NEVER)

    tunnel.in_background(serve)
    while not (port := SocketOwner(server.pid).listening_port()):
        time.sleep(0.05)
    own, other = arrangement.split.shares
    split = replace(arrangement.split, shares=(own, replace(other, port=port)))
    info = client.run(Load(model.path, "llama.cpp", options, split), _quiet, _NEVER)
    runner = ChatRunner(model, options, CoreShare())
    runner.process, runner.info = client, info
    return runner


def _speed(loaded: ChatRunner, tokens: int) -> float:
    endless = Sampling(logit_bias=dict.fromkeys(loaded.info.end_tokens, -1000.0))
    story = (Message.of("user", "Tell me a story."),)
    asked = Generate(ChatPrompt(story), endless, 0, tokens, speculates=False)
    return loaded.generate(asked, _quiet, _NEVER).tokens_per_s


@click.command()
@click.option("--model", "name", default=f"{SMOLLM}:Q8_0", help="A model's path.")
@click.option("--rounds", default=30)
@click.option("--tokens", default=48)
@click.option("--threads", default=1, help="For each engine. They share this computer's cores.")
def main(name: str, rounds: int, tokens: int, threads: int) -> None:
    model, options = prepared(name), LoadOptions("cpu", context=2048, threads=threads)
    with empty_home() as home, contextlib.ExitStack() as stack:
        os.environ["HOMESPUN_MEMORY_LIMIT"] = _LIMIT
        split = {
            delay: LoadOptions(peers=(_lender(stack, home, threads, delay),)).over(options)
            for delay in (0, 1, 10)
        }
        local = LoadOptions(peers=()).over(options)
        loaded = {"Bare RPC": _bare(stack, model, split[0])}
        for label, each in [("Whole", local), *((f"Tunnel, {d} ms", o) for d, o in split.items())]:
            loaded[label] = stack.enter_context(running(model, each))
        print("Layers:", [share.layers for share in loaded["Bare RPC"].info.shares])
        speeds: dict[str, list[float]] = {label: [] for label in loaded}
        for turn in range(rounds):
            for label in list(loaded)[:: 1 if turn % 2 else -1]:
                speeds[label].append(_speed(loaded[label], tokens))
        for label, values in speeds.items():
            pairs = list(zip(speeds["Bare RPC"], values, strict=True))
            added = statistics.median(1000 / own - 1000 / bare for bare, own in pairs)
            print(
                f"{label}: {statistics.median(values):.1f} tokens/s; {added:+.1f} ms a token; "
                f"{median_text([own / bare for bare, own in pairs], 2)} of bare RPC"
            )
        (first := loaded["Tunnel, 10 ms"]).process.close()
        again = stack.enter_context(running(model, split[10]))
        for label, load in (("First", first), ("Second", again)):
            print(f"{label} load at 10 ms: {load.sent_bytes / 1e6:.1f} MB in {load.load_s:.1f} s")


if __name__ == "__main__":
    main()
