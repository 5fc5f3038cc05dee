"""The command group."""

import importlib
from collections.abc import Sequence
from typing import Any

import click

from backends.protocol.failure import Cancelled
from desktop import __version__
from desktop.common.text_input import well_formed

# Each command's module and function. Only the one that is used is imported.
_COMMANDS = {
    "window": "window.window",
    "run": "run.run",
    "serve": "serve.serve",
    "connect": "connect.connect",
    "share": "computers.share",
    "peers": "computers.peers",
    "recommend": "discover.recommend",
    "search": "discover.search_hub",
    "info": "discover.info",
    "pull": "models.pull",
    "downloads": "models.downloads",
    "models": "models.models",
    "add": "models.add",
    "rm": "models.rm",
    "settings": "configure.model_settings",
    "config": "configure.config",
    "login": "configure.sign_in",
    "chats": "chats.chats",
    "projects": "projects.projects",
    "docs": "docs.docs",
    "tools": "tools.tools",
    "transcribe": "transcribe.transcribe",
    "bench": "bench.bench",
    "doctor": "doctor.doctor",
    "updates": "doctor.updates",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(".")
        command: click.Command = getattr(importlib.import_module(f"desktop.cli.{module}"), name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Anything that is not a command is for the window, such as a file or `--model`."""
        first = args[0] if args else "--"
        for_window = first.startswith("-") or any(sign in first for sign in "./\\")
        if for_window and first not in ("-h", "--help", "--version"):
            args = ["window", *args]
        return super().parse_args(ctx, args)


_SETTINGS: dict[str, Any] = {
    "help_option_names": ["-h", "--help"],
    "token_normalize_func": lambda name: name.replace("_", "-"),
    "max_content_width": 100,
}


@click.group(cls=_Commands, context_settings=_SETTINGS)
@click.version_option(__version__, prog_name="homespun")
def homespun() -> None:
    """Chat with language models on your own computer.

    With no command, or with `--model MODEL` or FILE.gguf, this opens the window.

    MODEL is a .gguf file, a model folder, a name from `homespun models`, a catalogue name, or a
    Hugging Face repository (org/repo, org/repo:Q4_K_M or its link), fetched if it is absent.
    """


def run_command(arguments: Sequence[str]) -> int:
    try:
        status = homespun.main(
            [well_formed(argument) for argument in arguments],
            prog_name="homespun",
            standalone_mode=False,
            windows_expand_args=False,  # a prompt is not a file pattern
        )
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        raise Cancelled from None
    return status if isinstance(status, int) else 0
