"""`homespun chats`."""

from datetime import datetime

import click

from backends.units import timestamp
from desktop.cli.home import open_chats
from desktop.cli.options import json_option
from desktop.cli.output import print_json, print_table, tell, write


@click.group()
def chats() -> None:
    """List and export saved chats."""


@chats.command("list")
@json_option
def list_chats(as_json: bool) -> None:
    """List saved chats, the most recent first."""
    with open_chats() as saved:
        found = saved.recent()
    if as_json:
        print_json(
            [
                {
                    "id": chat.id,
                    "title": chat.title,
                    "created_at": timestamp(chat.created_at),
                    "updated_at": timestamp(chat.updated_at),
                }
                for chat in found
            ]
        )
    elif found:
        rows = [
            (chat.id, f"{datetime.fromtimestamp(chat.updated_at):%Y-%m-%d %H:%M}", chat.title)
            for chat in found
        ]
        print_table([("ID", "UPDATED", "TITLE"), *rows])
    else:
        tell("No chats yet. Start one in the window, or with `homespun run MODEL --chat TITLE`.")


@chats.command()
@click.argument("chat")
@click.option("--format", "form", type=click.Choice(["md", "json", "html"]), default="md")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def export(chat: str, form: str, as_json: bool) -> None:
    """Write a chat, named by its id or title, to standard output."""
    from desktop.export import FORMATS

    with open_chats() as saved:
        found = saved.require(chat)
        tree = saved.tree(found.id)
    for message in tree.messages.values():
        if message.damaged:
            tell(f"Message {message.id} is damaged. What is left of it is exported.")
    write(FORMATS["json" if as_json else form](found, tree))
