"""The command palette: a field and a list over the window."""

from collections.abc import Iterator

from PySide6.QtCore import QEvent, QModelIndex, QObject, QPersistentModelIndex, QSize, Qt, QTimer
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import (
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)
from shiboken6 import isValid

from desktop.common.text_input import well_formed
from desktop.ui.notices import announce
from desktop.ui.palette.choices import Choice, Choices
from desktop.ui.theme import colours
from desktop.ui.theme.icons import icon
from desktop.ui.widgets import Frame, Label, column
from desktop.ui.window import MainWindow

_WIDTH, _TOP, _ROW_HEIGHT, _MOST_ROWS = 600, 64, 34, 10
_LONGEST_QUERY = 200
_FIRST_PAINT_MS = 50
_STEPS = {
    Qt.Key.Key_Up: -1,
    Qt.Key.Key_Backtab: -1,
    Qt.Key.Key_Down: 1,
    Qt.Key.Key_Tab: 1,
    Qt.Key.Key_PageUp: -_MOST_ROWS,
    Qt.Key.Key_PageDown: _MOST_ROWS,
}
Index = QModelIndex | QPersistentModelIndex


class _RowPainter(QStyledItemDelegate):
    def __init__(self, palette: "Palette") -> None:
        super().__init__(palette)
        self._palette = palette

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(1, _ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        choice, theme, area = self._palette.shown[index.row()], colours(), option.rect
        painter.save()
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            is_chosen = option.state & QStyle.StateFlag.State_Selected
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.soft if is_chosen else theme.panel))
            painter.drawRoundedRect(area, 8, 8)
        icon(choice.icon, theme.muted).paint(painter, area.x() + 10, area.center().y() - 7, 16, 16)
        area = area.adjusted(36, 0, -10, 0)
        for text, size, colour, side, room in (
            (choice.note, 12, theme.muted, Qt.AlignmentFlag.AlignRight, area.width() // 2),
            (choice.title, 14, theme.text, Qt.AlignmentFlag.AlignLeft, area.width()),
        ):
            (font := painter.font()).setPixelSize(size)
            painter.setFont(font)
            painter.setPen(QColor(colour))
            metrics, line = painter.fontMetrics(), " ".join(text.split())
            line = metrics.elidedText(line, Qt.TextElideMode.ElideRight, min(room, area.width()))
            painter.drawText(area, side | Qt.AlignmentFlag.AlignVCenter, line)
            area.adjust(0, 0, -metrics.horizontalAdvance(line) - 16, 0)
        painter.restore()


class Palette(Frame):
    """A part of the window and not a popup, in which some systems' input methods do not work.
    It dims nothing, since painting the whole window again would take longer than all the rest.
    """

    def __init__(self, window: MainWindow) -> None:
        super().__init__("floating")
        self.setParent(window)
        self._window = window
        self._choices: Choices | None = None
        self._focused_before: QWidget | None = None
        self.shown: list[Choice] = []
        self._reading: Iterator[bool] = iter(())
        self._reader = QTimer(self, singleShot=True)
        self._reader.timeout.connect(self._read_on)
        self.field = QLineEdit(placeholderText="Type a command, a chat, a project or a model")
        self.field.setAccessibleName("Command palette")
        self.field.setMaxLength(_LONGEST_QUERY)
        self.list = QListWidget()
        self.list.setUniformItemSizes(True)
        self.list.setAccessibleName("Matches")
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setItemDelegate(_RowPainter(self))
        self._nothing = Label("No command, title, project or model matches.", "muted", wraps=True)
        self._nothing.setContentsMargins(10, 6, 10, 6)
        self.setLayout(column(self.field, self.list, self._nothing, margins=(8, 8, 8, 8)))
        self.setFixedWidth(_WIDTH)
        self.field.textChanged.connect(self._match)
        self.list.itemClicked.connect(self._take)
        self.field.installEventFilter(self)

    @classmethod
    def open(cls, window: MainWindow) -> "Palette":
        palette = window.findChild(cls) or cls(window)
        if not palette.isVisible():
            palette._begin()
        return palette

    @property
    def busy(self) -> bool:
        return self._reader.isActive()

    def dismiss(self) -> None:
        if not self._choices:
            return
        self._choices, before = None, self._focused_before
        self._reader.stop()
        self._reading = iter(())
        for watched in (self._window, self._window.windowHandle()):
            watched.removeEventFilter(self)
        if self.field.hasFocus() and before and isValid(before):
            before.setFocus()
        self.hide()
        self.list.clear()
        self.shown = []

    def _begin(self) -> None:
        self._focused_before = self._window.focusWidget()
        self.field.clear()
        self._choices = Choices(self._window)
        self._reading = self._choices.read_titles()
        self._reader.start(_FIRST_PAINT_MS)
        for watched in (self._window, self._window.windowHandle()):
            watched.installEventFilter(self)
        self._place()
        self._match()
        self.raise_()
        self.show()
        self.field.setFocus()

    def _match(self) -> None:
        if not self._choices:
            return
        self.list.clear()
        self.shown = self._choices.matching(well_formed(self.field.text()))
        for choice in self.shown:  # this text is what a screen reader says
            QListWidgetItem(", ".join(filter(None, [choice.title, choice.note])), self.list)
        self.list.setFixedHeight(_ROW_HEIGHT * min(len(self.shown), _MOST_ROWS))
        self.list.setVisible(bool(self.shown))
        self._nothing.setVisible(not self.shown)
        self.adjustSize()
        self._select(0)

    def _read_on(self) -> None:
        if next(self._reading, False):
            self._reader.start(0)
        elif self.field.text() and self.list.currentRow() <= 0:  # not under the person's arrows
            self._match()

    def _select(self, at: int) -> None:
        self.list.setCurrentRow(at)
        announce(self, self.list.item(at).text() if self.shown else self._nothing.text())

    def _step(self, by: int) -> None:
        if count := len(self.shown):
            to = self.list.currentRow() + by
            self._select(to % count if abs(by) == 1 else max(0, min(to, count - 1)))

    def _take(self) -> None:
        if self.shown:
            choice = self.shown[self.list.currentRow()]
            self.dismiss()  # first, so that Paste, say, goes where the focus was
            choice.take()

    def _place(self) -> None:
        self.move((self._window.width() - _WIDTH) // 2, _TOP)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if watched is self._window:
            if kind == QEvent.Type.Resize:
                self._place()
        elif watched is not self.field:  # the window's handle, which gets every click first
            if kind == QEvent.Type.MouseButtonPress and self._is_outside(event):
                self.dismiss()
        elif kind == QEvent.Type.FocusOut and self._window.focusWidget() is not self.field:
            self.dismiss()  # a shortcut has led somewhere else
        elif kind == QEvent.Type.KeyPress and isinstance(event, QKeyEvent):
            return self._press(event.key())
        return False

    def _is_outside(self, click: QEvent) -> bool:
        area = self.geometry()
        return isinstance(click, QMouseEvent) and not area.contains(click.position().toPoint())

    def _press(self, key: int) -> bool:
        if step := next((step for each, step in _STEPS.items() if each == key), 0):
            self._step(step)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._take()
        elif key == Qt.Key.Key_Escape:
            self.dismiss()
        else:
            return False
        return True
