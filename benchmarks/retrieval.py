"""How often a search finds the right passage, by keyword, fused with meaning, and reranked."""

import contextlib
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Notice
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Priority
from benchmarks.common import empty_home, prepared, running
from benchmarks.question_sets import QuestionSet, sets_in
from bootstrap import assets
from desktop.chat.side_writer import SideWriter
from desktop.cli.home import open_app
from desktop.documents.library import Documents
from desktop.documents.search.follow_ups import alone
from desktop.documents.search.searcher import Search
from desktop.inference.search_models import SearchModel
from desktop.store.blobs import Blobs

KEPT = assets.ASSETS / "benchmarks"  # so that nothing is embedded twice
NEVER = CancelToken()


def strict(event: Event) -> None:
    """A search goes on without a model that fails, which would pass for a result."""
    if isinstance(event, Notice):
        raise SystemExit(event.text)


def _report(row: str, search: Search, labelled: QuestionSet, every: int) -> None:
    scores, waits = [], []
    for question in labelled.questions[::every]:
        began = time.perf_counter()
        found = search.find(alone(question.text), labelled.wanted)
        waits.append(1000 * (time.perf_counter() - began))
        scores.append(question.score(found.passages))
    mean, wait = statistics.mean(scores), statistics.median(waits)
    print(f"  {row}: {mean:.3f} {labelled.measure}, of {len(scores)}; {wait:.0f} ms", flush=True)


def _measure(
    documents: Documents,
    labelled: QuestionSet,
    embedders: list[SearchModel],
    rerankers: list[SearchModel],
    guess: Callable[[str], str] | None,
    every: int,
) -> None:
    files = documents.files([documents.attach(labelled.folder, strict, NEVER)], strict, NEVER)
    scope = documents.searcher.scope(files, strict, NEVER)
    print(f"{labelled.name}: {len(files):,} files, {len(scope):,} passages")
    search = Search(scope, None, None, strict, NEVER)
    _report("keywords", search, labelled, every)
    for embedder in embedders:
        began, count = time.perf_counter(), scope.unembedded(embedder.model)
        scope.embed(embedder, strict, NEVER)
        if count:
            print(f"  {count / (time.perf_counter() - began):.0f} passages embedded a second")
        search = replace(search, embedder=embedder)
        _report(f"fused with {embedder.model.title}", search, labelled, every)
    for reranker in rerankers:
        row = f"then reranked by {reranker.model.title}"
        search = replace(search, reranker=reranker)
        _report(row, search, labelled, every)
    if guess:
        _report("with the question expanded", replace(search, guess=guess), labelled, every)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--embedder", "embedding", multiple=True, help="A model's path. Repeatable.")
@click.option("--reranker", "reranking", multiple=True, help="It follows the last embedder.")
@click.option("--expander", help="A chat model's path. It follows the last reranker.")
@click.option("--tuning", is_flag=True, help="The questions to tune on, and not those held out.")
@click.option("--every", default=1, help="Only every Nth question.")
def main(
    paths: list[Path],
    embedding: list[str],
    reranking: list[str],
    expander: str | None,
    tuning: bool,
    every: int,
) -> None:
    """Each path is a public set, or the html folder of Debian's postgresql-doc-15."""
    blobs = Blobs(KEPT / "attachments")
    with (
        open_app() as app,
        contextlib.closing(Documents(app.registry, app.pool, blobs)) as documents,
        contextlib.ExitStack() as held,
    ):
        embedders, rerankers = (
            [SearchModel(app.pool, prepared(name), Priority.WINDOW) for name in names]
            for names in (embedding, reranking)
        )
        guess = None
        if expander:
            runner = held.enter_context(running(prepared(expander), LoadOptions(context=2048)))
            guess = SideWriter(runner, None, NEVER).guess
        for path in paths:
            for labelled in sets_in(path, KEPT / "question-sets", tuning):
                _measure(documents, labelled, embedders, rerankers, guess, every)


if __name__ == "__main__":
    with empty_home():
        main()
