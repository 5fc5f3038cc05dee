"""The left-hand panel: saved chats by date, search, and the way to other pages."""

from datetime import date

from PySide6.QtCore import QPoint, QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QFont, QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QSizePolicy

from desktop.store.chats import Chats
from desktop.store.records import Chat
from desktop.ui.widgets import (
    STRETCH,
    Button,
    Frame,
    Label,
    add_action,
    column,
    new_menu,
    row,
)
from desktop.worker import Worker

_ID = Qt.ItemDataRole.UserRole
_SEARCH_DELAY_MS = 150
_PERIODS = ((0, "Today"), (1, "Yesterday"), (7, "Previous 7 days"), (30, "Previous 30 days"))


def _period(chat: Chat) -> str:
    age = (date.today() - date.fromtimestamp(chat.updated_at)).days
    return next((name for days, name in _PERIODS if age <= days), "Older")


class Sidebar(Frame):
    chat_chosen = Signal(str)
    delete_requested = Signal(str)

    def __init__(self, chats: Chats, worker: Worker) -> None:
        super().__init__("left")
        self._chats, self._worker = chats, worker
        self._open_id: str | None = None
        self.new_chat = Button("New chat", None, "nav", "new")
        keys = QKeySequence(QKeySequence.StandardKey.New)
        hint = Label(keys.toString(QKeySequence.SequenceFormat.NativeText), "small")
        self.new_chat.setLayout(row(STRETCH, hint, margins=(0, 0, 10, 0)))
        self.search = QLineEdit(placeholderText="Search chats", clearButtonEnabled=True)
        self.search.setAccessibleName("Search chats")
        self.list = QListWidget()
        self.list.setAccessibleName("Chats")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self._empty = Label("", "small", wraps=True)
        self._empty.setContentsMargins(10, 10, 10, 0)
        self.models = Button("Models", None, "nav", "models")
        self.models.setCheckable(True)
        self.downloading = Label("", "small")
        self.models.setLayout(row(STRETCH, self.downloading, margins=(0, 0, 10, 0)))
        self.settings = Button("Settings", None, "nav", "settings")
        self.settings.setCheckable(True)
        for button in (self.new_chat, self.models, self.settings):
            button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        top = (self.new_chat, 4, self.search, self._empty, self.list)
        self.setLayout(
            column(*top, self.models, self.settings, spacing=2, margins=(10, 10, 10, 10))
        )

        self._search_timer = QTimer(self, singleShot=True, interval=_SEARCH_DELAY_MS)
        self._search_timer.timeout.connect(self.refresh)
        self.search.textChanged.connect(lambda: self._search_timer.start())
        self.list.itemSelectionChanged.connect(self._choose_selected)
        self.list.itemChanged.connect(self._rename)
        self.list.customContextMenuRequested.connect(self._show_menu)
        for key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            shortcut = QShortcut(key, self.list, self._delete_selected)
            shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)

    def refresh(self) -> None:
        query = self.search.text().strip()
        if not query:
            self._show_chats(self._chats.recent(), query)
        else:  # this reads every message
            self._worker.start(
                lambda *_: self._chats.recent(query), lambda found: self._show_chats(found, query)
            )

    def mark_open(self, chat_id: str | None) -> None:
        self._open_id = chat_id
        with QSignalBlocker(self.list):
            self.list.clearSelection()
            for item in map(self.list.item, range(self.list.count())):
                if chat_id and item.data(_ID) == chat_id:
                    self.list.setCurrentItem(item)

    def _show_chats(self, chats: list[Chat], query: str) -> None:
        if query != self.search.text().strip():
            return
        small = QFont(self.font())
        small.setPixelSize(12)
        small.setWeight(QFont.Weight.DemiBold)
        with QSignalBlocker(self.list):
            self.list.clear()
            period = None
            for chat in chats:
                if period != (period := _period(chat)):
                    heading = QListWidgetItem(period, self.list)
                    heading.setFlags(Qt.ItemFlag.NoItemFlags)
                    heading.setFont(small)
                item = QListWidgetItem(chat.title, self.list)
                item.setData(_ID, chat.id)
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        nothing = "No chat mentions that." if query else "Your chats will be listed here."
        self._empty.show_text("" if chats else nothing)
        self.mark_open(self._open_id)

    def _choose_selected(self) -> None:
        for item in self.list.selectedItems():
            self.chat_chosen.emit(item.data(_ID))

    def _delete_selected(self) -> None:
        for item in self.list.selectedItems():
            self.delete_requested.emit(item.data(_ID))

    def _rename(self, item: QListWidgetItem) -> None:
        if title := item.text().strip():
            self._chats.rename(item.data(_ID), title)
        QTimer.singleShot(0, self, self.refresh)  # not while the list is using the item

    def _show_menu(self, position: QPoint) -> None:
        if (item := self.list.itemAt(position)) and (chat_id := item.data(_ID)):
            menu = new_menu(self)
            add_action(menu, "Rename", lambda: self.list.edit(self.list.currentIndex()))
            add_action(menu, "Delete", lambda: self.delete_requested.emit(chat_id))
            menu.popup(self.list.viewport().mapToGlobal(position))
