"""The left-hand panel: saved chats, search, the bin, and the way to other pages."""

from datetime import date
from functools import partial

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QAbstractButton, QLineEdit, QSizePolicy

from desktop.chat import settings
from desktop.common.text_input import well_formed
from desktop.store.purging import DAYS_IN_BIN
from desktop.store.records import Chat
from desktop.store.search import Found, search
from desktop.ui.history.chat_list import ChatList, ChatListEntry
from desktop.ui.history.organiser import Organiser
from desktop.ui.widgets import STRETCH, Button, Frame, Label, add_action, column, new_menu, row

_SEARCH_DELAY_MS = 120
_PAGE = 60
_PERIODS = ((0, "Today"), (1, "Yesterday"), (7, "Previous 7 days"), (30, "Previous 30 days"))


def _period(chat: Chat) -> str:
    age = (date.today() - date.fromtimestamp(max(chat.updated_at, 86400))).days
    return next((name for days, name in _PERIODS if age <= days), "Older")


class Sidebar(Frame):
    chat_chosen = Signal(str, object, str)  # with the message and the words that a search found

    def __init__(self, organiser: Organiser) -> None:
        super().__init__("left")
        self._organiser, self._chats, self._settings = (
            organiser,
            organiser.chats,
            organiser.settings,
        )
        self._open_id: str | None = None
        self._most, self._has_more = _PAGE, False
        self.new_chat = Button("New chat", None, "nav", "new")
        keys = QKeySequence(QKeySequence.StandardKey.New)
        hint = Label(keys.toString(QKeySequence.SequenceFormat.NativeText), "small")
        self.new_chat.setLayout(row(STRETCH, hint, margins=(0, 0, 10, 0)))
        self.search = QLineEdit(placeholderText="Search chats", clearButtonEnabled=True)
        self.search.setAccessibleName("Search chats")
        for clear_button in self.search.findChildren(QAbstractButton):
            clear_button.setAccessibleName("Clear the search")
        self.list = ChatList()
        self._note = Label("", "small", wraps=True)
        self._note.setContentsMargins(10, 10, 10, 0)
        self._empty_bin = Button("Empty the bin…", organiser.ask_to_empty_bin, "quiet")
        self.bin = Button("Bin", self.refresh, "nav", "bin")
        self.models = Button("Models", None, "nav", "models")
        self.downloading = Label("", "small")
        self.models.setLayout(row(STRETCH, self.downloading, margins=(0, 0, 10, 0)))
        self.settings = Button("Settings", None, "nav", "settings")
        self.tools = Button("Tools", None, "nav", "tools")
        self.api = Button("Local API", None, "nav", "api")
        self.serving = Label("", "good")
        self.api.setLayout(row(STRETCH, self.serving, margins=(0, 0, 10, 0)))
        self.computers = Button("Computers", None, "nav", "computers")
        self.sharing = Label("", "good")
        self.computers.setLayout(row(STRETCH, self.sharing, margins=(0, 0, 10, 0)))
        self.pages = (self.models, self.tools, self.api, self.computers, self.settings)
        for button in (self.new_chat, self.bin, *self.pages):
            button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            button.setCheckable(button is not self.new_chat)
        top = (self.new_chat, 4, self.search, self._note, self.list, self._empty_bin)
        self.setLayout(column(*top, self.bin, *self.pages, spacing=2, margins=(10, 10, 10, 10)))

        self._search_timer = QTimer(self, singleShot=True, interval=_SEARCH_DELAY_MS)
        self._search_timer.timeout.connect(self.refresh)
        self.search.textChanged.connect(lambda: self._search_timer.start())
        self.search.returnPressed.connect(self._open_first)
        self.list.itemSelectionChanged.connect(self._open_selected)
        self.list.itemClicked.connect(self._activate)
        self.list.customContextMenuRequested.connect(self._show_menu)
        self.list.verticalScrollBar().valueChanged.connect(self._list_more)
        organiser.changed.connect(self.refresh)
        keyed = {
            Qt.Key.Key_Delete: self._delete_selected,
            Qt.Key.Key_Backspace: self._delete_selected,
            Qt.Key.Key_F2: self._rename_selected,
            Qt.Key.Key_Return: self._activate,
        }
        for key, call in keyed.items():
            QShortcut(key, self.list, call).setContext(Qt.ShortcutContext.WidgetShortcut)

    @property
    def _query(self) -> str:
        return well_formed(self.search.text()).strip()

    def refresh(self) -> None:
        has_binned = bool(self._chats.binned(1))
        self.bin.setChecked(self.bin.isChecked() and has_binned and not self._query)
        self.bin.setVisible(has_binned)
        self._empty_bin.setVisible(self.bin.isChecked())
        self._has_more = False
        if query := self._query:
            self._organiser.worker.start(
                lambda *_: search(self._chats, query), partial(self._show_found, query)
            )
        elif self.bin.isChecked():
            note = f"Chats stay in the bin for {DAYS_IN_BIN} days of use. Click one to restore it."
            self._show(self._entries(self._chats.binned(self._most)), note)
        else:
            entries = self._filed()
            self._show(entries, "" if entries else "Your chats will be listed here.")

    def mark_open(self, chat_id: str | None) -> None:
        self._open_id = chat_id
        self.list.mark(chat_id)

    def _entries(self, chats: list[Chat], indented: bool = False) -> list[ChatListEntry]:
        self._has_more |= len(chats) == self._most
        return [ChatListEntry("chat", chat.title, chat.id, indented=indented) for chat in chats]

    def _filed(self) -> list[ChatListEntry]:
        entries = self._entries(self._chats.pinned())
        entries[:0] = [ChatListEntry("heading", "Pinned")] if entries else []
        closed = self._settings.get(settings.CLOSED_FOLDERS)
        for index, folder in enumerate(self._chats.folders()):
            entries += [ChatListEntry("heading", "Folders")] if not index else []
            entries.append(ChatListEntry("folder", folder, is_open=folder not in closed))
            if folder not in closed:
                entries += self._entries(self._chats.in_folder(folder, self._most), indented=True)
        loose, period = self._chats.in_folder("", self._most), None
        for chat, entry in zip(loose, self._entries(loose), strict=True):
            if period != (period := _period(chat)):
                entries.append(ChatListEntry("heading", period))
            entries.append(entry)
        return entries

    def _show_found(self, query: str, found: list[Found]) -> None:
        if query == self._query:
            entries = [
                ChatListEntry("chat", each.chat.title, each.chat.id, found=each) for each in found
            ]
            self._show(entries, "" if found else "No chat mentions that.")
            self.list.mark(None)  # so that a click on the open chat goes to its match

    def _show(self, entries: list[ChatListEntry], note: str) -> None:
        self._note.show_text(note)
        self.list.show_entries(entries)
        self.list.mark(self._open_id)

    def _list_more(self, value: int) -> None:
        if self._has_more and value and value >= self.list.verticalScrollBar().maximum() - 200:
            self._most, self._has_more = self._most * 2, False
            QTimer.singleShot(0, self, self.refresh)

    def _open_first(self) -> None:
        if self._query and self.list.entries:
            self.list.setCurrentRow(0)

    def _open_selected(self) -> None:
        if (entry := self.list.current) and entry.chat_id and not self.bin.isChecked():
            found = entry.found
            words = found.snippet[slice(*found.match)] if found else ""
            self.chat_chosen.emit(entry.chat_id, found and found.message_id, words)

    def _activate(self) -> None:
        if not (entry := self.list.current):
            return
        if entry.kind == "folder":
            closed, row_number = (
                set(self._settings.get(settings.CLOSED_FOLDERS)),
                self.list.currentRow(),
            )
            self._settings.set(settings.CLOSED_FOLDERS, sorted(closed ^ {entry.text}))
            self.refresh()
            self.list.setCurrentRow(row_number)
        elif self.bin.isChecked():
            self.bin.setChecked(False)
            self._organiser.restore(entry.chat_id)

    def _delete_selected(self) -> None:
        if (entry := self.list.current) and entry.chat_id:
            self._organiser.delete(entry.chat_id)

    def _rename_selected(self) -> None:
        if (entry := self.list.current) and entry.chat_id:
            self._organiser.ask_to_rename(entry.chat_id)
        elif entry:
            self._organiser.ask_to_rename_folder(entry.text)

    def _show_menu(self, position: QPoint) -> None:
        index = self.list.indexAt(position)
        entry = self.list.entries[index.row()] if index.isValid() else self.list.current
        if not entry or entry.kind == "heading":
            return
        menu, organiser = new_menu(self), self._organiser
        if entry.kind == "folder":
            add_action(menu, "Rename folder…", partial(organiser.ask_to_rename_folder, entry.text))
            add_action(
                menu,
                "Remove folder, and keep its chats",
                partial(organiser.rename_folder, entry.text, ""),
            )
        elif self.bin.isChecked():
            add_action(menu, "Restore", partial(organiser.restore, entry.chat_id))
        else:
            organiser.fill_menu(menu, entry.chat_id)
        menu.popup(self.list.viewport().mapToGlobal(position))
