"""Settings from the terminal: `settings`, `config` and `login`."""

import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from backends.cancel import CancelToken
from backends.failure import HomespunError
from desktop.cli.home import open_shelf
from desktop.cli.options import json_option, load_options, load_options_in, template_option
from desktop.cli.output import Reporter, print_json, print_table, write
from desktop.models import login, settings
from desktop.models.model import ModelChoice
from desktop.models.obtain import obtain
from desktop.models.relocate import move_library
from desktop.models.repository import NotHere
from desktop.models.settings import LONGEST_IDLE_MINUTES, ModelSettings

_LONGEST_TOKEN = 4096


def _report(values: dict[str, object], unset: str, as_json: bool) -> None:
    if as_json:
        print_json(values)
    else:
        print_table([(key, unset if v is None else str(v)) for key, v in values.items()])


@click.command("settings")
@click.argument("model")
@load_options
@template_option
@click.option(
    "--reset", is_flag=True, help="Make everything automatic, apart from the flags given."
)
@json_option
def model_settings(model: str, reset: bool, as_json: bool, **flags: Any) -> None:
    """Show or change how a model is always loaded."""
    with open_shelf() as shelf, Reporter() as reporter:
        try:
            name = obtain(ModelChoice(model), shelf, reporter, CancelToken(), offline=True).name
        except NotHere:
            message = f"{model} is not on this computer."
            raise HomespunError("not_found", message, "`homespun pull` fetches it.") from None
        stored = shelf.settings_for(name)
        given = ModelSettings(load_options_in(flags), flags["template"])
        if (chosen := given if reset else given.over(stored)) != stored:
            shelf.save_settings(name, chosen)
    values = {"name": name, **msgspec.structs.asdict(chosen.load), "template": chosen.template}
    _report(values, "automatic", as_json)


@click.command()
@click.option(
    "--models-folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Move the downloaded models here.",
)
@click.option(
    "--unload-after",
    type=click.IntRange(0, LONGEST_IDLE_MINUTES),
    metavar="MINUTES",
    help="The window frees an idle model's memory after this long. 0 is never.",
)
@click.option("--mirror", metavar="URL", help="Use this in place of huggingface.co. '' is none.")
@json_option
def config(
    models_folder: Path | None, unload_after: int | None, mirror: str | None, as_json: bool
) -> None:
    """Show or change where models are kept and fetched from."""
    with open_shelf() as shelf:
        if mirror is not None:
            shelf.set_mirror(mirror)
        if unload_after is not None:
            shelf.settings.set(settings.UNLOAD_AFTER_MINUTES, unload_after)
        if models_folder:
            with Reporter() as reporter:
                move_library(shelf, models_folder, reporter, CancelToken())
        values: dict[str, object] = {
            "models_folder": str(shelf.library.root),
            "unload_after": shelf.settings.get(settings.UNLOAD_AFTER_MINUTES),
            "mirror": shelf.settings.get(settings.MIRROR) or None,
        }
    _report(values, "none", as_json)


@click.command("login")
@json_option
def sign_in(as_json: bool) -> None:
    """Save a Hugging Face token, typed or piped in, for gated models."""
    if sys.stdin.isatty():
        token = click.prompt("Hugging Face token", hide_input=True, err=True)
    else:
        token = sys.stdin.readline(_LONGEST_TOKEN)
    with open_shelf():  # for its mirror
        name = login.sign_in(token, CancelToken())
    if as_json:
        print_json({"name": name})
    else:
        write(f"Signed in as {name}. The token is in {login.token_file()}.\n")
