"""The left-hand panel: projects and saved chats, search, the bin, and the way to other pages."""

from functools import partial

from PySide6.QtCore import QPoint, QTimer, Signal
from PySide6.QtGui import QKeySequence, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QBoxLayout, QLineEdit, QMenu

from backends.protocol.failure import Failure
from desktop.chat.activity import Activity
from desktop.common.text_input import well_formed
from desktop.store import listing
from desktop.store.purging import DAYS_IN_BIN
from desktop.store.search import Found, search
from desktop.ui.dialogs import ask_to_choose
from desktop.ui.history.chat_list import ChatList
from desktop.ui.history.nav_button import NavButton
from desktop.ui.history.organiser import Organiser
from desktop.ui.history.outline import ChatListEntry, Outline
from desktop.ui.widgets import Button, Frame, Label, add_action, column, new_menu, row

_ROOMY_HEIGHT, _ROOMY_WIDTH = 720, 220


class Sidebar(Frame):
    chat_chosen = Signal(str, object, str)  # with the message and the words that a search found
    project_chosen = Signal(str)
    new_chat_requested = Signal(str)  # in that project
    temporary_requested = Signal()
    temporary_discarded = Signal()

    def __init__(self, organiser: Organiser) -> None:
        super().__init__("left")
        self._organiser, self._chats = organiser, organiser.chats
        self.activity = Activity(organiser.chats, organiser.settings)
        self._outline = Outline(organiser.chats, organiser.settings)
        self._is_searching = self._is_stale = self._opens_first = self._is_compact = False
        self._lay_out()
        self._connect()

    def _lay_out(self) -> None:
        self.new_chat = NavButton("New chat", "new")
        keys = QKeySequence(QKeySequence.StandardKey.New)
        self.new_chat.status.setText(keys.toString(QKeySequence.SequenceFormat.NativeText))
        temporary = NavButton("New temporary chat", "temporary")
        temporary.set_compact(True)
        temporary.clicked.connect(self.temporary_requested)
        self._new_project = NavButton("New project", "new_project")
        self.search = QLineEdit(placeholderText="Search chats", clearButtonEnabled=True)
        self.search.setAccessibleName("Search chats")
        for clear_button in self.search.findChildren(QAbstractButton):
            clear_button.setAccessibleName("Clear the search")
        self.list = ChatList()
        self._note = Label("", "small", wraps=True)
        self._note.setContentsMargins(10, 10, 10, 0)
        self._empty_bin = Button("Empty the bin…", self._organiser.ask_to_empty_bin, "quiet")
        self.bin = NavButton("Bin", "bin")
        self.models = NavButton("Models", "models")
        self.tools = NavButton("Tools", "tools")
        self.api = NavButton("Local API", "api", "good")
        self.computers = NavButton("Computers", "computers", "good")
        self.settings = NavButton("Settings", "settings")
        self.pages = (self.models, self.tools, self.api, self.computers, self.settings)
        self.downloading, self.serving = self.models.status, self.api.status
        self.sharing = self.computers.status
        for button in (self.bin, *self.pages):
            button.setCheckable(True)
        first = row(self.new_chat, temporary, spacing=0)
        first.setStretch(0, 1)
        self._top = column(first, self._new_project, spacing=0)
        self._bottom = column(self.bin, *self.pages, spacing=0)
        middle = (4, self.search, 2, self._note, self.list, self._empty_bin)
        self.setLayout(column(self._top, *middle, self._bottom, spacing=2, margins=(10,) * 4))

    def _connect(self) -> None:
        organiser, chats = self._organiser, self.list
        self._new_project.clicked.connect(lambda: organiser.ask_for_project())
        self.bin.clicked.connect(self._toggle_bin)
        self.search.textChanged.connect(self._follow_query)
        self.search.returnPressed.connect(self._open_first)
        chats.chosen.connect(self._choose)
        chats.fold_requested.connect(self._fold)
        chats.new_chat_requested.connect(lambda entry: self.new_chat_requested.emit(entry.text))
        chats.rename_requested.connect(self._rename)
        chats.delete_requested.connect(self._delete)
        chats.menu_requested.connect(self._show_menu)
        chats.dropped.connect(self._drop)
        chats.verticalScrollBar().valueChanged.connect(
            lambda: QTimer.singleShot(0, self, self._list_more)
        )
        self.activity.changed.connect(self.refresh)
        organiser.changed.connect(self.refresh)
        organiser.deleted.connect(self.activity.forget)
        organiser.restored.connect(self._leave_bin)
        organiser.duplicated.connect(lambda chat_id: self.chat_chosen.emit(chat_id, None, ""))
        organiser.project_made.connect(self.project_chosen)
        organiser.project_renamed.connect(self._outline.rename)
        organiser.project_removed.connect(self._outline.forget)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (is_compact := self.height() < _ROOMY_HEIGHT) != self._is_compact:
            self._is_compact, directions = is_compact, QBoxLayout.Direction
            for layout in (self._top, self._bottom):
                layout.setDirection(
                    directions.LeftToRight if is_compact else directions.TopToBottom
                )
            self._top.setStretch(0, is_compact)
            for button in (self._new_project, self.bin, *self.pages):
                button.set_compact(is_compact)
            self._outline.is_short = is_compact
            self.refresh()
        self.new_chat.status.setHidden(is_compact or self.width() < _ROOMY_WIDTH)

    @property
    def _query(self) -> str:
        return well_formed(self.search.text()).strip()

    def refresh(self) -> None:
        has_binned = bool(listing.binned(self._chats, 1))
        self.bin.setChecked(self.bin.isChecked() and has_binned and not self._query)
        self.bin.setVisible(has_binned)
        self._empty_bin.setVisible(self.bin.isChecked())
        if self._query:
            self._search()
        elif self.bin.isChecked():
            note = f"Chats stay in the bin for {DAYS_IN_BIN} days of use. Click one to read it."
            self._show(self._outline.binned(), note)
        else:
            entries = self._outline.entries(self.activity.marks)
            self._show(entries, "" if entries else "Your chats will be listed here.")

    def mark_open(self, chat_id: str | None, project: str = "") -> None:
        """The chat that is on screen, or the project whose page is."""
        key = ("chat", chat_id) if chat_id else ("project", project) if project else None
        self._organiser.open_chat = chat_id
        self._outline.open(chat_id)
        self.activity.show(chat_id)
        if project:
            self._outline.visit(project)
        if key and key != self.list.open_key and self.list.row_of(key) is None and not self._query:
            self.refresh()
        self.list.mark(key)

    def show_temporary(self, chat_id: str | None) -> None:
        before, self._outline.temporary = self._outline.temporary, chat_id
        if before != chat_id:
            self.activity.forget(before)
            self.refresh()

    def step(self, direction: int) -> None:
        """Opens the chat below the open one, or with -1 the one above."""
        entries, key = list(self.list.entries), self.list.open_key
        at = self.list.row_of(key)
        if at is None and (unlisted := listing.among(self._chats, [self._outline.open_chat or ""])):
            at = self.list.row_of(("project", unlisted[0].project))  # which is folded
        is_past_end = key is not None and at in (None, len(entries) - 1)
        if is_past_end and self._outline.has_more:
            entries += self._outline.further(self.bin.isChecked())
            at = next((n for n, each in enumerate(entries) if each.key == key), None)
        if at is not None:
            entries = entries[at + 1 :] if direction > 0 else entries[:at][::-1]
        if entry := next((each for each in entries if each.chat_id), None):
            self._choose(entry)

    def _show(self, entries: list[ChatListEntry], note: str) -> None:
        self._note.show_text(note)
        self.list.show_entries(entries)

    def _follow_query(self) -> None:
        self._opens_first = False
        self.refresh()
        self.list.scrollToTop()

    def _search(self) -> None:
        """One search at a time. What was typed meanwhile is searched for next."""
        if self._is_searching:
            self._is_stale = True
            return
        self._is_searching, self._is_stale, query = True, False, self._query
        end = partial(self._show_found, query)
        self._organiser.worker.start(lambda *_: search(self._chats, query), end, on_failure=end)

    def _show_found(self, query: str, found: list[Found] | Failure) -> None:
        self._is_searching = False
        if query == self._query and isinstance(found, Failure):
            self._show([], str(found))
        elif query == self._query and not isinstance(found, Failure):
            projects = listing.projects(self._chats, query)
            entries = self._outline.found(projects, found, self.activity.marks)
            self._show(entries, "" if entries else "No chat mentions that.")
        if self._is_stale and self._query:
            self._search()
        elif self._opens_first:
            self._open_first()

    def _open_first(self) -> None:
        self._opens_first = self._is_searching
        if self._query and self.list.entries and not self._is_searching:
            self._choose(self.list.entries[0])

    def _list_more(self) -> None:
        bar = self.list.verticalScrollBar()
        if self._outline.has_more and bar.value() >= max(1, bar.maximum() - 200):
            self._outline.list_more()
            self.refresh()

    def _toggle_bin(self, is_shown: bool) -> None:
        self.search.clear()
        self.bin.setChecked(is_shown)
        self.refresh()
        self.list.scrollToTop()

    def _leave_bin(self) -> None:
        if self.bin.isChecked():
            self._toggle_bin(False)

    def _choose(self, entry: ChatListEntry) -> None:
        if found := entry.found:
            words = found.snippet[slice(*found.match)]
            self.chat_chosen.emit(entry.chat_id, found.message_id, words)
        elif entry.chat_id and entry.key != self.list.open_key:
            self.chat_chosen.emit(entry.chat_id, None, "")
        elif entry.kind == "project":
            self.project_chosen.emit(entry.text)
        elif entry.kind == "all_projects":
            names = listing.projects(self._chats)
            ask_to_choose(self, "Open a project", names, self.project_chosen.emit)
        elif entry.kind == "more":
            at = self.list.currentRow()
            self._outline.list_more(entry.project)
            self.refresh()
            self.list.go_to(at)

    def _fold(self, entry: ChatListEntry) -> None:
        self._outline.fold(entry.text, entry.is_unfolded)
        self.refresh()

    def _rename(self, entry: ChatListEntry) -> None:
        if entry.kind == "chat":
            self._organiser.ask_to_rename(entry.chat_id)
        elif entry.kind == "project":
            self._organiser.ask_to_rename_project(entry.text)

    def _delete(self, entry: ChatListEntry) -> None:
        if entry.kind == "project":
            self._organiser.remove_project(entry.text)
        elif ids := self.list.with_selected(entry):
            self._organiser.delete(*ids)
        elif entry.kind == "temporary":
            self.temporary_discarded.emit()

    def _drop(self, chat_ids: list[str], target: ChatListEntry) -> None:
        if target.place:
            self._organiser.put(chat_ids, target.place)
        else:  # once the drag has ended, or the dialog would open under its grab
            QTimer.singleShot(0, self, lambda: self._organiser.ask_to_move(*chat_ids))

    def _show_menu(self, entry: ChatListEntry, position: QPoint) -> None:
        menu = new_menu(self)
        self._fill_menu(menu, entry)
        if menu.isEmpty():
            menu.deleteLater()
            return
        self.list.aim_at(entry)
        menu.aboutToHide.connect(lambda: self.list.aim_at(None))
        menu.popup(position)

    def _fill_menu(self, menu: QMenu, entry: ChatListEntry) -> None:
        organiser, name = self._organiser, entry.text
        if entry.kind == "project":
            add_action(menu, "New chat here", partial(self.new_chat_requested.emit, name))
            add_action(menu, "Rename project…", partial(organiser.ask_to_rename_project, name))
            menu.addSeparator()
            remove = partial(organiser.remove_project, name)
            add_action(menu, "Remove project, and keep its chats", remove)
        elif entry.kind == "temporary":
            add_action(menu, "Discard", self.temporary_discarded.emit)
        elif entry.chat_id:
            organiser.fill_menu(menu, *self.list.with_selected(entry))
