"""Files as consecutive parts, each of which fits the model at once."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from desktop.documents import wording
from desktop.documents.search import chunking
from desktop.store.attachments import File
from desktop.store.blobs import Blobs
from desktop.store.records import Passage

_NUMBERED = re.compile(r"(page|slide|line)s? (\d+)(?:–(\d+))?")


class Part(NamedTuple):
    passages: Sequence[Passage]

    @property
    def characters(self) -> int:
        return sum(len(each.text) for each in self.passages)

    @property
    def text(self) -> str:
        files = groupby(self.passages, lambda each: each.file)
        return "".join(wording.excerpt(name, list(passages)) for name, passages in files)

    def halves(self) -> list["Part"]:
        passages = self.passages
        if len(passages) == 1:  # in a context so small that even a passage is too much
            text, cut = passages[0].text, len(passages[0].text) // 2
            passages = [replace(passages[0], text=half) for half in (text[:cut], text[cut:]) if cut]
        middle = len(passages) // 2
        return [Part(passages[:middle]), Part(passages[middle:])] if middle else []

    def noted(self, notes: str) -> Passage:
        """The notes, under the stretch of the files that they are about."""
        first, last = self.passages[0], self.passages[-1]
        if first.file != last.file:
            names = first.file.partition(" to ")[0], last.file.rpartition(" to ")[2]
            return Passage(" to ".join(names), "", "", notes)
        return Passage(first.file, span(first.place, last.place), "", notes)


def span(first: str, last: str) -> str:
    start, end = _NUMBERED.fullmatch(first), _NUMBERED.fullmatch(last)
    if first != last and start and end and start[1] == end[1]:
        return f"{start[1]}s {start[2]}–{end[3] or end[2]}"
    return " to ".join(dict.fromkeys((first.partition(" to ")[0], last.rpartition(" to ")[2])))


def passages_of(files: Iterable[File], blobs: Blobs) -> Iterator[Passage]:
    for file in files:
        for each in chunking.passages(file.name, blobs.sections(file)):
            yield Passage(file.name, each.place, each.heading, each.text)


def grouped(passages: Iterable[Passage], longest: int) -> Iterator[Part]:
    """`longest` is in characters."""
    held: list[Passage] = []
    length = 0
    for passage in passages:
        if held and length + len(passage.text) > longest:
            yield Part(held)
            held, length = [], 0
        held.append(passage)
        length += len(passage.text)
    if held:
        yield Part(held)
