"""The sidebar's list: headings, folders, chats, and search results with their snippets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from PySide6.QtCore import (
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSignalBlocker,
    QSize,
    Qt,
)
from PySide6.QtGui import (
    QColor,
    QCursor,
    QFont,
    QPainter,
    QPen,
    QTextCharFormat,
    QTextLayout,
    QTextLine,
)
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from desktop.store.search import Found
from desktop.ui.theme import colours
from desktop.ui.theme.icons import icon

_Index = QModelIndex | QPersistentModelIndex
_SNIPPET_LINES, _SNIPPET_LINE_HEIGHT = 2, 16


@dataclass(frozen=True)
class ChatListEntry:
    kind: Literal["heading", "folder", "chat"]
    text: str
    chat_id: str = ""
    is_open: bool = False  # a folder
    indented: bool = False
    found: Found | None = None


class _EntryPainter(QStyledItemDelegate):
    def __init__(self, owner: "ChatList") -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        found = self._owner.entries[index.row()].found
        return QSize(
            100, 34 + _SNIPPET_LINES * _SNIPPET_LINE_HEIGHT * bool(found and found.snippet)
        )

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        owner, theme, area = self._owner, colours(), option.rect
        entry = owner.entries[index.row()]
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        # Asked of the list, because `option.state` costs start-up all of QStyle's enumerations.
        selected = owner.selectionModel().isSelected(index) and entry.kind == "chat"
        by_keyboard = owner.window().testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
        focused = by_keyboard and owner.hasFocus() and owner.currentRow() == index.row()
        hovered = owner.underMouse() and area.contains(
            owner.viewport().mapFromGlobal(QCursor.pos())
        )
        if entry.kind != "heading" and (selected or focused or hovered):
            painter.setPen(QPen(QColor(theme.accent)) if focused else QPen(Qt.PenStyle.NoPen))
            painter.setBrush(QColor(theme.soft if selected else theme.line))
            painter.drawRoundedRect(area.adjusted(1, 1, -1, -1), 8, 8)
        left = area.left() + (30 if entry.indented or entry.kind == "folder" else 10)
        line = QRect(left, area.top() + 6 * (entry.kind == "heading"), area.right() - left - 6, 34)
        font = QFont(self._owner.font())
        if entry.kind == "heading":
            font.setPixelSize(12)
            font.setWeight(QFont.Weight.DemiBold)
        elif entry.kind == "folder":
            icon("down" if entry.is_open else "right", theme.muted).paint(
                painter, area.left() + 8, area.top() + 9, 16, 16
            )
        painter.setFont(font)
        painter.setPen(QColor(theme.muted if entry.kind == "heading" else theme.text))
        text = painter.fontMetrics().elidedText(
            entry.text[:200], Qt.TextElideMode.ElideRight, line.width()
        )
        painter.drawText(line, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)
        if entry.found and entry.found.snippet:
            self._paint_snippet(painter, entry.found, line.translated(0, 28))
        painter.restore()

    def _paint_snippet(self, painter: QPainter, found: Found, area: QRect) -> None:
        font = QFont(self._owner.font())
        font.setPixelSize(12)
        start, end = (len(found.snippet[:at].encode("utf-16-le")) // 2 for at in found.match)
        style = QTextCharFormat()
        style.setFontWeight(QFont.Weight.DemiBold)
        style.setForeground(QColor(colours().text))
        strong = QTextLayout.FormatRange()
        strong.start, strong.length, strong.format = start, end - start, style
        layout = QTextLayout(found.snippet, font)
        layout.setFormats([strong])
        layout.beginLayout()
        lines: list[QTextLine] = []
        while len(lines) < _SNIPPET_LINES and (line := layout.createLine()).isValid():
            line.setLineWidth(area.width())
            lines.append(line)
        layout.endLayout()
        painter.setPen(QColor(colours().muted))
        for number, line in enumerate(lines):
            line.draw(painter, area.translated(0, number * _SNIPPET_LINE_HEIGHT).topLeft())


class ChatList(QListWidget):
    def __init__(self) -> None:
        super().__init__()
        self.entries: Sequence[ChatListEntry] = []
        self.setAccessibleName("Chats")
        self.setItemDelegate(_EntryPainter(self))
        self.setMouseTracking(True)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)

    @property
    def current(self) -> ChatListEntry | None:
        return self.entries[self.currentRow()] if self.selectedItems() else None

    def show_entries(self, entries: Sequence[ChatListEntry]) -> None:
        if entries == self.entries:
            return
        scrolled = self.verticalScrollBar().value()
        with QSignalBlocker(self):
            self.clear()
            self.entries = entries
            for entry in entries:
                item = QListWidgetItem(entry.text, self)
                if entry.kind == "heading":
                    item.setFlags(Qt.ItemFlag.NoItemFlags)
                about = entry.found.snippet if entry.found else ""
                if entry.kind == "folder":
                    about = "Open folder" if entry.is_open else "Closed folder"
                item.setData(Qt.ItemDataRole.AccessibleDescriptionRole, about)
            self.doItemsLayout()
            self.verticalScrollBar().setValue(scrolled)

    def mark(self, chat_id: str | None) -> None:
        row = next((n for n, entry in enumerate(self.entries) if entry.chat_id == chat_id), None)
        with QSignalBlocker(self):
            self.setAutoScroll(False)
            self.clearSelection()
            if row is not None:
                self.setCurrentRow(row, QItemSelectionModel.SelectionFlag.ClearAndSelect)
            self.setAutoScroll(True)
