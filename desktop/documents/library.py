"""Everything about attachments, for the window and the command line alike."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message
from desktop.documents import wording
from desktop.documents.context_builder import ContextBuilder, Schemas, passage_room, rough_tokens
from desktop.documents.settings import COLLECTIONS, Collection
from desktop.documents.tables import is_table
from desktop.documents.whole import cues
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.pool import ModelPool
from desktop.models.registry import ModelRegistry
from desktop.store import layout, temporary
from desktop.store.attachments import READER, File, Section
from desktop.store.blobs import Blobs
from desktop.store.passages import MemoryPassageIndex, PassageIndex
from desktop.store.records import Coverage, LongFiles, Passage, Sources

if TYPE_CHECKING:
    from desktop.documents.search.follow_ups import Query
    from desktop.documents.search.searcher import Searcher
    from desktop.documents.table_loader import TableLoader
    from desktop.documents.whole.notes import KeptNotes, Writer

MOST_PASSAGES = 8


class Documents:
    """Every method blocks, and may be called from any thread."""

    def __init__(self, registry: ModelRegistry, pool: ModelPool, blobs: Blobs) -> None:
        self._registry, self._stored, self._pool = registry, registry.settings, pool
        self.blobs = blobs
        self.index = PassageIndex(blobs.root.with_name(layout.INDEX), blobs.key)
        self.context_builder = ContextBuilder(self.blobs)
        self._notes: KeptNotes = {}
        self._closing = contextlib.ExitStack()

    @cached_property
    def searcher(self) -> "Searcher":
        from desktop.documents.search.searcher import Searcher

        return Searcher(self._registry, self._pool, self.blobs, self.index)

    @cached_property
    def tables(self) -> "TableLoader":
        from desktop.documents.table_loader import TableLoader

        return TableLoader(self.blobs)

    @cached_property
    def folder_for_copies(self) -> Path:
        """Of stored files that other programs are to open. It goes when the app closes."""
        return self._closing.enter_context(temporary.folder())

    def close(self) -> None:
        self.index.close()
        with contextlib.suppress(OSError):  # Windows keeps a file that a program has open
            self._closing.close()

    def attach(
        self, path: Path, listener: Listener, cancel: CancelToken, encoding: str = ""
    ) -> AttachmentPart:
        from desktop.documents import attach
        from desktop.speech.recordings import is_recording

        if is_recording(path):
            from desktop.documents import recordings

            return recordings.attach(path, self.blobs, self._registry, self._pool, listener, cancel)
        return attach.from_path(path, self.blobs, self.index, listener, cancel, encoding)

    def attach_bytes(
        self, name: str, data: bytes, cancel: CancelToken, encoding: str = ""
    ) -> AttachmentPart:
        from desktop.documents import attach

        return attach.from_bytes(name, data, self.blobs, cancel, encoding)

    def read_again(self, part: AttachmentPart, cancel: CancelToken) -> AttachmentPart:
        """A document that an earlier reader read, from its stored original. Else as it is."""
        with contextlib.suppress(HomespunError):
            if part.kind == "document" and self.blobs.contents(part).reader < READER:
                from desktop.documents import attach

                return attach.again(part, self.blobs, cancel)
        return part

    def collect(
        self, name: str, folder: Path, listener: Listener, cancel: CancelToken
    ) -> AttachmentPart:
        """Keep a folder as a collection, or bring that up to date."""
        from desktop.documents.attach import from_folder

        part = from_folder(folder, "collection", name, self.blobs, self.index, listener, cancel)
        self._stored.put(COLLECTIONS, name, Collection(str(folder), part))
        return part

    def latest(
        self, part: AttachmentPart, listener: Listener, cancel: CancelToken
    ) -> AttachmentPart:
        """A collection as its folder is now, or as it last was if that has gone."""
        if part.kind != "collection" or not (kept := self._stored.get(COLLECTIONS).get(part.name)):
            return part
        with contextlib.suppress(HomespunError, OSError):
            return self.collect(part.name, Path(kept.folder), listener, cancel)
        listener(Notice(f"{kept.folder} cannot be read, so {part.name} is used as it last was."))
        return kept.latest

    def files(
        self, parts: Iterable[AttachmentPart], listener: Listener, cancel: CancelToken
    ) -> list[File]:
        current = [self.latest(part, listener, cancel) for part in parts]
        return list(dict.fromkeys(f for part in current for f in self.blobs.contents(part).files))

    def index_when_idle(
        self, parts: Sequence[AttachmentPart], listener: Listener, cancel: CancelToken
    ) -> None:
        def index(token: CancelToken) -> None:
            self.searcher.prepare(self.files(parts, listener, token), listener, token)

        self._pool.idle.run(index, cancel)

    def search(
        self,
        parts: Sequence[AttachmentPart],
        messages: Sequence[Message],
        writer: "Writer",
        listener: Listener,
        cancel: CancelToken,
        waits: bool = False,
    ) -> Sources:
        """Passages for the last message. Only if it `waits` are many of them embedded first."""
        from desktop.documents.search.follow_ups import in_context

        files = self.files(parts, listener, cancel)
        search = self.searcher.begin(files, listener, cancel, waits, writer.guess)
        found = search.find(in_context(messages), MOST_PASSAGES)
        names = tuple(part.name for part in parts)
        passages = _fitting(found.passages, writer.context)
        return Sources(names, found.by_meaning, passages, found.is_reranked)

    def search_unsaved(
        self,
        name: str,
        sections: Sequence[Section],
        query: "Query",
        most: int,
        listener: Listener,
        cancel: CancelToken,
    ) -> list[Passage]:
        """The same search of a text that is no attachment, with an index that is only in memory."""
        from desktop.documents.search.searcher import Searcher
        from desktop.store.memory import MemoryBlobs

        digest = (blobs := MemoryBlobs()).put(msgspec.json.encode(sections))
        file = File(name, digest, sum(len(section.text) for section in sections))
        with contextlib.closing(MemoryPassageIndex()) as index:
            searcher = Searcher(self._registry, self._pool, blobs, index)
            return searcher.begin([file], listener, cancel, False).find(query, most).passages

    def read_whole(
        self,
        parts: Sequence[AttachmentPart],
        question: str,
        way: LongFiles | None,
        writer: "Writer",
        listener: Listener,
        cancel: CancelToken,
        on_read: Callable[[Sources], object],
    ) -> Sources:
        """`on_read` is told how much has been covered, before each part."""
        from desktop.documents.whole.notes import MOST_UNASKED, NoteTaker

        names = tuple(part.name for part in parts)

        def tell(coverage: Coverage) -> None:
            on_read(Sources(names, False, (), coverage=coverage))

        files = self.files(parts, listener, cancel)
        taker = NoteTaker(question, writer, self._notes, listener, cancel)
        most = None if way == "read" else MOST_UNASKED
        notes, coverage = taker.read(files, self.blobs, most, tell)
        return Sources(names, False, (), coverage=coverage, notes=tuple(notes))


def schemas_of(
    attached: Iterable[tuple[AttachmentPart, Documents]], context: int, cancel: CancelToken
) -> Schemas:
    """What stands for each table while the `sql` tool is on. It loads those that are new."""
    if not (wanted := [(part, each.tables) for part, each in attached if is_table(part)]):
        return {}
    from desktop.documents.table_loader import tables_in
    from desktop.documents.tables.wording import description

    # In characters, so about a sixth of the context.
    files = tables_in(wanted, cancel).by_file
    return {p: wording.table(p, description(tables, context // 2)) for p, tables in files.items()}


def _fitting(found: Iterable[Passage], context: int) -> tuple[Passage, ...]:
    passages, room = list(found)[:MOST_PASSAGES], passage_room(context)
    while passages[1:] and sum(rough_tokens(wording.passage(p)) for p in passages) > room:
        passages.pop()
    return tuple(passages)


def together(one: Sources, other: Sources, context: int) -> Sources:
    """Two searches' best passages, in turn."""
    passages = filter(None, chain.from_iterable(zip_longest(one.passages, other.passages)))
    return Sources(
        one.searched + other.searched,
        one.by_meaning and other.by_meaning,
        _fitting(passages, context),
        one.reranked and other.reranked,
    )


def reads_whole(question: str, way: LongFiles | None) -> bool:
    return way == "read" or (way != "search" and cues.is_about_all(question))


def unseen(part: AttachmentPart, runner: ChatRunner) -> HomespunError:
    if runner.info.supports_vision:
        message = f"Not one scanned page of {part.name} fits the context."
        return HomespunError("too_long", message, "Use a larger context.")
    what = "is a picture" if part.kind == "picture" else "has only scanned pages"
    message = f"{part.name} {what}, and {runner.model.title} cannot see."
    return HomespunError("unsupported", message, "Use a model that can, such as qwen3.5-4b.")
