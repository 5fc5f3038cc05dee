"""`homespun serve`: the HTTP API, with no window."""

import contextlib
import signal
import sys
import time
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from backends.common.addresses import LOOPBACK
from backends.formats.metadata import kind_of
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from desktop.api.access import DEFAULT_PORT, OLLAMA_PORT, Access, tidied_origins
from desktop.api.access_log import AccessLogEntry
from desktop.cli.home import open_app
from desktop.cli.options import engine_option, json_option, load_options, load_options_in
from desktop.cli.output import Reporter, print_json, tell
from desktop.inference.slot import Restart
from desktop.models.model import Model, ModelChoice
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
    help="Requests must carry this. HOMESPUN_API_KEY keeps it out of the process list.",
)
@click.option("--allow-origin", multiple=True, metavar="URL", help="Let a web page in. Repeatable.")
@click.option("--as-ollama", is_flag=True, help=f"Listen on Ollama's port, {OLLAMA_PORT}, too.")
@click.option(
    "--fallback-model",
    metavar="MODEL",
    help="This answers to names that no model has. `default` is --model.",
)
@engine_option
@load_options
@json_option
def serve(model: str | None, host: str, port: int, key: str | None, **flags: Any) -> None:
    """Serve the OpenAI, Anthropic and Ollama APIs, until Ctrl-C."""
    from desktop.api.server import ApiServer

    if key is not None and not key.strip():  # as from a shell variable that was never set
        raise HomespunError("usage", "The key is empty.", "Give one, or leave `--key` out.")
    origins = tidied_origins(flags["allow_origin"])
    access = Access(host, port, (key or "").strip(), origins, as_ollama=flags["as_ollama"])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    overrides, usual = load_options_in(flags), dict[str, Model]()
    with open_app() as app:

        def options_for(model: Model) -> LoadOptions:
            return overrides.over(app.registry.settings_for(model.name).load)

        served = app.served_models(lambda: usual, options_for)
        served.fallback = flags["fallback_model"]
        app.pool.restarted.connect(_report_restart)
        with contextlib.closing(ApiServer(access, served, _report)) as server:
            if server.ollama_failure:
                raise HomespunError.of(server.ollama_failure)
            if model:
                with Reporter() as reporter:
                    choice, cancel = ModelChoice(model, flags["engine"]), CancelToken()
                    found = resolve(choice, app.registry, reporter, cancel)
                    kind = kind_of(Path(found.path)) if found.engine == "llama.cpp" else None
                    if kind and kind != "chat":
                        served.given_auxiliary = replace(found, kind=kind)
                    else:
                        with served.acquire(found, cancel, reporter):
                            usual |= {found.name: found, model: found}
            if served.fallback:
                served.listed(served.fallback)  # a slip is found now, and not by a client
            server.start()
            if flags["as_json"]:
                print_json({"address": server.address, "port": server.port})
            also = f", and as Ollama at {server.ollama_address}" * access.as_ollama
            tell(f"Serving at {server.address}/v1{also}. Ctrl-C stops.")
            while True:
                time.sleep(3600)


def _report(entry: AccessLogEntry) -> None:
    _log(entry.at, f"{entry.status} {entry.route} {entry.summary}")


def _report_restart(restart: Restart) -> None:
    _log(restart.at, f"{restart.model.name}: {restart.failure.message}")


def _log(at: float, text: str) -> None:
    with contextlib.suppress(OSError):  # nobody reads any more, which is no reason to fail
        tell(f"{time.strftime('%H:%M:%S', time.localtime(at))} {text}")
