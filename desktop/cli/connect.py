"""`homespun connect`: the settings that point another app at the API, or the agent started so."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click

from backends.common.addresses import LOOPBACK
from backends.common.units import tokens_text
from backends.formats.metadata import read_config
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions
from desktop.api.access import DEFAULT_PORT, Access, key_of, new_key, stored_access
from desktop.api.connect import shells
from desktop.api.connect.apps import APPS, KEY_VARIABLE
from desktop.api.connect.context import obstacle
from desktop.api.connect.discovery import RunningServer, find_server
from desktop.api.connect.launch import find_program, run_agent
from desktop.api.connect.recipe import ClientApp, Endpoint, Format
from desktop.api.settings import offer_fallback
from desktop.app import App
from desktop.chat.settings import MODEL
from desktop.cli.home import open_app
from desktop.cli.options import engine_option, json_option, load_options, load_options_in
from desktop.cli.output import Reporter, print_json, print_table, tell, write
from desktop.models.model import EngineChoice, Model, ModelChoice
from desktop.models.repository import NotHere
from desktop.models.resolve import find_installed, resolve


@click.command()
@click.argument("name", metavar="[APP]", required=False, type=click.Choice([*APPS], False))
@click.argument("arguments", metavar="[-- ARGUMENTS]", nargs=-1, type=click.UNPROCESSED)
@click.option("--model", metavar="MODEL", help="The server's own, or the window's, unless given.")
@click.option("--launch", is_flag=True, help="Start the agent here, with ARGUMENTS.")
@click.option(
    "--format",
    "form",
    type=click.Choice(get_args(Format), case_sensitive=False),
    help="Lines for a shell, or the app's own settings.",
)
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="That of `serve`.")
@click.option(
    "--key", "--api-key", envvar=KEY_VARIABLE, help=f"That of `serve`; or {KEY_VARIABLE}."
)
@engine_option
@load_options
@json_option
def connect(name: str | None, arguments: tuple[str, ...], launch: bool, **flags: Any) -> int:
    """Set up claude, codex, opencode, continue or open-webui to use your models.

    With --launch and no server running, it serves for as long as the agent runs.
    """
    if launch and not (name and APPS[name].package):
        agents = ", ".join(each.name for each in APPS.values() if each.package)
        raise click.UsageError(f"--launch starts an agent. Name one of {agents}.")
    if launch and (flags["as_json"] or flags["form"]):
        raise click.UsageError("--launch prints no settings. Leave out --json and --format.")
    if arguments and not launch:
        raise click.UsageError("Arguments after APP are for the agent. Add --launch.")
    if name is None:
        _list_apps(flags["as_json"])
        return 0
    client = APPS[name]
    if (form := flags["form"] or client.formats[0]) not in client.formats:
        raise click.UsageError(f"For {client.title}, --format is {' or '.join(client.formats)}.")
    if launch:
        find_program(client)  # before a model is loaded in vain
    with open_app() as app, _endpoint(app, client, launch, flags) as (endpoint, model):
        if warning := _warning(app, client, endpoint, model, load_options_in(flags)):
            tell(warning)
        is_listed = find_installed(endpoint.model, app.registry)
        if client.names_own_models and is_listed and offer_fallback(app.settings, endpoint.model):
            tell(
                f"{endpoint.model} now answers to names that no model has, such as Claude's own. "
                "`homespun config --fallback-model ''` turns that off."
            )
        if launch:
            if (
                warning and sys.stdin.isatty() and sys.stderr.isatty()
            ):  # the agent clears the screen
                click.confirm(f"Start {client.title} anyway?", True, abort=True, err=True)
            return run_agent(client, endpoint, arguments)
    _show(client, endpoint, form, warning, flags["as_json"])
    return 0


def _list_apps(as_json: bool) -> None:
    if as_json:
        print_json([*map(_facts, APPS.values())])
        return

    def need(size: int) -> str:
        return f"needs a context of {tokens_text(size)}" if size else ""

    print_table([(each.name, each.title, need(each.least_context)) for each in APPS.values()])
    tell("`homespun connect APP` shows its settings, and --launch starts an agent with them.")


def _facts(client: ClientApp) -> dict[str, object]:
    return {
        "name": client.name,
        "title": client.title,
        "can_launch": bool(client.package),
        "least_context": client.least_context,
    }


def _show(client: ClientApp, to: Endpoint, form: Format, warning: str, as_json: bool) -> None:
    recipe = client.recipe(to)
    if not as_json:
        tell(client.note(form))
        write(recipe.text(form) + "\n")
        return
    print_json(
        _facts(client)
        | {"address": to.address, "model": to.model, "context": to.context, "key": to.key or None}
        | {"command": recipe.command, "environment": recipe.environment}
        | {"settings": recipe.settings, "text": recipe.text(form), "warning": warning or None}
    )


@contextlib.contextmanager
def _endpoint(
    app: App, client: ClientApp, launch: bool, flags: dict[str, Any]
) -> Iterator[tuple[Endpoint, Model | None]]:
    access, port, key = stored_access(app.settings), flags["port"], (flags["key"] or "").strip()
    overrides = load_options_in(flags)

    def keys(at: int) -> Iterator[str]:
        if key or at != access.port:
            yield key
        if at == access.port:
            try:
                yield key_of(app.settings, access)
            except HomespunError:
                yield ""  # it may be `serve`, which has no need of the keychain
                raise

    for each in [port] if port else dict.fromkeys([access.port, DEFAULT_PORT]):
        if server := find_server(each, keys(each)):
            if overrides != LoadOptions():
                tell(f"The server on port {each} loads its own models, so load flags do nothing.")
            found = _ask(server, app, flags["model"], flags["engine"])
            yield found, find_installed(found.model, app.registry)
            return
    model = _local_model(app, flags["model"], flags["engine"], may_fetch=launch)
    options = overrides.over(app.registry.settings_for(model.name).load)
    if launch:
        with _serving(app, client, model, options, Access(port=port or 0, key=key)) as found:
            yield found, model
        return
    is_the_windows = port in (None, access.port)
    port, key = port or access.port, key or (key_of(app.settings, access) if is_the_windows else "")
    read_config(Path(model.path))  # which says what is wrong, unless it is a sound chat model
    if not (context := app.served_models(dict, lambda _: options).context_length(model)):
        raise HomespunError("bad_model", f"{model.name} cannot be read.", "Choose another model.")
    tell(f"Nothing serves port {port} yet. Turn on the window's Local API, or `homespun serve`.")
    yield Endpoint(f"http://{LOOPBACK}:{port}", key, model.name, context), model


def _ask(server: RunningServer, app: App, name: str | None, engine: EngineChoice) -> Endpoint:
    """The server knows a model only by its name, and not by a path or a catalogue's name."""
    if found := server.endpoint(name or "default"):
        return found
    model = _local_model(app, name, engine, may_fetch=False)
    if found := server.endpoint(model.name):
        return found
    message = f"The server on port {server.port} does not list {model.name}."
    raise HomespunError("not_found", message, "`homespun add` lists a model's file.")


def _local_model(app: App, name: str | None, engine: EngineChoice, may_fetch: bool) -> Model:
    choice = ModelChoice(name, engine) if name else app.settings.get(MODEL)
    if choice is None:
        if len(usable := [each for each in app.registry.models() if not each.problem]) != 1:
            remedy = "Give one with `--model`. `homespun models` lists those that are here."
            raise HomespunError("usage", "No model is chosen.", remedy)
        choice = usable[0].choice
    try:
        with Reporter() as reporter:
            offline = not (may_fetch and name)
            return resolve(choice, app.registry, reporter, CancelToken(), offline=offline)
    except NotHere:
        message = f"{choice.text} is not on this computer."
        raise HomespunError("not_found", message, "`homespun pull` fetches it.") from None


@contextlib.contextmanager
def _serving(
    app: App, client: ClientApp, model: Model, options: LoadOptions, access: Access
) -> Iterator[Endpoint]:
    """On a port and with a key of its own, so that no other program comes to depend on it."""
    from desktop.api.server import ApiServer

    def options_for(each: Model) -> LoadOptions:
        return options if each == model else app.registry.settings_for(each.name).load

    served, cancel = app.served_models(lambda: {model.name: model}, options_for), CancelToken()
    served.fallback = model.name
    wanted, key = client.least_context, access.key or new_key()
    is_short = not options.context and (served.context_length(model) or 0) < wanted
    if is_short and not obstacle(model, options, wanted, app.pool.account, cancel):
        options = LoadOptions(context=wanted).over(options)
    server = ApiServer(Access(port=access.port, key=key), served, lambda _: None)
    with contextlib.closing(server):
        with Reporter() as reporter, served.acquire(model, cancel, reporter) as runner:
            context = runner.info.context
        server.start()
        tell(f"Serving {model.name} with a context of {tokens_text(context)}, for {client.title}.")
        yield Endpoint(server.address, key, model.name, context)


def _warning(
    app: App, client: ClientApp, to: Endpoint, model: Model | None, overrides: LoadOptions
) -> str:
    if not (warning := client.warning(to.context)):
        return ""
    wanted = client.least_context
    if model:
        options = overrides.over(app.registry.settings_for(model.name).load)
        if reason := obstacle(model, options, wanted, app.pool.account, CancelToken()):
            return f"{warning} {reason}"
    if not model or overrides.context:
        return f"{warning} Serve it with `--context {wanted}`."
    words = ["homespun", "settings", model.name, f"--context={wanted}"]
    return f"{warning} This gives it that:\n{shells.command_line(shells.native(), words)}"
