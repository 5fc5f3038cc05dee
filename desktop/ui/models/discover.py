"""The Discover list: starter models, search results, and whatever was pasted."""

from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from backends.common.units import count_text, size_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure, HomespunError
from desktop.common.text_input import well_formed
from desktop.models import catalogue
from desktop.models.hub.search import Hit, SearchPage, next_page, search
from desktop.models.model import OURS, ModelChoice, title_of
from desktop.models.reference import parse_repository, tidied
from desktop.models.registry import LINKED
from desktop.ui.fields import ChoiceButton
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.model_list import ModelList, ModelRow
from desktop.ui.widgets import STRETCH, Button, Frame, Label, column, row

_TYPING_PAUSE_MS = 350
_SORTS = {
    "downloads": "Most downloaded",
    "likes": "Most liked",
    "trending": "Trending",
    "updated": "Recently updated",
}


def _hit_row(hit: Hit) -> ModelRow:
    counts = count_text(hit.downloads, "download"), count_text(hit.likes, "like")
    return ModelRow(
        title_of(hit.id), ModelChoice(hit.id), " · ".join([hit.id.partition("/")[0], *counts])
    )


class Discover(QWidget):
    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager = manager
        self._hits: dict[str, Hit] = {}
        self._page = SearchPage([], ())
        self._job: CancelToken | None = None
        self._shelves = manager.machine.shelves()
        self.query = QLineEdit(placeholderText="Search Hugging Face, or paste a link")
        self.query.setAccessibleName("Search Hugging Face")
        self.query.setMaxLength(500)
        self.list = ModelList("Models to download")
        self.status = Label("", "small", wraps=True)
        self._sort = ChoiceButton("Sort by", _SORTS, lambda _: self._search())
        self._more = Button("More", self._search_on, name="More results")
        self._tools = Frame("", row(self._sort, STRETCH, self._more))
        self.setLayout(
            column(self.query, self.list, self.status, self._tools, margins=(12, 14, 12, 12))
        )

        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._pause.timeout.connect(self._search)
        self.query.textChanged.connect(lambda: self._pause.start())
        self.query.returnPressed.connect(self._search)
        manager.machine.changed.connect(self._refresh)
        manager.installed.changed.connect(self._refresh)
        self.list.pointer_left.connect(self._regroup)
        self.status.hide()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def retrieve(self, text: str) -> None:
        self.query.setText(text)
        self._search()

    @property
    def _text(self) -> str:
        return tidied(well_formed(self.query.text()))

    def _search(self) -> None:
        self._pause.stop()
        self._hits, self._page = {}, SearchPage([], ())
        self.list.prefer(None)
        self.list.scrollToTop()
        text, sort = self._text, self._sort.value
        is_link = "://" in text or text.count("/") > 1
        self._ask((lambda cancel: search(text, sort, cancel)) if text and not is_link else None)

    def _search_on(self) -> None:
        page = self._page
        self._ask(lambda cancel: next_page(page, cancel))

    def _ask(self, fetch: Callable[[CancelToken], SearchPage] | None) -> None:
        def ended(outcome: SearchPage | Failure) -> None:
            if self._job is not job:
                return
            self._job = None
            if isinstance(outcome, Failure):
                self.status.show_text(str(outcome))
            else:
                self._page, self._hits = outcome, self._hits | {hit.id: hit for hit in outcome.hits}
                self.status.show_text(
                    "" if self._hits else "Search found nothing. Try fewer words."
                )
            self._refresh()

        if self._job:
            self._job.cancel()
        job = self._job = fetch and self._manager.worker.start(
            lambda _, cancel: fetch(cancel), ended, on_failure=ended
        )
        self.status.show_text("Searching…" if job else "")
        self._refresh()

    def _regroup(self) -> None:
        if self._shelves != self._manager.machine.shelves():
            self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        machine = self._manager.machine
        if not self.list.underMouse():  # or a click meant for one model could land on another
            self._shelves = machine.shelves()
        is_sorted = self._shelves == machine.shelves() and (machine.estimates or machine.failure)
        sections = {
            "Link": self._pasted(),
            **self._starters(),
            "Found in other apps": self._in_other_apps(),
            "On Hugging Face": list(map(_hit_row, self._hits.values())),
        }
        self.list.show_rows(
            [each for name, rows in sections.items() if rows for each in (ModelRow(name), *rows)],
            is_final=bool(self._text or is_sorted),
        )
        if not self._text:  # the page that is open stays open, whatever a later verdict says
            self.list.prefer(self.list.choice)
        self._tools.setVisible(bool(self._hits or self._page.following))
        self._more.setVisible(bool(self._page.following))
        self._more.setEnabled(not self._job)

    def _pasted(self) -> list[ModelRow]:
        try:
            name = parse_repository(self._text).repository
        except HomespunError:
            # Its page then says what is wrong with it, or shows the file that it names.
            is_address = any(sign in self._text for sign in "/\\")
            return [
                ModelRow(title_of(self._text), ModelChoice(self._text), self._text)
            ] * is_address
        return [ModelRow(title_of(name), ModelChoice(self._text), name)]

    def _matches(self, text: str) -> bool:
        return all(word in text.casefold() for word in self._text.casefold().split())

    def _starters(self) -> dict[str, list[ModelRow]]:
        sections = {}
        shelves = {"Starter models": catalogue.entries()} if self._text else self._shelves
        for heading, entries in shelves.items():
            matching = [each for each in entries if self._matches(f"{each.title} {each.name}")]
            sections[heading] = list(map(self._starter_row, matching))
        return sections

    def _starter_row(self, entry: catalogue.CatalogueEntry) -> ModelRow:
        choice, estimate = ModelChoice(entry.name), self._manager.machine.estimates.get(entry.name)
        badge = (estimate.verdict, estimate.level) if estimate else ()
        size = entry.gb * 1e9
        if here := self._manager.installed.standing_for(choice):
            size = here.size
            badge = badge if estimate and estimate.level == "bad" else ("Ready", "good")
        return ModelRow(entry.title, choice, f"{size_text(size)} · {entry.summary}", *badge)

    def _in_other_apps(self) -> list[ModelRow]:
        return [
            ModelRow(model.title, model.choice, f"{model.source} · no copy needed", "Ready")
            for model in self._manager.installed.models
            if model.source not in (OURS, LINKED)
            and not model.problem
            and self._matches(model.name)
        ]
