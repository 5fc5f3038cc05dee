"""Finds the passages that answer a question: by its words, and by its meaning where that can be."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.requests import Embed
from desktop.documents import chunking
from desktop.inference.embedder import Embedder, prefixes_of
from desktop.models.model import Model
from desktop.store.attachments import File, Section
from desktop.store.blobs import Blobs
from desktop.store.passages import SHIFT, PassageIndex
from desktop.store.records import Passage
from desktop.store.words import UNSPACED, folded

_PER_WRITE = 2000  # passages
PER_RUN = 32  # passages in one request to the embedder, and in one row of vectors
_CANDIDATES = 100  # from each way of searching
_MEANINGS_SHARE = 0.8
_STANDS_OUT = 1.5  # times the next best match, as a part number or a rare name does
_SCRAP_LENGTH, _SCRAP_WORTH = 250, 0.6  # a scrap is near many questions, and answers few
_RESCORED = 4  # candidates for each passage that is wanted
_MOST_PHRASES = 32
_LONGEST_QUESTION = 2000
# They match most passages, which is slow, and say nothing.
_STOP_WORDS = frozenset(
    "a about after all also am an and any are as at be been being but by can could did do does "  # noqa: SIM905
    "for from get had has have how i if in into is it its just me my no not of on one or our out "
    "s should so some t than that the their them then there these they this to us was way we "
    "were what when where which while who why will with would you your".split()
)


class Scope:
    """The files that one search covers. Making it indexes those that are new."""

    def __init__(
        self,
        files: Sequence[File],
        blobs: Blobs,
        index: PassageIndex,
        listener: Listener,
        cancel: CancelToken,
    ) -> None:
        self._index = index
        wanted = {(file.name, file.sections): file for file in files}
        known = index.files(file.sections for file in files)
        if new := [file for key, file in wanted.items() if key not in known]:
            self._add(new, blobs, listener, cancel)
            known = index.files(file.sections for file in files)
        self.counts = dict(known[key] for key in wanted)
        self._ids, self._files, self._stamp = list(self.counts), files, index.stamp()

    def still_covers(self, files: Sequence[File]) -> bool:
        """Asking is far quicker than making another."""
        return files == self._files and self._stamp == self._index.stamp()

    def _add(
        self, files: list[File], blobs: Blobs, listener: Listener, cancel: CancelToken
    ) -> None:
        batch: list[tuple[str, str, list[Section]]] = []
        done, total, held = 0, sum(file.characters for file in files), 0
        for file in files:
            cancel.check()
            batch.append((file.name, file.sections, list(chunking.passages(blobs.sections(file)))))
            done, held = done + file.characters, held + len(batch[-1][2])
            if held >= _PER_WRITE or file is files[-1]:
                self._index.add(batch)
                batch, held = [], 0
                listener(Progress("index", done, total))

    def unembedded(self, model: Model) -> int:
        return sum(self.counts.values()) - sum(
            self._index.embedded(key_of(model), self._ids).values()
        )

    def embed(self, embedder: Embedder, listener: Listener, cancel: CancelToken) -> None:
        """What has been done is kept, however it ends."""
        model = embedder.model
        key, total = key_of(model), sum(self.counts.values())
        held = self._index.embedded(key, self._ids)
        done, prefix = sum(held.values()), prefixes_of(model).passage
        for file, count in self.counts.items():
            for first in range(held.get(file, 0), count, PER_RUN):
                listener(Progress("index", done, total, note="by meaning"))
                numbers = range(first, min(count, first + PER_RUN))
                found = self._index.passages([(file << SHIFT) + n for n in numbers]).values()
                texts = [f"{prefix}{each.heading or name}\n{each.text}" for name, each in found]
                data = embedder.embed(Embed(texts, truncates=True), cancel).data
                self._index.add_vectors(key, file, first, len(texts), packed(data, len(texts)))
                done += len(texts)

    def search(
        self, question: str, most: int, embedder: Embedder | None, cancel: CancelToken
    ) -> list[Passage]:
        """With no match, as for "sum this up", the files' openings are given."""
        question = question[-_LONGEST_QUESTION:]
        with ThreadPoolExecutor(1) as beside:
            by_words = beside.submit(
                self._index.matching, _phrases(question), self._ids, _CANDIDATES
            )
            if embedder and question.strip():
                model = embedder.model
                asked = Embed([prefixes_of(model).query + question], truncates=True)
                vector = np.frombuffer(embedder.embed(asked, cancel).data, np.float32)
                scores = _fused(by_words.result(), self._nearest(key_of(model), vector))
            else:
                scores = by_words.result()
        openings = (
            (file << SHIFT) + n
            for n in range(most)
            for file in self._ids[:most]
            if n < self.counts[file]
        )
        ids = sorted(scores, key=lambda each: (-scores[each], each))[: _RESCORED * most]
        found = self._index.passages(ids or list(openings)[:most])
        if embedder and ids:
            worth = {
                n: _SCRAP_WORTH if len(p.text) < _SCRAP_LENGTH else 1 for n, (_, p) in found.items()
            }
            found = dict(sorted(found.items(), key=lambda pair: -scores[pair[0]] * worth[pair[0]]))
        best = list(found.values())[:most]
        return [Passage(name, each.place, each.heading, each.text) for name, each in best]

    def _nearest(self, model: str, vector: NDArray[np.float32]) -> dict[int, float]:
        """Vectors pass through a few thousand at a time, so memory does not grow with them."""
        ids, scores = np.empty(0, np.int64), np.empty(0, np.float32)
        for runs in self._index.vectors(model, self._ids):
            rows = np.frombuffer(b"".join(data for _, _, data in runs), _row(len(vector)))
            firsts, counts = np.array([run[:2] for run in runs], np.int64).T
            offsets = np.repeat(firsts - (np.cumsum(counts) - counts), counts)
            ids = np.concatenate([ids, offsets + np.arange(len(rows))])
            # Not a matrix product, whose threads would go on spinning beside the engine's.
            cosines = np.einsum("ij,j->i", rows["values"], vector) * rows["scale"]
            scores = np.concatenate([scores, cosines])
            if len(ids) > _CANDIDATES:
                best = np.argpartition(-scores, _CANDIDATES)[:_CANDIDATES]
                ids, scores = ids[best], scores[best]
        return dict(zip(ids.tolist(), scores.tolist(), strict=True))


def _fused(by_words: dict[int, float], by_meaning: dict[int, float]) -> dict[int, float]:
    """Each list is scaled from its worst to its best, so a clear winner in one counts for more."""
    fused: dict[int, float] = {}
    for scores, share in ((by_words, 1 - _MEANINGS_SHARE), (by_meaning, _MEANINGS_SHARE)):
        floor = min(scores.values()) if len(scores) >= _CANDIDATES else 0
        span = max(scores.values(), default=0) - floor
        for each, score in scores.items():
            fused[each] = fused.get(each, 0) + share * (score - floor) / (span if span > 0 else 1)
    first, second, *_ = [*sorted(by_words.values(), reverse=True), 0, 0]
    if first > _STANDS_OUT * second:  # embeddings are blind to such words
        rare = max(by_words, key=by_words.__getitem__)
        fused[rare] = max(fused[rare], _MEANINGS_SHARE)
    return fused


def _phrases(question: str) -> list[str]:
    def all_of() -> Iterator[str]:
        for run, word in re.findall(rf"({UNSPACED}+)|((?:(?!{UNSPACED})\w)+)", folded(question)):
            yield from [word] if word else [*map(" ".join, pairwise(run))] or [run]

    phrases = list(dict.fromkeys(all_of()))
    return [each for each in phrases if each not in _STOP_WORDS][-_MOST_PHRASES:]


def _row(width: int) -> np.dtype[Any]:
    return np.dtype([("scale", "<f4"), ("values", "i1", width)])


def packed(data: bytes, count: int) -> bytes:
    vectors = np.frombuffer(data, np.float32).reshape(count, -1)
    rows = np.empty(count, _row(vectors.shape[1]))
    rows["scale"] = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / 127
    rows["values"] = np.rint(vectors / rows["scale"][:, None])
    return rows.tobytes()


def key_of(model: Model) -> str:
    return f"{model.name} {model.revision} {Path(model.path).stat().st_size}"
