"""Offers the search models, in a chat that has a long file and only there."""

from functools import partial

from backends.common.units import size_text
from desktop.documents.settings import missing_starters
from desktop.models.download_queue import DownloadQueue
from desktop.models.for_search import CHOICES, SearchKind
from desktop.models.model import ModelChoice, Starter
from desktop.models.registry import ModelRegistry
from desktop.ui.notices import Notices
from desktop.ui.widgets import Button
from desktop.ui.worker import Worker

_TOPIC = "search models"
_BY_KEYWORD = (
    "Long files are searched by keyword. With extra help from a small model or two, a search also "
    "finds passages that say it in other words, and puts the best first."
)
_NOT_RERANKED = "Long files are searched. A small extra model would put the best passages first."


class SearchOffer:
    def __init__(
        self, registry: ModelRegistry, downloads: DownloadQueue, worker: Worker, notices: Notices
    ) -> None:
        self._registry, self._downloads = registry, downloads
        self._worker, self._notices = worker, notices
        self._applies = self._is_shown = self._is_answered = False

    def follow(self, has_long_files: bool) -> None:
        """Whether the open chat has any."""
        if has_long_files == self._applies:
            return
        self._applies = has_long_files
        self._is_answered |= self._is_shown and _TOPIC not in self._notices.cards
        self._is_shown = False
        self._notices.withdraw(_TOPIC)
        if has_long_files and not self._is_answered:
            self._worker.start(lambda *_: missing_starters(self._registry), self._show)

    def _show(self, missing: dict[SearchKind, Starter]) -> None:
        if not (missing and self._applies):
            return
        size = size_text(sum(each.size for each in missing.values()))
        label = f"Get {'them' if len(missing) > 1 else 'it'}, {size}"
        get = Button(label, partial(self._fetch, missing), name="Get the search model")
        decline = Button("No thanks", partial(self._decline, missing), "quiet")
        text = _BY_KEYWORD if "embedding" in missing else _NOT_RERANKED
        self._notices.post(_TOPIC, text, [get, decline])
        self._is_shown = True

    def _fetch(self, missing: dict[SearchKind, Starter]) -> None:
        for starter in missing.values():
            self._downloads.add(ModelChoice(starter.name, "llama.cpp"))

    def _decline(self, missing: dict[SearchKind, Starter]) -> None:
        for kind in missing:
            self._registry.settings.set(CHOICES[kind], "")
