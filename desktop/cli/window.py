"""`homespun` with a file or flags, but no command."""

from typing import Any

import click

from desktop.cli.options import engine_option, load_options, load_options_in
from desktop.cli.start_window import start_window
from desktop.models.model import EngineChoice, ModelChoice
from desktop.models.reference import parse_local


@click.command()
@click.argument("file", required=False)
@click.option("--model", metavar="MODEL", help="The model to chat with.")
@engine_option
@load_options
def window(file: str | None, model: str | None, engine: EngineChoice, **flags: Any) -> int:
    """Open the window. This is what `homespun` does with no command."""
    model = model or file
    # A window that is already open has another working folder.
    if model and (local := parse_local(model)):
        model = ":".join(filter(None, [str(local.path), local.quantisation]))
    choice = ModelChoice(model, engine) if model else None
    return start_window(choice, load_options_in(flags))
