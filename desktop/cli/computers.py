"""`homespun share` and `homespun peers`: running a worker, and managing the peer stores."""

import contextlib
import signal
import sys
import time

import click
import msgspec

from backends.common.addresses import EVERY_ADDRESS
from backends.common.units import parse_size, size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.options import MAX_THREADS
from desktop.cli.options import json_option
from desktop.cli.output import print_json, print_table, tell, write
from desktop.cluster import codes, weights, wording
from desktop.cluster.peers import PeerStatus, pair, survey
from desktop.cluster.settings import DEFAULT_PORT, Sharing
from desktop.cluster.trust import COORDINATORS, PEERS
from desktop.cluster.worker_server import WorkerServer


def _size(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except ValueError:
        raise click.BadParameter(f"{text} is not a size. Use one such as 8GB or 500MB.") from None


@click.command()
@click.option("--host", default=EVERY_ADDRESS, show_default=True, help="The address to listen at.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    metavar="N",
    help="0 takes any free one.",
)
@click.option(
    "--memory",
    "--memory-limit",
    "limit",
    metavar="SIZE",
    callback=_size,
    help="The most to lend, such as 8GB. Whatever is free unless given.",
)
@click.option("--name", default="", help="What others call this computer.")
@click.option("--threads", type=click.IntRange(1, MAX_THREADS), metavar="N", help="For llama.cpp.")
@json_option
def share(
    host: str, port: int, limit: int | None, name: str, threads: int | None, as_json: bool
) -> None:
    """Lend this computer to those that pair with it, until Ctrl-C."""

    def report(text: str) -> None:
        with contextlib.suppress(OSError):  # nobody reads any more, which is no reason to fail
            tell(f"{time.strftime('%H:%M:%S')} {text}")

    def show_new_code() -> None:
        code = worker.new_code().text
        if as_json:
            print_json(
                {"code": code, "name": worker.name, "port": worker.port, "valid_s": codes.LIFE_S}
            )
        else:
            write(f"{code}\n")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sharing = Sharing(host, port, limit, name, threads)
    with contextlib.closing(WorkerServer(sharing, report)) as worker:
        show_new_code()
        tell(f"Sharing {worker.name} on port {worker.port}. On the other computer, paste this code")
        tell("into Homespun's Computers page, or run `homespun peers add CODE`.")
        tell(f"{wording.CODE_LIFE} {wording.TRUST}")
        tell("Enter makes another code. Ctrl-C stops.")
        with contextlib.suppress(OSError, ValueError):
            for _ in sys.stdin if sys.stdin and sys.stdin.isatty() else ():
                show_new_code()
        while True:
            time.sleep(3600)


@click.group()
def peers() -> None:
    """Paired computers, which a model can be split with."""


@peers.command()
@click.argument("code", nargs=-1, required=True)
@click.option("--name", default="", help="What to call it. Its own name unless given.")
@json_option
def add(code: tuple[str, ...], name: str, as_json: bool) -> None:
    """Pair with the computer that shows CODE."""
    peer = pair(" ".join(code), name, CancelToken())
    if as_json:
        print_json(_as_json(survey([peer], "llama.cpp", CancelToken())[0]))
    else:
        write(f"Paired with {peer.name}.\n")
        tell(
            f"A model that does not fit here is now split with it. `--peer {peer.name}` always is."
        )


@peers.command("list")
@json_option
def list_peers(as_json: bool) -> None:
    """The computers that lend to this one, and how each is now."""
    known = PEERS.all()
    statuses = survey(known, "llama.cpp", CancelToken()) if known else []
    if as_json:
        print_json([_as_json(each) for each in statuses])
    elif not statuses:
        tell("None yet. Run `homespun share` on another computer, then `homespun peers add CODE`.")
    else:
        print_table([(s.peer.name, wording.state(s), wording.details(s)) for s in statuses])


def _as_json(status: PeerStatus) -> dict[str, object]:
    latency = status.latency_s
    return {
        "name": status.peer.name,
        "host": status.peer.hosts[0],
        "port": status.peer.port,
        "state": status.state,
        "problem": status.problem and str(status.problem),
        "free": status.free,
        "latency_ms": None if latency is None else round(1000 * latency, 2),
        "devices": msgspec.to_builtins(status.devices),
    }


@peers.command()
@click.argument("name")
@json_option
def remove(name: str, as_json: bool) -> None:
    """Stop using a computer."""
    name = PEERS.remove(name).name
    _report(f"Removed {name}.", {"name": name}, as_json)


@peers.command("borrowers")
@json_option
def list_coordinators(as_json: bool) -> None:
    """The computers that may use this one while it is shared."""
    if as_json:
        print_json([{"name": c.name, "fingerprint": c.fingerprint} for c in COORDINATORS.all()])
    else:
        print_table([(each.name, each.fingerprint[:16]) for each in COORDINATORS.all()])


@peers.command()
@click.argument("name")
@json_option
def revoke(name: str, as_json: bool) -> None:
    """Shut a borrower out, even in the middle of a reply."""
    name = COORDINATORS.remove(name).name
    _report(f"Revoked {name}.", {"name": name}, as_json)


@peers.command()
@json_option
def clear_cache(as_json: bool) -> None:
    """Delete the weights that borrowers have sent."""
    freed = weights.clear()
    _report(f"Freed {size_text(freed)}.", {"freed": freed}, as_json)


def _report(text: str, values: object, as_json: bool) -> None:
    if as_json:
        print_json(values)
    else:
        write(f"{text}\n")
