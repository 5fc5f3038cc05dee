"""The files that one search covers, indexed and embedded. Its passages are numbered from 0."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Progress
from backends.protocol.requests import Embed
from desktop.documents.search import chunking, terms
from desktop.inference.search_models import SearchModel, prefixes_of
from desktop.models.model import Model
from desktop.store.attachments import File, Section
from desktop.store.blobs import Blobs
from desktop.store.passages import SHIFT, Entry, PassageIndex
from desktop.store.records import Passage

_PER_WRITE = 2000  # passages
PER_RUN = 32  # passages in one request to the embedder, and in one row of vectors
Scores = NDArray[np.float32]  # one for each passage
Numbers = NDArray[np.int64]


class Scope:
    """Making it indexes the files that are new."""

    def __init__(
        self,
        files: Sequence[File],
        blobs: Blobs,
        index: PassageIndex,
        listener: Listener,
        cancel: CancelToken,
    ) -> None:
        self.index = index
        wanted = {(file.name, file.sections): file for file in files}
        known = index.files(file.sections for file in files)
        if new := [file for key, file in wanted.items() if key not in known]:
            self._add(new, blobs, listener, cancel)
            known = index.files(file.sections for file in files)
        self._files, self._stamp = files, index.stamp()
        self._in_order = [known[key].id for key in wanted]
        indexed = sorted(known[key] for key in wanted)
        self.counts = {file.id: len(file.sizes) // 2 for file in indexed}
        sizes = np.frombuffer(b"".join(file.sizes for file in indexed), np.int16)
        self.sizes: Scores = np.abs(sizes).astype(np.float32)
        self.is_foreign = sizes < 0
        self._ids, counts = (
            np.array([*each], np.int64) for each in (self.counts, self.counts.values())
        )
        self._firsts = np.cumsum(counts) - counts
        self.file_of = np.repeat(np.arange(len(counts)), counts)

    def __len__(self) -> int:
        return len(self.sizes)

    def still_covers(self, files: Sequence[File]) -> bool:
        """Asking is far quicker than making another."""
        return files == self._files and self._stamp == self.index.stamp()

    def _add(
        self, files: list[File], blobs: Blobs, listener: Listener, cancel: CancelToken
    ) -> None:
        batch: list[tuple[str, str, list[Entry]]] = []
        done, total, held = 0, sum(file.characters for file in files), 0
        for file in files:
            entries = list(entries_of(file.name, blobs.sections(file), cancel))
            batch.append((file.name, file.sections, entries))
            done, held = done + file.characters, held + len(entries)
            if held >= _PER_WRITE or file is files[-1]:
                self.index.add(batch)
                batch, held = [], 0
                listener(Progress("index", done, total))

    def numbers(self, ids: Numbers) -> Numbers:
        """From the index's ids, with -1 for a passage of some other file."""
        files = np.minimum(np.searchsorted(self._ids, ids >> SHIFT), len(self._ids) - 1)
        within = ids & ((1 << SHIFT) - 1)
        return np.where(self._ids[files] == ids >> SHIFT, self._firsts[files] + within, -1)

    def openings(self, most: int) -> list[int]:
        """Each file's first passage, then each one's second, and so on."""
        firsts = dict(zip(self.counts, self._firsts.tolist(), strict=True))
        files = [file for file in self._in_order if self.counts[file]][:most]
        return [firsts[f] + n for n in range(most) for f in files if n < self.counts[f]][:most]

    def passages(self, numbers: Sequence[int]) -> list[Passage]:
        files = self.file_of[list(numbers)]
        ids = (self._ids[files] << SHIFT) + np.array(numbers, np.int64) - self._firsts[files]
        found = self.index.passages(ids.tolist()).values()
        return [Passage(name, each.place, each.heading, each.text) for name, each in found]

    def unembedded(self, model: Model) -> int:
        return len(self) - sum(self.index.embedded(key_of(model), list(self.counts)).values())

    def embed(self, embedder: SearchModel, listener: Listener, cancel: CancelToken) -> None:
        """What has been done is kept, however it ends."""
        key, prefix = key_of(embedder.model), prefixes_of(embedder.model).passage
        held = self.index.embedded(key, list(self.counts))
        done = sum(held.values())
        for (file, count), start in zip(self.counts.items(), self._firsts.tolist(), strict=True):
            for first in range(held.get(file, 0), count, PER_RUN):
                listener(Progress("index", done, len(self), note="by meaning"))
                found = self.passages(range(start + first, start + min(count, first + PER_RUN)))
                texts = [prefix + with_heading(each) for each in found]
                data = embedder.embed(Embed(texts, truncates=True), cancel).data
                self.index.add_vectors(key, file, first, len(texts), packed(data, len(texts)))
                done += len(texts)

    def similarities(self, embedder: SearchModel, text: str, cancel: CancelToken) -> Scores:
        """Vectors pass through a few thousand at a time, so memory hardly grows with them."""
        asked = Embed([prefixes_of(embedder.model).query + text], truncates=True)
        vector = np.frombuffer(embedder.embed(asked, cancel).data, np.float32)
        cosines = np.zeros(len(self), np.float32)
        for runs in self.index.vectors(key_of(embedder.model), list(self.counts)):
            rows = np.frombuffer(b"".join(data for _, _, data in runs), _row(len(vector)))
            firsts, counts = np.array([run[:2] for run in runs], np.int64).T
            offsets = np.repeat(self.numbers(firsts) - (np.cumsum(counts) - counts), counts)
            # Not a matrix product, whose threads would go on spinning beside the engine's.
            found = np.einsum("ij,j->i", rows["values"], vector) * rows["scale"]
            cosines[offsets + np.arange(len(rows))] = found
        return cosines


def entries_of(name: str, sections: list[Section], cancel: CancelToken) -> Iterator[Entry]:
    for passage in chunking.passages(name, sections):
        cancel.check()
        is_foreign = terms.is_foreign(passage.text)
        title, body = (
            terms.indexed(text, is_foreign) for text in (f"{name} {passage.heading}", passage.text)
        )
        subwords = (title[1], body[1]) if is_foreign else None
        yield Entry(passage, chunking.size(passage.text), (title[0], body[0]), subwords)


def with_heading(passage: Passage) -> str:
    """As a search model reads it."""
    if passage.heading and passage.text.lstrip("# ").startswith(passage.heading):
        return passage.text
    return f"{passage.heading or Path(passage.file).stem}\n{passage.text}"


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
