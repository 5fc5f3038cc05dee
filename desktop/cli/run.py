"""`homespun run`: one reply, or a chat in the terminal."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.options import MAX_CONTEXT
from backends.protocol.sampling_params import SAMPLING_PARAMS
from desktop.app import App
from desktop.cli import chat_model
from desktop.cli.ending import Ended, stopping_when_ended
from desktop.cli.home import do_chores, open_app
from desktop.cli.inputs import read_messages, read_piped, read_schema_file
from desktop.cli.options import (
    engine_option,
    json_option,
    load_options,
    load_options_in,
    sampling_options,
    template_option,
)
from desktop.cli.output import tell
from desktop.cli.terminal_chat import Display, TerminalChat
from desktop.common.text_input import well_formed
from desktop.models.model import ModelChoice
from desktop.models.settings import ModelSettings
from desktop.store.records import LongFiles, ReplyOptions


@click.command()
@click.argument("model", required=False)
@click.argument("prompt", required=False)
@sampling_options
@click.option("--temperature-last", is_flag=True, help="Filter first, then apply the temperature.")
@click.option("--seed", type=int, help="The same seed gives the same reply.")
@click.option(
    "--max-len",
    "--max-tokens",
    "max_tokens",
    type=click.IntRange(1, MAX_CONTEXT),
    metavar="N",
    help="The longest reply, in tokens.",
)
@click.option("--stop", multiple=True, help="End the answer at this text. Repeatable.")
@click.option("--think/--no-think", default=None, help="Whether the model reasons first.")
@click.option("--system", help="The system prompt.")
@click.option(
    "--messages",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Earlier messages: a JSON array of {role, content}.",
)
@click.option(
    "--schema",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A JSON Schema that the answer must fit.",
)
@click.option(
    "--attach",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A document, a picture or a folder, for the first message. Repeatable.",
)
@click.option("--encoding", default="", help="Of attached text, if the guess is wrong.")
@click.option(
    "--long-files",
    type=click.Choice(get_args(LongFiles)),
    help="Search files that do not fit, or read them all in parts. `auto` goes by the question.",
)
@click.option(
    "--tool",
    "tools",
    multiple=True,
    metavar="NAME",
    help="Offer a tool from `homespun tools list`, and allow it for this run. Repeatable.",
)
@click.option("--chat", metavar="TITLE", help="Continue or create this saved chat.")
@click.option("--project", metavar="NAME", help="Use its instructions, files and settings.")
@click.option("--regenerate", is_flag=True, help="Answer the chat's last message again.")
@click.option("--continue", "continues", is_flag=True, help="Go on with the chat's last reply.")
@template_option
@engine_option
@load_options
@click.option("--no-speculation", is_flag=True, help="Turn speculative decoding off.")
@click.option("--show-tokens", is_flag=True, help="List the tokens on standard error.")
@json_option
def run(model: str | None, prompt: str | None, **flags: Any) -> None:
    """Stream one reply. Reads piped input; with neither, chats in the terminal.

    With --chat or --project, leave MODEL out or give `-` to use the model that it has.
    """
    has_own = flags["chat"] is not None or flags["project"] is not None
    if model in (None, chat_model.OWN) and not has_own:
        raise click.UsageError("Missing argument 'MODEL'. `homespun models` lists them.")
    with stopping_when_ended(), open_app() as app:
        if has_own and model and prompt is None and chat_model.is_prompt(model, app.registry):
            model, prompt = None, model
        _run(app, None if model == chat_model.OWN else model, prompt, flags)


def _run(app: App, model: str | None, prompt: str | None, flags: dict[str, Any]) -> None:
    redoes = flags["regenerate"] + flags["continues"]
    has_input = prompt is not None or flags["messages"] or flags["attach"]
    if redoes > 1 or (redoes and (has_input or flags["chat"] is None)):
        raise click.UsageError("Give --regenerate or --continue with --chat, and with no message.")
    messages = read_messages(flags["messages"]) if flags["messages"] else []
    schema = read_schema_file(flags["schema"]) if flags["schema"] else None
    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    piped = "" if messages or redoes else read_piped()
    if (question := "\n\n".join(filter(None, [piped, prompt]))).strip():
        messages.append(Message.of("user", question))
    if (
        flags["attach"]
        and not (messages and messages[-1].role == "user")
        and (messages or not at_terminal)
    ):
        messages.append(Message.of("user", ""))
    if not (messages or redoes) and (prompt is not None or not at_terminal):
        problem = "There is nothing to answer. Give a PROMPT, or pipe some text in."
        if model and prompt is None and (flags["chat"] or flags["project"]):
            problem += f" If “{model}” is the prompt and not the MODEL, put `-` before it."
        raise click.UsageError(problem)

    chat = TerminalChat(
        app,
        ModelChoice(model or "", flags["engine"]),
        ModelSettings(load_options_in(flags), flags["template"]),
        ReplyOptions(
            sampling={name: flags[name] for name in SAMPLING_PARAMS if flags[name] is not None},
            temperature_last=flags["temperature_last"],
            seed=flags["seed"],
            max_tokens=flags["max_tokens"],
            stop=flags["stop"],
            think=flags["think"],
            schema=schema,
            long_files=flags["long_files"],
            tools=tuple(app.tools.require(name).key for name in flags["tools"]),
        ),
        flags["system"],
        flags["chat"],
        None if flags["project"] is None else app.chats.projects.require(flags["project"]),
        Display(flags["as_json"], flags["show_tokens"]),
        speculates=not flags["no_speculation"],
        has_attachments=bool(flags["attach"]),
    )
    chat.attach(flags["attach"], flags["encoding"])

    def chores() -> None:
        if flags["chat"] is not None:
            do_chores(app.chats)

    if flags["regenerate"]:
        chat.regenerate()
    elif flags["continues"]:
        chat.continue_()
    elif messages:
        chat.send(messages)
    else:
        _converse(chat, chores)
    chores()


def _converse(chat: TerminalChat, after_turn: Callable[[], None]) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` editing and history)

    runner, commands = chat.load(), {"/regenerate": chat.regenerate, "/continue": chat.continue_}
    tell(
        f"{runner.model.title} on {runner.info.engine}, {runner.info.device.upper()}. "
        "Ctrl-C stops a reply, /regenerate and /continue redo it, and /bye or Ctrl-D leaves."
    )
    while True:
        try:
            line = well_formed(input("\n>>> "))
        except EOFError:
            tell("")
            return
        if line.strip() in ("/bye", "/exit", "/quit"):
            return
        try:
            if command := commands.get(line.strip()):
                command()
            elif line.strip():
                chat.send([Message.of("user", line)])
                after_turn()  # a terminal may stay open for weeks, and then be closed
        except Ended:
            raise
        except KeyboardInterrupt:
            tell("Stopped.")
        except HomespunError as error:
            tell(f"Error: {error}")
