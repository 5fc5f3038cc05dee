"""Picks one of a server's resources or prompts, takes its arguments, and fetches it."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import astuple
from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QListWidgetItem, QWidget

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from desktop.common.text_input import well_formed
from desktop.tools.mcp.offers import Fetched, Listing, Offer
from desktop.tools.mcp.provider import McpProvider
from desktop.ui.fields import line_field
from desktop.ui.notices import NoticeCard, announce
from desktop.ui.widgets import Button, ElidedLabel, Frame, Label, Scroller, clear, column, row
from desktop.ui.worker import Worker

T = TypeVar("T")
_PLACE = Qt.ItemDataRole.UserRole
_TALLEST_FORM = 200
_LONGEST_VALUE = 1_000_000


class OfferDialog(QDialog):
    """With `only`, there is nothing to pick. Closing it ends whatever it waits for."""

    fetched = Signal(object)
    manage_requested = Signal()

    def __init__(
        self, owner: QWidget, mcp: McpProvider, worker: Worker, name: str, only: Offer | None
    ) -> None:
        super().__init__(owner.window())
        self._mcp, self._worker, self._name = mcp, worker, name
        self._job, self._offers, self._chosen = CancelToken(), list[Offer](), only
        self._notes = ""
        self._fields: dict[str, QLineEdit] = {}
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Homespun")
        self._filter = line_field("Filter", "Type to filter")
        self._list = QListWidget()
        self._list.setAccessibleName("Resources and prompts")
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._about, self._status = Label("", "small", wraps=True), Label("", "small", wraps=True)
        self._form, self._problem = column(), column()
        self._arguments = Scroller("Arguments to fill in", self._form)
        self._arguments.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._cancel = Button("Cancel", self.reject)
        self._use = Button("Attach", self._fetch, "primary", name="Add to the message")
        buttons = row(self._status, self._cancel, self._use)
        buttons.setStretch(0, 1)
        title = ElidedLabel(f"{only.title} · {name}" if only else f"From {name}", "heading")
        parts = (self._filter, self._list, self._about, self._arguments, self._problem)
        self.setLayout(column(title, *parts, buttons, spacing=10, margins=(20, 18, 20, 18)))
        self._use.setDefault(True)
        self._filter.textChanged.connect(self._show_offers)
        self._filter.installEventFilter(self)
        self._list.currentRowChanged.connect(self._follow_list)
        self._list.itemDoubleClicked.connect(self._fetch)
        self.finished.connect(lambda: self._job.cancel())
        self._show_chosen()
        self.resize(540, 0 if only else min(540, owner.window().height() - 40))
        if not only:
            self._list_offers()
            return
        self._filter.hide()
        self._list.hide()
        if not only.arguments:
            self._fetch()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        is_key = event.type() == QEvent.Type.KeyPress
        if is_key and isinstance(event, QKeyEvent):
            if is_arrow := event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
                self._list.keyPressEvent(event)
            return is_arrow
        return False

    def _list_offers(self) -> None:
        def show(listing: Listing) -> None:
            nothing = "" if listing.offers else f"{self._name} has no resources or prompts."
            self._offers, self._notes = listing.offers, " ".join(listing.notes) or nothing
            self._show_offers()
            self._say(self._notes)

        self._run(lambda cancel: self._mcp.offers(self._name, cancel), show, self._list_offers)

    def _show_offers(self) -> None:
        words, section, first = self._filter.text().casefold().split(), "", None
        self._list.clear()
        for place, offer in enumerate(self._offers):
            text = f"{offer.title} {offer.key} {offer.description}".casefold()
            if not all(word in text for word in words):
                continue
            if section != (section := "Prompts" if offer.kind == "prompt" else "Resources"):
                QListWidgetItem(section, self._list).setFlags(Qt.ItemFlag.NoItemFlags)
            item = QListWidgetItem(offer.title + "…" * bool(offer.arguments), self._list)
            item.setData(_PLACE, place)
            first = first or item
        if first:
            self._list.setCurrentItem(first)

    def _follow_list(self, at: int) -> None:
        place = self._list.item(at).data(_PLACE) if at >= 0 else None
        if self._offers:  # else this would end the listing
            self._job.cancel()
            self._status.setText(self._notes)
        self._chosen = None if place is None else self._offers[place]
        self._show_chosen()

    def _show_chosen(self) -> None:
        offer = self._chosen
        clear(self._form)
        clear(self._problem)
        self._fields = {}
        last: QWidget = self._list
        for name, about, required in map(astuple, offer.arguments if offer else ()):
            self._fields[name] = field = line_field(name, about)
            field.setAccessibleDescription(about)
            field.setMaxLength(_LONGEST_VALUE)
            label = ElidedLabel(name + " (optional)" * (not required), "label")
            self._form.addWidget(group := Frame("", column(label, field, spacing=4)))
            group.show()
            self.setTabOrder(last, last := field)
        self._arguments.setFixedHeight(min(_TALLEST_FORM, self._form.sizeHint().height()))
        self._arguments.setVisible(bool(self._fields))
        address = offer.key[:200] if offer and offer.kind != "prompt" else ""
        self._about.show_text(f"{offer.description}\n{address}".strip() if offer else "")
        self._use.set_label("Insert" if offer and offer.kind == "prompt" else "Attach")
        self._use.setEnabled(offer is not None)

    def _fetch(self) -> None:
        def finish(fetched: Fetched) -> None:
            self.accept()
            self.fetched.emit(fetched)

        if not (offer := self._chosen):
            return
        values = {name: well_formed(field.text()) for name, field in self._fields.items()}
        if missing := offer.missing(values):
            self._say(f"Fill in {', '.join(missing)}.")
            self._fields[missing[0]].setFocus()
            return
        self._run(lambda cancel: self._mcp.fetch(self._name, offer, values, cancel), finish)

    def _run(
        self,
        work: Callable[[CancelToken], T],
        then: Callable[[T], object],
        again: Callable[[], object] | None = None,
    ) -> None:
        def done(result: T) -> None:
            if not job.cancelled:
                self._say("")
                then(result)

        def failed(failure: Failure) -> None:
            if not job.cancelled:
                self._say("")
                actions = [Button("Try again", again)] if again else []
                if "sign_in" in failure.params:
                    actions = [Button("Open Tools", self._open_tools)]
                self._problem.addWidget(NoticeCard(failure, actions))
                announce(self, str(failure))

        self._job.cancel()
        clear(self._problem)
        self._say(f"Asking {self._name}…")
        job = self._job = self._worker.start(
            lambda _, cancel: work(cancel), done, on_failure=failed
        )

    def _say(self, text: str) -> None:
        self._status.setText(text)
        announce(self, text)

    def _open_tools(self) -> None:
        self.reject()
        self.manage_requested.emit()
