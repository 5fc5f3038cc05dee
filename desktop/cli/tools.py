"""`homespun tools`: the built-in tools and those of MCP servers, with no model."""

from pathlib import Path
from typing import Any

import click
import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import CallPart, Message
from desktop.cli.attaching import attach
from desktop.cli.ending import stopping_when_ended
from desktop.cli.home import open_app
from desktop.cli.options import json_option
from desktop.cli.output import Reporter, print_json, print_table, tell, write
from desktop.tools.provider import Attached, ToolContext

_LONGEST_DESCRIPTION = 70
_INTERNAL = ("type", "call_id")


@click.group()
def tools() -> None:
    """List and run the tools that a model may be offered."""


@tools.command("list")
@json_option
def list_tools(as_json: bool) -> None:
    """The built-in tools, and those of your MCP servers."""
    with open_app() as app:
        found = app.tools.by_name().values()
    if as_json:
        print_json(
            [
                {
                    "name": each.tool.name,
                    "server": each.group or None,
                    "description": each.tool.description,
                    "parameters": each.tool.parameters,
                }
                for each in found
            ]
        )
        return
    rows = [(e.tool.name, e.group or "built in", _short(e.tool.description)) for e in found]
    print_table([("NAME", "FROM", "DESCRIPTION"), *rows])


def _short(description: str) -> str:
    line = " ".join(description.split())
    return line if len(line) <= _LONGEST_DESCRIPTION else f"{line[: _LONGEST_DESCRIPTION - 1]}…"


def _as_object(_context: click.Context, _parameter: click.Parameter, text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        example = '{"code": "print(6 * 7)"}'
        raise click.BadParameter(f"{error}. Give a JSON object, such as {example}.") from None


@tools.command()
@click.argument("name")
@click.option("--arguments", default="{}", metavar="JSON", callback=_as_object, help="An object.")
@click.option(
    "--attach",
    "paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A file for `python`, or a table for `sql`. Repeatable.",
)
@click.option("--encoding", default="", help="Of attached text, if the guess is wrong.")
@json_option
def call(
    name: str, arguments: dict[str, Any], paths: tuple[Path, ...], encoding: str, as_json: bool
) -> None:
    """Run a tool, without asking. The exit status is 0 whenever the call was made."""
    with stopping_when_ended(), open_app() as app:
        tool, documents = app.tools.require(name), app.temporary_documents()
        if name == "sql":
            documents.tables.share_with_later_commands(app.chats.blobs)
        parts = tuple(attach(documents, path, encoding) for path in paths)
        # The person typed the arguments, so an address among them is theirs.
        asked = Message.of("user", " ".join(map(str, arguments.values())), after=parts)
        context = ToolContext(documents, [Attached(part, documents) for part in parts], [asked])
        with Reporter() as reporter:
            result = tool.run(CallPart("1", name, arguments), context, CancelToken(), reporter)
    if as_json:
        print_json({k: v for k, v in msgspec.to_builtins(result).items() if k not in _INTERNAL})
        return
    for request in result.sent:
        tell(f"Sent: {request}")
    if result.outcome == "failed":
        tell(f"{name}: Failed.")
    write(result.text.removesuffix("\n") + "\n")
