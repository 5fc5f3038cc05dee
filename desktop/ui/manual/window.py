"""The manual's window: contents, a page, and find across all the pages."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QListWidgetItem, QWidget

from desktop.common.text_input import well_formed
from desktop.markdown import manual
from desktop.markdown.manual import Page
from desktop.ui.commands import Command
from desktop.ui.manual import shortcuts
from desktop.ui.manual.page_view import PageView
from desktop.ui.notices import announce
from desktop.ui.text.text_list import Place
from desktop.ui.widgets import STRETCH, Button, Frame, Label, column, row
from desktop.ui.worker import Worker

_TYPING_PAUSE_MS = 150
Standard = QKeySequence.StandardKey


class Spot(NamedTuple):
    page: str
    piece: int = 0
    occurrence: int = 0  # of what is sought


class ManualWindow(QDialog):
    """Beside the main window, so that one can read and try at once."""

    def __init__(self, owner: QWidget, commands: Sequence[Command], worker: Worker) -> None:
        super().__init__(owner)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Homespun manual")
        self.resize(min(1080, owner.width() - 40), min(780, owner.height() - 40))
        self._shortcuts = shortcuts.shortcuts_page(commands)
        self._titles = manual.contents() | {shortcuts.NAME: self._shortcuts.title}
        self._listed: list[Spot] = []
        self._visited: list[Spot] = []
        self._matches: list[Spot] = []
        self._at = 0
        self.contents, self.view = QListWidget(), PageView()
        self.contents.setAccessibleName("Contents")
        self.contents.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.field, self.count = QLineEdit(placeholderText="Find in the manual"), Label("", "small")
        self.field.setAccessibleName("Find in the manual")
        self._back = Button("", self.go_back, "quiet", "left", "Back")
        self._back.setEnabled(False)
        self._lay_out()
        self._connect()
        names = list(manual.contents())  # find needs them all
        worker.start(lambda *_: [*map(manual.read_page, names)], lambda _: None)

    def _lay_out(self) -> None:
        left = Frame("left", column(self.contents, margins=(8, 8, 4, 8)))
        left.setFixedWidth(232)
        steps = (
            Button("", lambda: self.step(-1), "quiet", "up", "Previous match"),
            Button("", lambda: self.step(1), "quiet", "down", "Next match"),
        )
        self.field.setFixedWidth(260)
        top = row(self._back, STRETCH, self.count, self.field, *steps, margins=(10, 8, 10, 8))
        self.setLayout(row(left, column(Frame("top", top), self.view, spacing=0), spacing=0))
        for button in (self._back, *steps):
            button.setAutoDefault(False)  # Enter is for the field

    def _connect(self) -> None:
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._pause.timeout.connect(self._search)
        self.field.textChanged.connect(lambda: self._pause.start())
        self.field.returnPressed.connect(lambda: self.step(1))
        self.contents.currentRowChanged.connect(lambda at: self._visit(self._listed[at]))
        self.contents.itemClicked.connect(
            lambda: self._show(self._listed[self.contents.currentRow()])
        )
        self.view.page_requested.connect(self.go_to)
        for key, call in (
            (Standard.Find, self._focus_field),
            (Standard.FindNext, lambda: self.step(1)),
            (Standard.FindPrevious, lambda: self.step(-1)),
            (Standard.Back, self.go_back),
            (Standard.Close, self.close),
        ):
            QShortcut(key, self).activated.connect(call)
        QShortcut(QKeySequence("Shift+Return"), self).activated.connect(lambda: self.step(-1))

    def go_to(self, link: str) -> None:
        name, _, anchor = link.partition("#")
        anchors = [piece.anchor for piece in self._page(name).pieces]
        self._visit(Spot(name, anchors.index(anchor) if anchor and anchor in anchors else 0))

    def go_back(self) -> None:
        if self._visited:
            self._show(self._visited.pop())

    def step(self, by: int) -> None:
        if self._pause.isActive():
            self._search()
        elif self._matches:
            self._show_match((self._at + by) % len(self._matches))

    def _page(self, name: str) -> Page:
        return self._shortcuts if name == shortcuts.NAME else manual.read_page(name)

    @property
    def _here(self) -> Spot | None:
        return Spot(self.view.page.name, self.view.index_at(0)) if self.view.page else None

    def _visit(self, spot: Spot) -> None:
        if (here := self._here) and here != spot:
            self._visited.append(here)
        self._show(spot)

    def _show(self, spot: Spot) -> None:
        is_another = not self.view.page or self.view.page.name != spot.page
        self.view.show_page(page := self._page(spot.page), spot.piece)
        self._back.setEnabled(bool(self._visited))
        self.contents.blockSignals(True)
        if is_another:
            self._list_contents(page)
        passed = [n for n, at in enumerate(self._listed) if at.page == spot.page and at <= spot]
        self.contents.setCurrentRow(max(passed, default=-1))
        self.contents.blockSignals(False)

    def _list_contents(self, page: Page) -> None:
        """The open page has its sections under it."""
        self.contents.clear()
        self._listed = []
        for name, title in self._titles.items():
            self._listed.append(Spot(name))
            self.contents.addItem(title)
            for at, piece in enumerate(page.pieces if name == page.name else ()):
                if piece.level == 2:
                    self._listed.append(Spot(name, at))
                    item = QListWidgetItem(f"\u2003{piece.text}", self.contents)
                    (font := self.contents.font()).setPixelSize(12)
                    item.setFont(font)

    def _focus_field(self) -> None:
        self.field.selectAll()
        self.field.setFocus()

    def _search(self) -> None:
        self._pause.stop()
        sought, here = well_formed(self.field.text()).lower(), self._here
        self._matches = [
            Spot(name, at, occurrence)
            for name in (self._titles if sought.strip() else ())
            for at, piece in enumerate(self._page(name).pieces)
            for occurrence in range(piece.text.lower().count(sought))
        ]
        if not self._matches:
            self.view.mark("", None)
            self.count.setText("Not found" if sought else "")
            announce(self, self.count.text())
            return
        on_this_page = (n for n, at in enumerate(self._matches) if here and at.page == here.page)
        self._show_match(next(on_this_page, 0))

    def _show_match(self, index: int) -> None:
        self._at, spot, sought = index, self._matches[index], well_formed(self.field.text())
        is_here = self.view.page and self.view.page.name == spot.page
        self._show(spot) if is_here else self._visit(spot)
        found = self.view.rows[spot.piece]
        starts = self.view.matches(found, sought)[spot.occurrence :]
        self.view.mark(sought, Place(found, starts[0] if starts else 0))
        self.count.setText(f"{index + 1:,} of {len(self._matches):,}")
        announce(self, self.count.text())
