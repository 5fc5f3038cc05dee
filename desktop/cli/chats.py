"""`homespun chats`."""

import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import click

from backends.common.units import timestamp
from backends.protocol.cancel import CancelToken
from backends.protocol.messages import AttachmentPart
from desktop.cli import safekeeping
from desktop.cli.home import do_chores, open_chats
from desktop.cli.options import json_option
from desktop.cli.output import Reporter, print_json, print_result, print_table, tell, write
from desktop.models.model import title_of
from desktop.store import search
from desktop.store.records import Chat, WholeChat


def _described(chat: Chat) -> dict[str, object]:
    return {
        "id": chat.id,
        "title": chat.title,
        "created_at": timestamp(chat.created_at),
        "updated_at": timestamp(chat.updated_at),
        "pinned": chat.pinned,
        "folder": chat.folder,
        "project": chat.folder,
        "model": chat.model,
    }


@click.group(commands=safekeeping.COMMANDS)
def chats() -> None:
    """Find, organise, export, back up and lock saved chats. CHAT is an id or a title."""


@chats.command("list")
@click.option("--bin", "binned", is_flag=True, help="List the deleted chats instead.")
@json_option
def list_chats(binned: bool, as_json: bool) -> None:
    """List saved chats, the most recent first."""
    with open_chats() as saved:
        found = saved.binned() if binned else saved.recent()
    if as_json:
        print_json(list(map(_described, found)))
    elif found:
        rows = [
            (
                chat.id,
                f"{datetime.fromtimestamp(chat.updated_at):%Y-%m-%d %H:%M}",
                title_of(chat.model) if chat.model else "-",
                f"{chat.folder}/" * bool(chat.folder) + chat.title + " (pinned)" * chat.pinned,
            )
            for chat in found
        ]
        print_table([("ID", "UPDATED", "MODEL", "TITLE"), *rows])
    else:
        start = "No chats yet. Start one in the window, or with `homespun run MODEL --chat TITLE`."
        tell("The bin is empty." if binned else start)


@chats.command("search")
@click.argument("text")
@json_option
def search_chats(text: str, as_json: bool) -> None:
    """Find chats by their words, whatever the case or accents."""
    with open_chats() as saved:
        found = search.search(saved, text)
    if as_json:
        print_json(
            [_described(f.chat) | {"message_id": f.message_id, "snippet": f.snippet} for f in found]
        )
    elif found:
        write(
            "".join(
                f"{f.chat.id}  {f.chat.title}\n" + f"    {f.snippet}\n" * bool(f.snippet)
                for f in found
            )
        )
    else:
        tell("No chat mentions that.")


@chats.command()
@click.argument("chat", required=False)
@click.option("--format", "form", type=click.Choice(["md", "json", "html", "pdf"]))
@click.option("--all", "everything", is_flag=True, help="Every chat, as one JSON array.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def export(chat: str | None, form: str | None, everything: bool, as_json: bool) -> None:
    """Write a chat to standard output. The default format is Markdown."""
    from desktop.chat.transfer.exporter import Exporter
    from desktop.documents.wording import missing

    if everything == (chat is not None) or (everything and form not in (None, "json")):
        raise click.UsageError("Name one CHAT, or use --all, which writes JSON.")
    with open_chats() as saved:
        exporter = Exporter(saved)
        if chat is None:
            for piece in exporter.everything():
                write(piece)
        elif form == "pdf" and not as_json:
            sys.stdout.buffer.write(exporter.written(saved.require(chat), _as_pdf))
        else:
            write(exporter.text(saved.require(chat), "json" if as_json else form or "md"))
    if exporter.missing:
        tell(missing(exporter.missing))
    for message_id in exporter.damaged:
        tell(f"Message {message_id} is damaged. What is left of it is exported.")


def _as_pdf(whole: WholeChat, missing: Sequence[AttachmentPart]) -> bytes:
    if sys.stdout.isatty():
        raise click.UsageError("A PDF cannot go to a terminal. Add `> chat.pdf`.")
    from desktop.ui.history import pdf

    _application = pdf.ensure_fonts()
    return pdf.as_pdf(whole, missing)


@chats.command("import")
@click.argument("path", type=click.Path(path_type=Path))
@json_option
def import_path(path: Path, as_json: bool) -> None:
    """Add chats from Homespun, ChatGPT's or Claude's export, or LM Studio's or Jan's folder."""
    from desktop.chat.transfer.importer import import_chats

    with open_chats() as saved, Reporter() as reporter:
        report = import_chats(saved, path, reporter, CancelToken())
        do_chores(saved)
    for problem in report.problems:
        tell(problem)
    print_result(vars(report), str(report), as_json)


@chats.command()
@click.argument("chat")
@click.option("--title", help="Rename it.")
@click.option("--pin/--unpin", default=None, help="Keep it at the top of the list, or not.")
@click.option(
    "--project", "--folder", "folder", metavar="NAME", help="Move it to this project. '' is none."
)
@json_option
def edit(chat: str, title: str | None, pin: bool | None, folder: str | None, as_json: bool) -> None:
    """Rename, pin or move a chat."""
    if title is not None and not title.strip():
        raise click.UsageError("--title cannot be empty.")
    with open_chats() as saved:
        chat_id = saved.require(chat).id
        if title:
            saved.rename(chat_id, title.strip())
        if pin is not None:
            saved.pin(chat_id, pin)
        if folder is not None:
            saved.move(chat_id, folder)
        edited = saved.require(chat_id)
    print_result(_described(edited), f"Saved “{edited.title}”.", as_json)


@chats.command()
@click.argument("chat")
@json_option
def rm(chat: str, as_json: bool) -> None:
    """Move a chat to the bin."""
    with open_chats() as saved:
        saved.delete((found := saved.require(chat)).id)
    print_result(
        _described(found),
        f"“{found.title}” is in the bin. `homespun chats undelete {found.id}` undoes it.",
        as_json,
    )


@chats.command()
@click.argument("chat")
@json_option
def undelete(chat: str, as_json: bool) -> None:
    """Take a chat out of the bin."""
    with open_chats() as saved:
        saved.restore((found := saved.require(chat, binned=True)).id)
    print_result(_described(found), f"Restored “{found.title}”.", as_json)
