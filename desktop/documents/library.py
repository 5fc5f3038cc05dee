"""Everything about attachments, for the window and the command line alike."""

import contextlib
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message, TextPart
from desktop.common import paths
from desktop.documents import wording
from desktop.documents.context_builder import (
    ContextBuilder,
    passage_room,
    rough_tokens,
    searched_in,
)
from desktop.documents.settings import COLLECTIONS, DRAFTS, EMBEDDER, Collection
from desktop.inference.embedder import Embedder, embedding_models
from desktop.inference.runner import LoadedModel
from desktop.models.model import Model
from desktop.models.registry import ModelRegistry
from desktop.store import attached
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.passages import PassageIndex
from desktop.store.records import Sources

if TYPE_CHECKING:
    from desktop.documents.retrieval import Scope

MOST_PASSAGES = 8
_WORTH_WAITING_FOR = 64  # passages without vectors
_FOLLOW_UP_WORDS = 5  # a question this short leans on the one before


class Documents:
    """Every method blocks, and may be called from any thread."""

    def __init__(
        self, registry: ModelRegistry, home: Path | None = None, owner: Database | None = None
    ) -> None:
        """`owner` records the files that are stored, and so may remove them later."""
        self._registry, self._stored, home = registry, registry.settings, home or paths.home()
        self.blobs = Blobs(home / "attachments", partial(attached.claim, owner) if owner else None)
        self._index = PassageIndex(home / "index")
        self.context_builder, self.embedder = ContextBuilder(self.blobs), Embedder()
        self._scope: Scope | None = None

    def close(self) -> None:
        self.embedder.close()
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
        if (kept := self._stored.get(COLLECTIONS)).get(name) != Collection(str(folder), part):
            self._stored.set(COLLECTIONS, kept | {name: Collection(str(folder), part)})
        return part

    def latest(
        self, part: AttachmentPart, listener: Listener, cancel: CancelToken
    ) -> AttachmentPart:
        """A collection as its folder is now, or as it last was if that has gone."""
        if part.kind != "collection" or not (kept := self._stored.get(COLLECTIONS).get(part.name)):
            return part
        with contextlib.suppress(HomespunError, OSError):
            return self.collect(part.name, Path(kept.folder), listener, cancel)
        return kept.latest

    @property
    def embedding_model(self) -> Model | None:
        is_off = self._stored.get(EMBEDDER) == ""
        return None if is_off else next(iter(embedding_models(self._registry)), None)

    def scope(
        self, parts: Iterable[AttachmentPart], listener: Listener, cancel: CancelToken
    ) -> "Scope":
        from desktop.documents.retrieval import Scope

        current = [self.latest(part, listener, cancel) for part in parts]
        files = [file for part in current for file in self.blobs.contents(part).files]
        if not ((scope := self._scope) and scope.still_covers(files)):
            scope = self._scope = Scope(files, self.blobs, self._index, listener, cancel)
        return scope

    def brief(
        self,
        messages: Sequence[Message],
        loaded: LoadedModel,
        cancel: CancelToken,
        sources: Sources | None = None,
    ) -> list[Message]:
        """The chat as the engine takes it. `sources` are those of its last message."""
        uses = self.context_builder.plan(messages, loaded, cancel)
        quoted = [*messages[:-1], *(wording.with_sources(each, sources) for each in messages[-1:])]
        return self.context_builder.expand(quoted, uses)

    def retrieve(
        self,
        messages: Sequence[Message],
        loaded: LoadedModel,
        listener: Listener,
        cancel: CancelToken,
        waits: bool = False,
    ) -> Sources | None:
        """Passages for the last message. Only if it `waits` are many of them embedded first."""
        uses = self.context_builder.plan(messages, loaded, cancel)
        for (at, part), use in uses.items():
            if at == len(messages) - 1 and (problem := use.problem):
                raise HomespunError("input", f"{part.name} cannot be sent.", problem)
            if at == len(messages) - 1 and not (use.text_tokens or use.images):
                raise unseen(part, loaded)
        if lost := [part.name for (_, part), use in uses.items() if use.problem]:
            listener(Notice(f"{wording.missing(lost)} The model answers without that."))
        if not (parts := searched_in(uses)):
            return None
        scope, question = self.scope(parts, listener, cancel), _question(messages)
        found, model = None, self.embedding_model
        try:
            if model and (waits or scope.unembedded(model) <= _WORTH_WAITING_FOR):
                scope.embed(self.embedder, model, listener, cancel)
                found = scope.search(question, MOST_PASSAGES, (self.embedder, model), cancel)
        except HomespunError as error:
            listener(Notice(f"Searching by keyword alone. {error}"))
        by_meaning = found is not None
        found = found or scope.search(question, MOST_PASSAGES, None, cancel)
        room = passage_room(loaded.info.context)
        while found[1:] and sum(rough_tokens(wording.passage(each)) for each in found) > room:
            found.pop()
        return Sources(tuple(part.name for part in parts), by_meaning, tuple(found))

    def tidy(self, chats: Chats) -> None:
        """Remove the files and passages that nothing needs, if they are this database's own."""
        drafts = self._stored.get(DRAFTS)
        if gone := [key for key in drafts if key and not chats.select("id = ?", key)]:
            self._stored.set(DRAFTS, {key: each for key, each in drafts.items() if key not in gone})
        if not self.blobs.root.is_dir():
            return
        own = attached.own_digests(chats.database, self.blobs.needed_by)
        if (wanted := attached.wanted_digests(chats)) is not None:
            if removed := self.blobs.remove(own - self.blobs.needed_by(wanted)):
                attached.disown(chats.database, removed)
            if gone := [each for each in self._index.digests() if not self.blobs.has(each)]:
                self._index.remove(gone)


def unseen(part: AttachmentPart, loaded: LoadedModel) -> HomespunError:
    if loaded.info.supports_vision:
        message = f"Not one scanned page of {part.name} fits the context."
        return HomespunError("too_long", message, "Use a larger context.")
    what = "is a picture" if part.kind == "picture" else "has only scanned pages"
    message = f"{part.name} {what}, and {loaded.model.title} cannot see."
    return HomespunError("unsupported", message, "Use a model that can, such as qwen3.5-4b.")


def _question(messages: Sequence[Message]) -> str:
    typed = [each.parts[-1] for each in messages if each.role == "user" and each.parts]
    *earlier, last = ["", *(part.text for part in typed if isinstance(part, TextPart))]
    is_follow_up = len(last.split()) < _FOLLOW_UP_WORDS and len(last.encode()) < 30
    return f"{' '.join(earlier[-1:])} {last}".strip() if is_follow_up else last
