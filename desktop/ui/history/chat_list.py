"""The sidebar's list: selecting, the keyboard, the mouse, and dragging chats."""

from collections.abc import Sequence

from PySide6.QtCore import (
    QEvent,
    QItemSelection,
    QItemSelectionModel,
    QMimeData,
    QPoint,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import (
    QContextMenuEvent,
    QDrag,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDragMoveEvent,
    QDropEvent,
    QFocusEvent,
    QKeyEvent,
    QMouseEvent,
)
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from desktop.ui.history.entry_painter import MARK_WORDS, PaintedList, control_at
from desktop.ui.history.outline import ChatListEntry, Key, Place

_CHATS_TYPE = "application/x-homespun-chats"
_PICKING = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
_Selecting = QItemSelectionModel.SelectionFlag
_NO_PROJECT = ChatListEntry("heading", "", place=Place())  # the room below the last row


def _item_for(entry: ChatListEntry) -> QListWidgetItem:
    item = QListWidgetItem(entry.text)
    if not entry.chat_id:
        is_heading = entry.kind == "heading"
        item.setFlags(Qt.ItemFlag.NoItemFlags if is_heading else Qt.ItemFlag.ItemIsEnabled)
    if entry.mark:
        item.setData(Qt.ItemDataRole.AccessibleTextRole, f"{entry.text}, {MARK_WORDS[entry.mark]}")
    if entry.kind == "project":
        state = (", unfolded" if entry.is_unfolded else ", folded") if entry.place else ""
        item.setData(Qt.ItemDataRole.AccessibleDescriptionRole, f"Project{state}")
    elif about := entry.found.snippet if entry.found else entry.project and f"In {entry.project}":
        item.setData(Qt.ItemDataRole.AccessibleDescriptionRole, about)
    return item


def _shared_start(old: Sequence[ChatListEntry], new: Sequence[ChatListEntry]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


class ChatList(PaintedList):
    chosen = Signal(object)  # each of these with its entry
    fold_requested = Signal(object)
    new_chat_requested = Signal(object)
    rename_requested = Signal(object)
    delete_requested = Signal(object)
    menu_requested = Signal(object, QPoint)
    dropped = Signal(list, object)  # the chats' ids, and the entry that they were dropped on

    def __init__(self) -> None:
        super().__init__()
        self._rows: dict[Key, int] = {}
        self._aimed_at: Key | None = None  # by a menu or a drag
        self._dragged: list[str] = []
        self._pressed: Key | None = None
        self._by_keyboard = False
        self._is_picking = False  # so a change of the selection opens nothing
        self.setAccessibleName("Chats")
        self.setMouseTracking(True)
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setDragDropMode(QListWidget.DragDropMode.DragDrop)
        self.setDropIndicatorShown(False)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.itemSelectionChanged.connect(self._follow_selection)

    @property
    def current(self) -> ChatListEntry | None:
        return self.entries[row] if (row := self.currentRow()) >= 0 else None

    @property
    def selected(self) -> list[ChatListEntry]:
        rows = sorted(index.row() for index in self.selectedIndexes())
        return [self.entries[row] for row in rows]

    @property
    def ringed_key(self) -> Key | None:
        current = self.current if self._by_keyboard and self.hasFocus() else None
        return self._aimed_at or (current.key if current else None)

    def row_of(self, key: Key | None) -> int | None:
        return self._rows.get(key) if key else None

    def with_selected(self, entry: ChatListEntry) -> list[str]:
        """The chats that an action on that row is for. The temporary one is never among them."""
        selected = self.selected
        return [
            each.chat_id
            for each in (selected if entry in selected else [entry])
            if each.kind in ("chat", "binned")
        ]

    def show_entries(self, entries: Sequence[ChatListEntry]) -> None:
        """Only the rows that differ are made again, and the selection stays."""
        if entries == (old := self.entries):
            return
        selected, current = [each.key for each in self.selected], self.current
        scrolled, was_at = self.verticalScrollBar().value(), self.currentRow()
        start = _shared_start(old, entries)
        end = _shared_start(old[start:][::-1], entries[start:][::-1])
        was_picking, self._is_picking = self._is_picking, True
        self.setAutoScroll(False)
        self.clearSelection()
        self.model().removeRows(start, len(old) - start - end)
        self.entries, self._rows = entries, {each.key: n for n, each in enumerate(entries)}
        self.setUniformItemSizes(not (entries and entries[-1].found))
        for row in range(start, len(entries) - end):
            self.insertItem(row, _item_for(entries[row]))
        if current and current.key in self._rows:
            self.go_to(self._rows[current.key])
        elif current:  # never onto a project, which a second Delete would remove
            chats = [row for row, each in enumerate(entries) if each.chat_id]
            self.go_to(min(chats, key=lambda row: abs(row - was_at), default=-1))
        self._select([key for key in selected if key in self._rows])
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)
        self.setAutoScroll(True)
        self._is_picking = was_picking
        if not self.selectedIndexes() and not (self.hasFocus() and current and not current.chat_id):
            self._select_open()

    def mark(self, key: Key | None) -> None:
        """The chat or the project that is on screen."""
        if key != self.open_key:
            self.open_key = key
            self._select_open()
            if (row := self.row_of(key)) is not None and self.isVisible():
                self.scrollToItem(self.item(row))

    def go_to(self, row: int) -> None:
        """Moves the keyboard's place, and opens nothing."""
        self.setCurrentRow(row, _Selecting.NoUpdate)

    def aim_at(self, entry: ChatListEntry | None) -> None:
        self._aimed_at = entry.key if entry else None
        self.viewport().update()

    def _select(self, keys: list[Key]) -> None:
        selection = QItemSelection()
        for key in keys:
            index = self.model().index(self._rows[key], 0)
            selection.select(index, index)
        self.selectionModel().select(selection, _Selecting.Select)

    def _select_open(self) -> None:
        was_picking, self._is_picking = self._is_picking, True
        self.setAutoScroll(False)
        self.clearSelection()
        if (row := self.row_of(self.open_key)) is not None:
            self.setCurrentRow(row, _Selecting.ClearAndSelect)
        self.setAutoScroll(True)
        self._is_picking = was_picking
        self.viewport().update()

    def _follow_selection(self) -> None:
        indexes = self.selectedIndexes()
        self.has_several = len(indexes) > 1
        self.viewport().update()
        if len(indexes) == 1 and not self._is_picking:
            self.chosen.emit(self.entries[indexes[0].row()])

    def _entry_at(self, point: QPoint) -> ChatListEntry | None:
        return self.entries[index.row()] if (index := self.indexAt(point)).isValid() else None

    def _area_of(self, entry: ChatListEntry) -> QRect:
        return self.visualItemRect(self.item(self._rows[entry.key]))

    def _ask_for_menu(self, entry: ChatListEntry, point: QPoint) -> None:
        self.menu_requested.emit(entry, self.viewport().mapToGlobal(point))

    def focusInEvent(self, event: QFocusEvent) -> None:
        reasons = Qt.FocusReason
        self._by_keyboard |= event.reason() in (reasons.TabFocusReason, reasons.BacktabFocusReason)
        super().focusInEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self._by_keyboard, key, entry = True, event.key(), self.current
        self.viewport().update()
        if key == Qt.Key.Key_Escape and self.has_several:
            self._select_open()
        elif key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            # The chat that is current after a deletion is not selected, and so is safe.
            target = next(iter(self.selected), entry if entry and not entry.chat_id else None)
            if target and not event.isAutoRepeat():
                self.delete_requested.emit(target)
        elif entry and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.chosen.emit(entry)
        elif entry and key == Qt.Key.Key_F2:
            self.rename_requested.emit(entry)
        elif entry and key in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._fold_by_key(entry, unfolds=key == Qt.Key.Key_Right)
        else:
            self._is_picking = bool(event.modifiers() & _PICKING) or key == Qt.Key.Key_Space
            super().keyPressEvent(event)
            self._is_picking = False

    def _fold_by_key(self, entry: ChatListEntry, unfolds: bool) -> None:
        if entry.kind == "project" and entry.place and entry.is_unfolded != unfolds:
            self.fold_requested.emit(entry)
        elif entry.project and not unfolds:
            self.setCurrentRow(self._rows["project", entry.project], _Selecting.Clear)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._by_keyboard, self._pressed, point = False, None, event.position().toPoint()
        entry = self._entry_at(point)
        if event.button() != Qt.MouseButton.LeftButton or not entry or entry.kind == "heading":
            return
        control = control_at(entry, area := self._area_of(entry), point)
        if event.modifiers() & _PICKING or not control:
            self._pressed, self._is_picking = entry.key, True
            super().mousePressEvent(event)
            self._is_picking = False
        elif control == "menu":
            self._ask_for_menu(entry, QPoint(point.x(), area.bottom()))
        else:
            (self.fold_requested if control == "fold" else self.new_chat_requested).emit(entry)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointer = event.position().toPoint()
        self.viewport().update()
        if self._pressed and self._pressed[0] == "chat":  # from any other row, it would select
            self._is_picking = True
            super().mouseMoveEvent(event)
            self._is_picking = False

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """A chat opens here, and not on the press, so that it can be dragged unopened."""
        pressed, self._pressed = self._pressed, None
        if pressed:
            self._is_picking = True
            super().mouseReleaseEvent(event)
            self._is_picking = False
            entry = self._entry_at(event.position().toPoint())
            if entry and entry.key == pressed and not event.modifiers() & _PICKING:
                self.chosen.emit(entry)

    def leaveEvent(self, event: QEvent) -> None:
        self.pointer = None
        self.viewport().update()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() == QContextMenuEvent.Reason.Mouse:
            if entry := self._entry_at(event.pos()):
                self._ask_for_menu(entry, event.pos())
        elif entry := self.current:
            self.scrollToItem(self.currentItem())
            self._ask_for_menu(entry, self._area_of(entry).center())

    def startDrag(self, actions: Qt.DropAction) -> None:
        self._pressed = self.pointer = None
        self._dragged = [each.chat_id for each in self.selected if each.kind == "chat"]
        if self._dragged and (entry := self.current):
            data, drag = QMimeData(), QDrag(self)
            data.setData(_CHATS_TYPE, b"")
            drag.setMimeData(data)
            drag.setPixmap(self.viewport().grab(self._area_of(entry)))
            drag.setHotSpot(QPoint(-12, -12))  # beside the pointer, so that the target shows
            drag.exec(Qt.DropAction.MoveAction)
        self._dragged = []
        self.aim_at(None)
        if not self.has_several:
            self._select_open()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Files are left to the window."""
        event.setAccepted(bool(self._dragged) and event.mimeData().hasFormat(_CHATS_TYPE))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        super().dragMoveEvent(event)  # which scrolls at the edges
        target = self._drop_target(event)
        self.aim_at(target)
        event.setAccepted(target is not None)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        super().dragLeaveEvent(event)
        self.aim_at(None)

    def dropEvent(self, event: QDropEvent) -> None:
        target = self._drop_target(event)
        super().dragLeaveEvent(QDragLeaveEvent())  # which stops the scrolling
        event.setAccepted(target is not None)
        if target:
            self.dropped.emit(self._dragged, target)

    def _drop_target(self, event: QDropEvent) -> ChatListEntry | None:
        """The row that heads the place under the pointer."""
        if not (entry := self._entry_at(event.position().toPoint())):
            return _NO_PROJECT if any(each.place for each in self.entries) else None
        if entry.kind == "all_projects":
            return entry
        if entry.place is None:
            return None
        above = self.entries[self._rows[entry.key] :: -1]
        return next(each for each in above if each.kind in ("heading", "project"))
