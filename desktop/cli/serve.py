"""`homespun serve`: the HTTP API, with no window."""

import contextlib
import signal
import sys
import time
from pathlib import Path
from typing import Any

import click

from backends.common.addresses import LOOPBACK
from backends.formats.metadata import kind_of
from backends.protocol.cancel import CancelToken
from desktop.api.access import DEFAULT_PORT, Access, tidied_origins
from desktop.api.access_log import AccessLogEntry
from desktop.cli.home import open_registry
from desktop.cli.options import engine_option, json_option, load_options, load_options_in
from desktop.cli.output import Reporter, print_json, tell
from desktop.inference.embedder import Embedder
from desktop.inference.runner import ModelRunner
from desktop.models.model import ModelChoice
from desktop.models.resolve import resolve


@click.command()
@click.option("--model", metavar="MODEL", help="Load this first. Requests that name none get it.")
@click.option("--host", default=LOOPBACK, show_default=True, help="Any other needs a key.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    metavar="N",
    help="0 takes any free one.",
)
@click.option(
    "--key",
    "--api-key",
    envvar="HOMESPUN_API_KEY",
    default="",
    help="Requests must carry this. HOMESPUN_API_KEY keeps it out of the process list.",
)
@click.option("--allow-origin", multiple=True, metavar="URL", help="Let a web page in. Repeatable.")
@engine_option
@load_options
@json_option
def serve(model: str | None, host: str, port: int, key: str, **flags: Any) -> None:
    """Serve the OpenAI and Anthropic APIs, until Ctrl-C."""
    from desktop.api.served_models import ServedModels, SoleOwner
    from desktop.api.server import ApiServer

    access = Access(host, port, key.strip(), tidied_origins(flags["allow_origin"]))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        open_registry() as registry,
        ModelRunner() as engine_host,
        contextlib.closing(Embedder()) as embedder,
    ):
        owner = SoleOwner(engine_host, registry, load_options_in(flags))
        lender = ServedModels(registry, owner, embedder)
        with contextlib.closing(ApiServer(access, lender, _report)) as server:
            if model:
                with Reporter() as reporter:
                    found = resolve(
                        ModelChoice(model, flags["engine"]), registry, reporter, CancelToken()
                    )
                    if found.engine == "llama.cpp" and kind_of(Path(found.path)) == "embedding":
                        lender.served_embedder = found
                    else:
                        owner.adopt(found, model, reporter)
            server.start()
            if flags["as_json"]:
                print_json({"address": server.address, "port": server.port})
            tell(f"Serving at {server.address}/v1. Ctrl-C stops.")
            while True:
                time.sleep(3600)


def _report(visit: AccessLogEntry) -> None:
    at = time.strftime("%H:%M:%S", time.localtime(visit.at))
    with contextlib.suppress(OSError):  # nobody reads any more, which is no reason to fail
        tell(f"{at} {visit.status} {visit.route} {visit.summary}")
