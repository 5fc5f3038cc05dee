"""The one search, for a chat and for `docs search` alike."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice, Progress
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Priority, Rerank
from desktop.documents import wording
from desktop.documents.search import fusion, keywords, terms
from desktop.documents.search.follow_ups import Query
from desktop.documents.search.fusion import Evidence
from desktop.documents.search.scope import Numbers, Scope, Scores, with_heading
from desktop.documents.settings import EXPANDS
from desktop.inference.pool import ModelPool
from desktop.inference.search_models import SearchModel, knows_only_english
from desktop.models import for_search
from desktop.models.registry import ModelRegistry
from desktop.store.attachments import File
from desktop.store.blobs import Blobs
from desktop.store.passages import PassageIndex
from desktop.store.records import Passage

RERANKED = 30  # passages
_WORTH_WAITING_FOR = 64  # passages without vectors
_CONTEXT_WEIGHT = 0.6  # of the earlier turns' words, which never outweigh a follow-up's own
_HINTS = 5  # passages whose headings tell the chat model what the files are about
_LANGUAGE_SAMPLE = 10  # of the best matches


class Found(NamedTuple):
    passages: list[Passage]
    by_meaning: bool
    is_reranked: bool


@dataclass
class Search:
    """A model that fails is named once, and the search goes on without it."""

    scope: Scope
    embedder: SearchModel | None
    reranker: SearchModel | None
    listener: Listener
    cancel: CancelToken
    guess: Callable[[str], str] | None = None  # a chat model

    def find(self, query: Query, most: int) -> Found:
        """With nothing to go by, the files' openings are given."""
        if not len(self.scope):
            return Found([], False, False)
        evidence = self._evidence(query)
        is_foreign = self._is_foreign(query, evidence.by_words.scores)
        if guess := self._guessed_answer(query, evidence, is_foreign):
            evidence = fusion.expanded(evidence, self._evidence(Query(guess)))
        scores = self._fused(evidence, is_foreign)
        if not len(numbers := _best(scores, max(most, RERANKED))):
            return Found(self.scope.passages(self.scope.openings(most)), False, False)
        passages, logits = self.scope.passages(numbers.tolist()), None
        if _can_read(self.reranker, is_foreign) and len(passages) == len(numbers):
            logits = self._logits(query, passages[:RERANKED])
        if logits:
            order = _best(fusion.reranked(scores[numbers[:RERANKED]], logits), RERANKED)
            passages[:RERANKED] = [passages[n] for n in order]
        return Found(passages[:most], evidence.cosines is not None, bool(logits))

    def _evidence(self, query: Query) -> Evidence:
        with ThreadPoolExecutor(1) as beside:
            matching = beside.submit(self._by_words, query)
            cosines = self._by_meaning(query)
            return Evidence(matching.result(), cosines)

    def _fused(self, evidence: Evidence, is_foreign: bool) -> Scores:
        knows_language = _can_read(self.embedder, is_foreign)
        return fusion.fused(evidence, self.scope.sizes, is_foreign, knows_language)

    def _guessed_answer(self, query: Query, evidence: Evidence, is_foreign: bool) -> str:
        """Query expansion. Even a wrong answer tends to use the words that the right one does."""
        if not (self.guess and query.text) or fusion.is_decisive(evidence.by_words):
            return ""
        scores = self._fused(evidence, is_foreign)
        near = _best(scores, _HINTS).tolist() or self.scope.openings(_HINTS)
        self.listener(Progress("search", note="thinking of other words for it"))
        try:
            return self.guess(
                wording.ask_for_a_guess(query.text, self.scope.passages(near))
            ).strip()
        except HomespunError as error:
            if error.failure.kind != "too_long":
                raise
            return ""

    def _by_words(self, query: Query) -> keywords.Matches:
        own = keywords.match(self.scope, query.own)
        if not query.context:
            return own
        context = keywords.match(self.scope, query.context)
        if not own.most:
            return context
        return own.plus(context, _CONTEXT_WEIGHT * min(1, own.most / (context.most or 1)))

    def _by_meaning(self, query: Query) -> Scores | None:
        try:
            if self.embedder and query.text:
                return self.scope.similarities(self.embedder, query.text, self.cancel)
        except HomespunError as error:
            self.listener(_without_meaning(error))
            self.embedder = None
        return None

    def _logits(self, query: Query, passages: list[Passage]) -> list[float] | None:
        try:
            if self.reranker and passages[1:]:
                request = Rerank(query.text, [with_heading(each) for each in passages])
                return self.reranker.rerank(request, self.cancel).logits
        except HomespunError as error:
            self.listener(Notice(f"Searching without the reranker. {error}"))
            self.reranker = None
        return None

    def _is_foreign(self, query: Query, by_words: Scores) -> bool:
        matched = _best(np.where(by_words > 0, by_words, -np.inf), _LANGUAGE_SAMPLE)
        sample = self.scope.is_foreign[matched] if len(matched) else self.scope.is_foreign
        return bool(sample.mean() >= 0.5) or terms.is_in_another_script(query.text)


def _can_read(model: SearchModel | None, is_foreign: bool) -> bool:
    return model is not None and not (is_foreign and knows_only_english(model.model.path))


def _best(scores: Scores, most: int) -> Numbers:
    """In order, and none that scores minus infinity. Of equals, the earlier goes first."""
    floor = np.partition(scores, -most)[-most] if len(scores) > most else -np.inf
    among = np.flatnonzero((scores >= floor) & (scores > -np.inf))
    return among[np.argsort(-scores[among], kind="stable")[:most]]


def _without_meaning(error: HomespunError) -> Notice:
    return Notice(f"Searching by keyword alone. {error}")


class Searcher:
    """Every method blocks, and may be called from any thread."""

    def __init__(
        self, registry: ModelRegistry, pool: ModelPool, blobs: Blobs, index: PassageIndex
    ) -> None:
        self._registry, self._pool, self._blobs, self._index = registry, pool, blobs, index
        self._scope: Scope | None = None

    def scope(self, files: Sequence[File], listener: Listener, cancel: CancelToken) -> Scope:
        if not ((scope := self._scope) and scope.still_covers(files)):
            scope = self._scope = Scope(files, self._blobs, self._index, listener, cancel)
        return scope

    def model(
        self,
        kind: for_search.SearchKind,
        priority: Priority,
        listener: Listener,
        cancel: CancelToken,
    ) -> SearchModel | None:
        found = for_search.chosen_or_converted(self._registry, kind, listener, cancel)
        return SearchModel(self._pool, found, priority) if found else None

    def prepare(self, files: Sequence[File], listener: Listener, cancel: CancelToken) -> None:
        """Index and embed them, at idle priority."""
        scope = self.scope(files, listener, cancel)
        self.model("reranking", Priority.IDLE, listener, cancel)  # which may need converting
        if embedder := self.model("embedding", Priority.IDLE, listener, cancel):
            scope.embed(embedder, listener, cancel)

    def begin(
        self,
        files: Sequence[File],
        listener: Listener,
        cancel: CancelToken,
        waits: bool,
        guess: Callable[[str], str] | None = None,
    ) -> Search:
        """Unless it `waits`, files that are far from embedded are searched by keyword."""
        scope = self.scope(files, listener, cancel)
        embedder = self.model("embedding", Priority.WINDOW, listener, cancel)
        if embedder and not waits and scope.unembedded(embedder.model) > _WORTH_WAITING_FOR:
            embedder = None
        try:
            if embedder:
                scope.embed(embedder, listener, cancel)
        except HomespunError as error:
            listener(_without_meaning(error))
            embedder = None
        reranker = self.model("reranking", Priority.WINDOW, listener, cancel)
        guess = guess if self._registry.settings.get(EXPANDS) else None
        return Search(scope, embedder, reranker, listener, cancel, guess)
