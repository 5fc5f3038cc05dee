"""Finding passages in a real manual: how often, how quickly, and at ten times the size."""

import contextlib
import re
import statistics
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import psutil

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event
from backends.protocol.requests import Priority
from benchmarks.common import empty_home, prepared
from bootstrap import assets
from desktop.cli.home import open_app
from desktop.documents import retrieval
from desktop.documents.library import Documents
from desktop.inference.embedder import Embedder
from desktop.store.attachments import File
from desktop.store.blobs import Blobs
from desktop.store.passages import PassageIndex

TOP = 5
_NEVER = CancelToken()


def _quiet(_: Event) -> None:
    pass


def questions(name: str) -> list[list[str]]:
    lines = (Path(__file__).parent / "questions" / f"{name}.tsv").read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


def is_right(file: str, text: str, pages: str, pattern: str) -> bool:
    return Path(file).stem in pages.split("|") and bool(re.search(pattern, " ".join(text.split())))


def _accuracy(scope: retrieval.Scope, embedder: Embedder, which: str) -> None:
    asked = questions(which)
    for name, meaning in (("keyword only", None), ("fused", embedder)):
        passages = pages_hit = 0
        for question, pages, pattern in asked:
            found = scope.search(question, TOP, meaning, _NEVER)
            passages += any(is_right(each.file, each.text, pages, pattern) for each in found)
            pages_hit += any(is_right(each.file, each.text, pages, "") for each in found)
        print(
            f"{which}, {name}: the right passage in the top {TOP} for {passages} of {len(asked)} "
            f"({passages / len(asked):.0%}), and the right page for {pages_hit}."
        )


def _copies(documents: Documents, files: tuple[File, ...], times: int, embedder: Embedder) -> None:
    """The manual under several names. Its vectors are random, which a search takes as long over."""
    copies = [File(f"{n}/{f.name}", f.sections, f.characters) for n in range(times) for f in files]
    me, peak = psutil.Process(), 0

    def note_memory(_: Event) -> None:
        nonlocal peak
        peak = max(peak, me.memory_info().rss)

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(PassageIndex(Path(folder))) as index,
    ):
        began = time.perf_counter()
        scope = retrieval.Scope(copies, Blobs(documents.blobs.root), index, note_memory, _NEVER)
        seconds, count = time.perf_counter() - began, sum(scope.counts.values())
        noise = np.random.default_rng(0).standard_normal((retrieval.PER_RUN, 384), np.float32) / 20
        for file, total in scope.counts.items():
            for first in range(0, total, retrieval.PER_RUN):
                rows = noise[: total - first]
                packed = retrieval.packed(rows.tobytes(), len(rows))
                index.add_vectors(retrieval.key_of(embedder.model), file, first, len(rows), packed)
        waits = []
        for question, *_ in questions("tuning"):
            began = time.perf_counter()
            assert scope.still_covers(list(copies))  # as the app asks before each question
            scope.search(question, TOP, embedder, _NEVER)
            waits.append(1000 * (time.perf_counter() - began))
            peak = max(peak, me.memory_info().rss)
    print(
        f"{count:,} passages: indexed by keyword in {seconds:.1f} s; a fused query takes "
        f"{statistics.median(waits):.0f} ms, at most {max(waits):.0f}; memory {peak / 1e6:.0f} MB."
    )


@click.command()
@click.argument("manual", type=click.Path(exists=True, path_type=Path))
@click.option("--embedder", "name", default=f"{assets.EMBEDDER}:F16", help="A model's path.")
@click.option("--sizes/--no-sizes", default=True)
def main(manual: Path, name: str, sizes: bool) -> None:
    """MANUAL is the html folder of Debian's postgresql-doc-15. Its vectors are kept."""
    model, home = prepared(name), assets.ASSETS / "benchmarks"
    with (
        open_app() as app,
        contextlib.closing(
            Documents(app.registry, app.pool, Blobs(home / "attachments"))
        ) as documents,
    ):
        embedder = Embedder(app.pool, model, Priority.WINDOW)
        began = time.perf_counter()
        part = documents.attach(manual, _quiet, _NEVER)
        scope = documents.scope([part], _quiet, _NEVER)
        files, read = documents.blobs.contents(part).files, time.perf_counter()
        print(
            f"{len(files):,} files, {sum(scope.counts.values()):,} passages: {read - began:.1f} s."
        )
        if count := scope.unembedded(model):
            scope.embed(embedder, _quiet, _NEVER)
            print(f"Embedded {count / (time.perf_counter() - read):.1f} passages a second.")
        for which in ("tuning", "held-out"):
            _accuracy(scope, embedder, which)
        for times in (1, 4, 10) if sizes else ():
            _copies(documents, files, times, embedder)


if __name__ == "__main__":
    with empty_home():
        main()
