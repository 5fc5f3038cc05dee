"""`homespun docs`: documents without a chat."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Priority
from desktop.app import App
from desktop.chat.side_writer import SideWriter
from desktop.cli.attaching import attach, suggest_search_models
from desktop.cli.home import open_app
from desktop.cli.inputs import read_piped
from desktop.cli.options import json_option
from desktop.cli.output import Reporter, print_json, tell, write
from desktop.common.text_input import well_formed
from desktop.documents import wording
from desktop.documents.library import MOST_PASSAGES
from desktop.documents.search.follow_ups import alone
from desktop.documents.search.searcher import Found
from desktop.inference.chat_runner import ChatRunner
from desktop.models.model import ModelChoice
from desktop.models.resolve import resolve

_MOST_WANTED = 1000


@click.group()
def docs() -> None:
    """Work with documents outside a chat."""


@docs.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.argument("question", required=False)
@click.option(
    "--top",
    type=click.IntRange(1, _MOST_WANTED),
    default=MOST_PASSAGES,
    metavar="N",
    help=f"How many passages. {MOST_PASSAGES} by default, as in a chat.",
)
@click.option("--encoding", default="", help="Of a text file, if the guess is wrong.")
@click.option("--model", help="The chat model, to expand questions with as a chat does.")
@json_option
def search(
    path: Path, question: str | None, top: int, encoding: str, model: str | None, as_json: bool
) -> None:
    """Search a file or a folder as a chat would. With no QUESTION, each line of input is one."""
    questions = _piped_or_typed() if question is None else iter([question])
    with open_app() as app, contextlib.ExitStack() as held:
        documents, cancel = app.temporary_documents(), CancelToken()
        part = attach(documents, path, encoding)
        with Reporter() as reporter:
            if not (files := documents.files([part], reporter, cancel)):
                raise HomespunError("input", f"{part.name} has no text.", "Search another file.")
            guess = held.enter_context(_writer(app, model, reporter)).guess if model else None
            searching = documents.searcher.begin(files, reporter, cancel, True, guess)
        suggest_search_models(app.registry)
        for each in questions:
            # A blank line has its own empty result, so that the lines still match.
            found = searching.find(alone(each), top) if each.strip() else Found([], False, False)
            reporter.clear()
            _print(each, found, as_json, with_question=question is None)


@contextlib.contextmanager
def _writer(app: App, name: str, reporter: Reporter) -> Iterator[SideWriter]:
    cancel = CancelToken()
    model = resolve(ModelChoice(name), app.registry, reporter, cancel)
    own = app.registry.settings_for(model.name)
    with app.pool.acquire(ChatRunner, model, own.load, Priority.WINDOW, reporter, cancel) as runner:
        yield SideWriter(runner, own.template, cancel)


def _piped_or_typed() -> Iterator[str]:
    if sys.stdin is None or not sys.stdin.isatty():
        if not (text := read_piped(keeps_lines=True)).strip():
            raise click.UsageError(
                "There is nothing to look for. Give a QUESTION, or pipe some in."
            )
        return iter(text.removesuffix("\n").split("\n"))

    def typed() -> Iterator[str]:
        tell("Type a question on each line. Ctrl-D leaves.")
        yield from (well_formed(line.rstrip("\n")) for line in sys.stdin)

    return typed()


def _print(question: str, found: Found, as_json: bool, with_question: bool) -> None:
    if as_json:
        how = {"by_meaning": found.by_meaning, "reranked": found.is_reranked}
        print_json({"question": question, "passages": found.passages, **how})
        return
    if with_question:
        write(f"# {question}\n\n")
    for number, passage in enumerate(found.passages, 1):
        under = f" ({passage.heading})" * bool(passage.heading)
        write(f"{number}. {wording.source_line(passage)}{under}\n{passage.text}\n\n")
