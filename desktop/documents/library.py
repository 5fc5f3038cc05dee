"""Everything about attachments, for the window and the command line alike."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message, TextPart
from backends.protocol.requests import Priority
from desktop.documents import wording
from desktop.documents.context_builder import (
    ContextBuilder,
    passage_room,
    rough_tokens,
    searched_in,
)
from desktop.documents.settings import COLLECTIONS, Collection
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.embedder import Embedder, chosen_embedding_model
from desktop.inference.pool import ModelPool
from desktop.models.registry import ModelRegistry
from desktop.store import layout
from desktop.store.blobs import Blobs
from desktop.store.passages import PassageIndex
from desktop.store.records import Sources

if TYPE_CHECKING:
    from desktop.documents.retrieval import Scope

MOST_PASSAGES = 8
_WORTH_WAITING_FOR = 64  # passages without vectors
_FOLLOW_UP_WORDS = 5  # a question this short leans on the one before


class Documents:
    """Every method blocks, and may be called from any thread."""

    def __init__(self, registry: ModelRegistry, pool: ModelPool, blobs: Blobs) -> None:
        self._registry, self._stored, self._pool = registry, registry.settings, pool
        self.blobs = blobs
        self._index = PassageIndex(blobs.root.with_name(layout.INDEX), blobs.key)
        self.context_builder = ContextBuilder(self.blobs)
        self._scope: Scope | None = None

    def close(self) -> None:
        self._index.close()

    def attach(
        self, path: Path, listener: Listener, cancel: CancelToken, encoding: str = ""
    ) -> AttachmentPart:
        from desktop.documents import attach

        return attach.from_path(path, self.blobs, self._index, listener, cancel, encoding)

    def attach_bytes(
        self, name: str, data: bytes, cancel: CancelToken, encoding: str = ""
    ) -> AttachmentPart:
        from desktop.documents import attach

        return attach.from_bytes(name, data, self.blobs, cancel, encoding)

    def collect(
        self, name: str, folder: Path, listener: Listener, cancel: CancelToken
    ) -> AttachmentPart:
        """Keep a folder as a collection, or bring that up to date."""
        from desktop.documents.attach import from_folder

        part = from_folder(folder, "collection", name, self.blobs, self._index, listener, cancel)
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

    def embedder(self, priority: Priority) -> Embedder | None:
        model = chosen_embedding_model(self._registry)
        return Embedder(self._pool, model, priority) if model else None

    def index_when_idle(
        self, parts: Sequence[AttachmentPart], listener: Listener, cancel: CancelToken
    ) -> bool:
        """Whether they can now be searched by meaning too."""

        def index(token: CancelToken) -> bool:
            scope = self.scope(parts, listener, token)
            if embedder := self.embedder(Priority.IDLE):
                scope.embed(embedder, listener, token)
            return embedder is not None

        return self._pool.idle.run(index, cancel)

    def scope(
        self, parts: Iterable[AttachmentPart], listener: Listener, cancel: CancelToken
    ) -> "Scope":
        from desktop.documents.retrieval import Scope

        current = [self.latest(part, listener, cancel) for part in parts]
        files = [file for part in current for file in self.blobs.contents(part).files]
        if not ((scope := self._scope) and scope.still_covers(files)):
            scope = self._scope = Scope(files, self.blobs, self._index, listener, cancel)
        return scope

    def expand(
        self,
        messages: Sequence[Message],
        runner: ChatRunner,
        cancel: CancelToken,
        sources: Sources | None = None,
    ) -> list[Message]:
        """The chat as the engine takes it. `sources` are those of its last message."""
        uses = self.context_builder.plan(messages, runner, cancel)
        quoted = [*messages[:-1], *(wording.with_sources(each, sources) for each in messages[-1:])]
        return self.context_builder.expand(quoted, uses)

    def retrieve(
        self,
        messages: Sequence[Message],
        runner: ChatRunner,
        listener: Listener,
        cancel: CancelToken,
        waits: bool = False,
    ) -> Sources | None:
        """Passages for the last message. Only if it `waits` are many of them embedded first."""
        uses = self.context_builder.plan(messages, runner, cancel)
        for (at, part), use in uses.items():
            if at == len(messages) - 1 and (problem := use.problem):
                raise HomespunError("input", f"{part.name} cannot be sent.", problem)
            if at == len(messages) - 1 and not (use.text_tokens or use.images):
                raise unseen(part, runner)
        if lost := [part.name for (_, part), use in uses.items() if use.problem]:
            listener(Notice(f"{wording.missing(lost)} The model answers without that."))
        if not (parts := searched_in(uses)):
            return None
        scope, question = self.scope(parts, listener, cancel), _question(messages)
        found, embedder = None, self.embedder(Priority.WINDOW)
        try:
            if embedder and (waits or scope.unembedded(embedder.model) <= _WORTH_WAITING_FOR):
                scope.embed(embedder, listener, cancel)
                found = scope.search(question, MOST_PASSAGES, embedder, cancel)
        except HomespunError as error:
            listener(Notice(f"Searching by keyword alone. {error}"))
        by_meaning = found is not None
        found = found or scope.search(question, MOST_PASSAGES, None, cancel)
        room = passage_room(runner.info.context)
        while found[1:] and sum(rough_tokens(wording.passage(each)) for each in found) > room:
            found.pop()
        return Sources(tuple(part.name for part in parts), by_meaning, tuple(found))


def unseen(part: AttachmentPart, runner: ChatRunner) -> HomespunError:
    if runner.info.supports_vision:
        message = f"Not one scanned page of {part.name} fits the context."
        return HomespunError("too_long", message, "Use a larger context.")
    what = "is a picture" if part.kind == "picture" else "has only scanned pages"
    message = f"{part.name} {what}, and {runner.model.title} cannot see."
    return HomespunError("unsupported", message, "Use a model that can, such as qwen3.5-4b.")


def _question(messages: Sequence[Message]) -> str:
    typed = [each.parts[-1] for each in messages if each.role == "user" and each.parts]
    *earlier, last = ["", *(part.text for part in typed if isinstance(part, TextPart))]
    is_follow_up = len(last.split()) < _FOLLOW_UP_WORDS and len(last.encode()) < 30
    return f"{' '.join(earlier[-1:])} {last}".strip() if is_follow_up else last
