"""Map and reduce: the model takes notes on each part, and condenses them until they fit."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Protocol

from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Progress
from backends.protocol.failure import HomespunError
from desktop.documents import wording
from desktop.documents.whole import parts
from desktop.documents.whole.parts import Part
from desktop.store.attachments import File
from desktop.store.blobs import Blobs
from desktop.store.records import Coverage, Passage

MOST_UNASKED = 250_000  # tokens, so that "sum this up" on a library does not take a day
_LONGEST_PART = 6000  # tokens: models lose the middle of longer ones
_SHORTEST_PART = 100
_SHORTEST_NOTES, _LONGEST_NOTES = 96, 600
_NOTES_SHARE = 0.35  # of the context. With a later question's passages and its reply, all fits.
_TEMPLATE_TOKENS, _LABEL_TOKENS = 120, 24
_SAMPLE = 20_000  # characters, from which the tokens of the rest are estimated
_FILLED = 0.92
_MOST_KEPT = 2000
_STEPS, _PREFILL_STEPS = 100, 80  # of progress in a part, which can take a CPU minutes


class Writer(Protocol):
    """A chat model, asked one thing at a time."""

    name: str
    context: int

    def count(self, text: str) -> int: ...
    def guess(self, prompt: str) -> str: ...
    def write(self, prompt: str, most_tokens: int, listener: Listener) -> str: ...


KeptNotes = dict[bytes, str]  # so that a reading that was stopped goes on where it was


def notes_room(context: int) -> int:
    return min(int(context * _NOTES_SHARE), _LONGEST_PART)


class NoteTaker:
    def __init__(
        self,
        question: str,
        writer: Writer,
        kept: KeptNotes,
        listener: Listener,
        cancel: CancelToken,
    ) -> None:
        self._question, self._writer, self._kept = question, writer, kept
        self._listener, self._cancel = listener, cancel
        self._room = notes_room(writer.context)
        asking = writer.count(wording.ask_for_notes("", question, 1, 1, 1)) + _TEMPLATE_TOKENS
        left = writer.context - asking - min(_LONGEST_NOTES, self._room // 2)
        if left < _SHORTEST_PART:
            message = "This message leaves no room in the context to read its files in parts."
            raise HomespunError("too_long", message, "Shorten it, or use a larger context.")
        self._part_tokens = min(left, _LONGEST_PART)
        self._progress = Progress("notes")

    def read(
        self,
        files: Sequence[File],
        blobs: Blobs,
        most_tokens: int | None,
        on_read: Callable[[Coverage], None],
    ) -> tuple[list[Passage], Coverage]:
        """Past `most_tokens`, parts are taken at even steps."""
        longest = self._characters_in_a_part(parts.passages_of(files, blobs))
        sizes = [each.characters for each in self._parts(files, blobs, longest)]
        taken = min(
            len(sizes), math.ceil(most_tokens / self._part_tokens) if most_tokens else len(sizes)
        )
        wanted = {round(n * (len(sizes) - 1) / max(1, taken - 1)) for n in range(taken)}
        notes: list[Passage] = []
        coverage = Coverage(0, sum(sizes), 0, len(sizes))
        for number, part in enumerate(self._parts(files, blobs, longest)):
            if number in wanted:
                on_read(coverage)
                done = coverage.parts_read
                self._begin_part(done, taken, f"part {done + 1} of {taken}")
                notes.append(self._note(part, number + 1, len(sizes), self._room // taken))
                coverage = Coverage(
                    coverage.characters_read + sizes[number], sum(sizes), done + 1, len(sizes)
                )
        on_read(coverage)
        return self._condensed(notes), coverage

    def _begin_part(self, done: int, count: int, note: str) -> None:
        self._progress = Progress("notes", done * _STEPS, count * _STEPS, note=note)
        self._listener(self._progress)

    def _follow_prefill(self, event: Event) -> None:
        if isinstance(event, Progress) and event.total:
            done = self._progress.done // _STEPS * _STEPS
            done += _PREFILL_STEPS * event.done // event.total
            if done > self._progress.done:
                self._progress = replace(self._progress, done=done)
                self._listener(self._progress)

    def _parts(self, files: Sequence[File], blobs: Blobs, longest: int) -> Iterator[Part]:
        for part in parts.grouped(parts.passages_of(files, blobs), longest):
            self._cancel.check()
            yield part

    def _characters_in_a_part(self, passages: Iterator[Passage]) -> int:
        if not (sample := next(parts.grouped(passages, _SAMPLE), None)):
            return _SAMPLE
        per_token = sample.characters / max(1, self._writer.count(sample.text))
        return int(self._part_tokens * per_token * _FILLED)

    def _note(self, part: Part, number: int, count: int, share: int) -> Passage:
        most = min(max(share - _LABEL_TOKENS, _SHORTEST_NOTES), _LONGEST_NOTES, self._room // 2)
        return part.noted("\n".join(self._written(part, number, count, most)))

    def _written(self, part: Part, number: int, count: int, most: int) -> Iterator[str]:
        """A part that is denser than the sample is read in halves, so nothing is cut."""
        if self._writer.count(part.text) > self._part_tokens and (halves := part.halves()):
            for half in halves:
                yield from self._written(half, number, count, max(most // 2, _SHORTEST_NOTES // 2))
            return
        prompt = wording.ask_for_notes(part.text, self._question, number, count, most * 3 // 5)
        key = hashlib.sha256(repr((self._writer.name, most, prompt)).encode()).digest()
        if (notes := self._kept.get(key)) is None:
            notes = self._writer.write(prompt, most, self._follow_prefill).strip()
            for old in list(islice(self._kept, max(0, len(self._kept) - _MOST_KEPT))):
                self._kept.pop(old, None)
            self._kept[key] = notes
        yield notes

    def _condensed(self, notes: list[Passage]) -> list[Passage]:
        while notes[1:] and (size := self._size(notes)) > self._room:
            count = min(math.ceil(size / (self._part_tokens * _FILLED)), len(notes) // 2)
            edges = [len(notes) * n // count for n in range(count + 1)]
            groups, notes = [Part(notes[a:b]) for a, b in pairwise(edges)], []
            for done, group in enumerate(groups):
                self._begin_part(done, count, "combining its notes")
                notes.append(self._note(group, done + 1, count, self._room // count))
        return notes

    def _size(self, notes: list[Passage]) -> int:
        return self._writer.count("".join(map(wording.notes, notes)))
