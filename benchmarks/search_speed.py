"""What indexing and a query cost, at one, four and ten times the size of a set."""

import contextlib
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import psutil

from backends.protocol.events import Event
from backends.protocol.requests import Priority
from benchmarks.common import empty_home, prepared
from benchmarks.question_sets import QuestionSet, sets_in
from benchmarks.retrieval import KEPT, NEVER, strict
from bootstrap import assets
from desktop.cli.home import open_app
from desktop.documents.library import MOST_PASSAGES, Documents
from desktop.documents.search.follow_ups import alone
from desktop.documents.search.scope import PER_RUN, Scope, key_of, packed
from desktop.documents.search.searcher import Search
from desktop.inference.search_models import SearchModel
from desktop.store.attachments import File
from desktop.store.blobs import Blobs
from desktop.store.passages import PassageIndex

_QUESTIONS = 60
_WIDTH = 384


def _add_random_vectors(scope: Scope, embedder: SearchModel) -> None:
    """A search takes as long over these as over real ones."""
    random = np.random.default_rng(0)
    for file, total in scope.counts.items():
        for first in range(0, total, PER_RUN):
            rows = random.standard_normal((min(PER_RUN, total - first), _WIDTH), np.float32) / 20
            data = packed(rows.tobytes(), len(rows))
            scope.index.add_vectors(key_of(embedder.model), file, first, len(rows), data)


def _waits(search: Search, files: list[File], labelled: QuestionSet) -> str:
    search.find(alone("Are the models loaded?"), MOST_PASSAGES)
    waits = []
    for question in labelled.questions[:_QUESTIONS]:
        began = time.perf_counter()
        assert search.scope.still_covers(list(files))  # as the app asks before each question
        search.find(alone(question.text), MOST_PASSAGES)
        waits.append(1000 * (time.perf_counter() - began))
    return f"{statistics.median(waits):.0f} ms, at most {max(waits):.0f}"


def _measure(
    files: list[File], blobs: Blobs, labelled: QuestionSet, models: list[SearchModel]
) -> None:
    me, peak = psutil.Process(), 0

    def note_memory(_: Event | None) -> None:
        nonlocal peak
        peak = max(peak, me.memory_info().rss)

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(PassageIndex(Path(folder))) as index,
    ):
        began = time.perf_counter()
        scope = Scope(files, blobs, index, note_memory, NEVER)
        print(f"{len(scope):,} passages: indexed in {time.perf_counter() - began:.1f} s")
        embedder, *rerankers = models
        _add_random_vectors(scope, embedder)
        search = Search(scope, embedder, None, strict, NEVER)
        print(f"  a fused query: {_waits(search, files, labelled)}")
        for each in rerankers:
            waits = _waits(replace(search, reranker=each), files, labelled)
            print(f"  reranked by {each.model.title}: {waits}")
        note_memory(None)
        print(f"  memory: {peak / 1e6:.0f} MB", flush=True)


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--reranker", "reranking", multiple=True, help="A model's path. Repeatable.")
@click.option("--times", multiple=True, default=(1, 4, 10), help="How many copies. Repeatable.")
def main(path: Path, reranking: list[str], times: list[int]) -> None:
    """PATH is as for `benchmarks.retrieval`. Its files are repeated under other names."""
    blobs = Blobs(KEPT / "attachments")
    labelled = next(sets_in(path, KEPT / "question-sets", tuning=path.is_dir()))
    with (
        open_app() as app,
        contextlib.closing(Documents(app.registry, app.pool, blobs)) as documents,
    ):
        names = (str(assets.EMBEDDER), *reranking)
        models = [SearchModel(app.pool, prepared(name), Priority.WINDOW) for name in names]
        files = documents.files([documents.attach(labelled.folder, strict, NEVER)], strict, NEVER)
        for count in times:
            copies = [
                File(f"{n}/{file.name}", file.sections, file.characters)
                for n in range(count)
                for file in files
            ]
            _measure(copies, blobs, labelled, models)


if __name__ == "__main__":
    with empty_home():
        main()
