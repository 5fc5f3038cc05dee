"""The list of a project's chats."""

from datetime import date, datetime

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPen
from PySide6.QtWidgets import QListWidget, QStyledItemDelegate, QStyleOptionViewItem

from desktop.store.listing import ListedChat, in_project
from desktop.ui.history.organiser import Organiser
from desktop.ui.theme import colours
from desktop.ui.widgets import new_menu

_Index = QModelIndex | QPersistentModelIndex
_PAGE = 100  # chats, and as many again each time that the end is reached
_ROW_HEIGHT = 34


class _RowPainter(QStyledItemDelegate):
    def __init__(self, owner: "ProjectChats") -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return QSize(100, _ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        owner, theme, metrics = self._owner, colours(), painter.fontMetrics()
        chat, line = owner.listed[index.row()], option.rect.adjusted(10, 0, -10, 0)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        is_focused = owner.hasFocus() and owner.currentRow() == index.row()
        if is_focused or option.state & option.state.State_MouseOver:
            painter.setPen(QPen(QColor(theme.accent)) if is_focused else QPen(Qt.PenStyle.NoPen))
            painter.setBrush(QColor(theme.panel))
            painter.drawRoundedRect(option.rect.adjusted(1, 1, -1, -1), 8, 8)
        when, middle = _when(chat.updated_at), Qt.AlignmentFlag.AlignVCenter
        painter.setPen(QColor(theme.muted))
        painter.drawText(line, middle | Qt.AlignmentFlag.AlignRight, when)
        room = line.width() - metrics.horizontalAdvance(when) - 16
        title = metrics.elidedText(chat.title[:200], Qt.TextElideMode.ElideRight, room)
        painter.setPen(QColor(theme.text))
        painter.drawText(line, middle | Qt.TextFlag.TextSingleLine, title)
        painter.restore()


def _when(seconds: float) -> str:
    then, today = datetime.fromtimestamp(seconds), date.today()
    if then.date() == today:
        return f"{then:%H:%M}"
    return f"{then.day} {then:%b}" + f" {then.year}" * (then.year != today.year)


class ProjectChats(QListWidget):
    chosen = Signal(str)

    def __init__(self, organiser: Organiser) -> None:
        super().__init__()
        self._organiser, self._project, self._most = organiser, "", _PAGE
        self.listed: list[ListedChat] = []
        self.setAccessibleName("Chats in this project")
        self.setItemDelegate(_RowPainter(self))
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.clicked.connect(self._choose)
        self.customContextMenuRequested.connect(self._show_menu)
        self.verticalScrollBar().valueChanged.connect(self._list_more_at_the_end)

    def sizeHint(self) -> QSize:
        return QSize(100, min(len(self.listed), 4) * _ROW_HEIGHT + 2 * self.frameWidth())

    minimumSizeHint = sizeHint  # noqa: N815

    def show_project(self, name: str) -> None:
        if name != self._project:
            self._project, self._most = name, _PAGE
        listed = in_project(self._organiser.chats, name, self._most)
        if listed[: len(self.listed)] != self.listed:
            self.listed = []
            self.clear()
        shown, self.listed = len(self.listed), listed
        self.addItems([chat.title for chat in listed[shown:]])
        self.updateGeometry()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid():
            self.chosen.emit(self.listed[index.row()].id)

    def _show_menu(self, at: QPoint) -> None:
        if (index := self.indexAt(at)).isValid():
            self._organiser.fill_menu(menu := new_menu(self), self.listed[index.row()].id)
            menu.popup(self.viewport().mapToGlobal(at))

    def _list_more_at_the_end(self, value: int) -> None:
        if value == self.verticalScrollBar().maximum() and len(self.listed) == self._most:
            self._most += _PAGE
            self.show_project(self._project)
