"""`homespun` with no command: opens the window, or says why it cannot."""

import gc
import os
import sys
from typing import Any

import click

from backends.failure import HomespunError
from desktop.cli.options import engine_option, load_options, load_options_in
from desktop.models.model import EngineChoice, ModelChoice
from desktop.models.reference import parse_local

USE_THE_TERMINAL = "Run it on a desktop, or chat in this terminal with `homespun run MODEL`."


@click.command()
@click.argument("file", required=False)
@click.option("--model", metavar="MODEL", help="The model to chat with.")
@engine_option
@load_options
def window(file: str | None, model: str | None, engine: EngineChoice, **flags: Any) -> int:
    """Open the window. This is what `homespun` does with no command."""
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform not in ("darwin", "win32") and not any(map(os.environ.get, displays)):
        raise HomespunError("unsupported", "There is no display for the window.", USE_THE_TERMINAL)
    gc.disable()  # start-up makes no garbage, and looking for it takes a tenth of the time
    try:
        from desktop.ui.application import open_window
        from desktop.ui.single_instance import Launch
    except ImportError as error:
        raise HomespunError(
            "unsupported",
            f"The window cannot open, because a system library is missing ({error}).",
            "`python3 launch.py` in Homespun's folder installs what it needs. On Debian and "
            "Ubuntu: `sudo apt-get install libegl1 libgl1 libxkbcommon-x11-0 libxcb-cursor0`. "
            "`homespun run MODEL` works without it.",
        ) from error

    model = model or file
    # A window that is already open has another working folder.
    if model and (local := parse_local(model)):
        model = ":".join(filter(None, [str(local.path), local.quantisation]))
    choice = ModelChoice(model, engine) if model else None
    return open_window(Launch(choice, load_options_in(flags)), USE_THE_TERMINAL)
