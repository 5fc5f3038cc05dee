"""A list of models under headings. Rows are painted, so hundreds cost nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import (
    QEvent,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSignalBlocker,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from desktop.models.model import ModelChoice
from desktop.ui.theme import colours

_Index = QModelIndex | QPersistentModelIndex


@dataclass(frozen=True)
class ModelRow:
    """With no choice, it is a heading."""

    title: str
    choice: ModelChoice | None = None
    detail: str = ""
    badge: str = ""
    level: str = "good"


class _RowPainter(QStyledItemDelegate):
    def __init__(self, owner: "ModelList") -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return QSize(100, 60 if self._owner.rows[index.row()].choice else 34)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        entry, theme, state = self._owner.rows[index.row()], colours(), option.state
        area = option.rect.adjusted(12, 10, -12, -10)
        top, bottom = area.adjusted(0, 0, 0, -20), area.adjusted(0, 22, 0, 0)
        painter.save()
        if not entry.choice:
            self._write(painter, area.adjusted(0, 2, 0, 6), entry.title, theme.muted, 12, True)
        else:
            selected = state & QStyle.StateFlag.State_Selected
            if selected or state & QStyle.StateFlag.State_MouseOver:
                focused = (
                    state & QStyle.StateFlag.State_HasFocus
                    and state & QStyle.StateFlag.State_KeyboardFocusChange
                )
                fill = QColor(theme.soft if selected else theme.line)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QColor(theme.accent) if focused else fill)
                painter.setBrush(fill)
                painter.drawRoundedRect(option.rect.adjusted(1, 1, -1, -1), 9, 9)
            taken = self._write(
                painter, top, entry.badge, getattr(theme, entry.level), 12, right=True
            )
            self._write(
                painter, top.adjusted(0, 0, -taken - 8, 0), entry.title, theme.text, 14, True
            )
            self._write(painter, bottom, entry.detail, theme.muted, 12)
        painter.restore()

    def _write(
        self,
        painter: QPainter,
        area: QRect,
        text: str,
        colour: str,
        size: int,
        bold: bool = False,
        right: bool = False,
    ) -> int:
        font = QFont(self._owner.font())
        font.setPixelSize(size)
        font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
        text = QFontMetrics(font).elidedText(text, Qt.TextElideMode.ElideRight, area.width())
        side = Qt.AlignmentFlag.AlignRight if right else Qt.AlignmentFlag.AlignLeft
        painter.setFont(font)
        painter.setPen(QColor(colour))
        painter.drawText(area, side | Qt.AlignmentFlag.AlignVCenter, text)
        return QFontMetrics(font).horizontalAdvance(text)


class ModelList(QListWidget):
    chosen = Signal(object)  # None when the list is empty
    pointer_left = Signal()

    def __init__(self, name: str) -> None:
        super().__init__()
        self.rows: Sequence[ModelRow] = []
        self.choice: ModelChoice | None = None
        self._picked: ModelChoice | None = None  # by the person; the list may not have it yet
        self.setAccessibleName(name)
        self.setItemDelegate(_RowPainter(self))
        self.setMouseTracking(True)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.itemSelectionChanged.connect(self._pick)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.pointer_left.emit()

    def show_rows(self, rows: Sequence[ModelRow], is_final: bool = True) -> None:
        """What the person picked stays selected. Failing that the first model is, once final."""
        choices, scrolled = [each.choice for each in rows], self.verticalScrollBar().value()
        is_listed = self._picked is not None and self._picked in choices
        first = next(filter(None, choices), None) if is_final else None
        choice = self._picked if is_listed else first
        with QSignalBlocker(self):
            self.clear()
            self.rows = rows
            for each in rows:
                spoken = ", ".join(filter(None, [each.title, each.badge, each.detail]))
                item = QListWidgetItem(spoken, self)
                if not each.choice:
                    item.setFlags(Qt.ItemFlag.NoItemFlags)
            if choice:
                self.setCurrentRow(choices.index(choice))
            self.doItemsLayout()
            self.verticalScrollBar().setValue(scrolled)
        self._announce(choice)

    def prefer(self, choice: ModelChoice | None) -> None:
        """Select this once `show_rows` has it, or the first model if it is None."""
        self._picked = choice
        if choice:
            self._announce(choice)

    def _pick(self) -> None:
        if self.selectedItems():
            self._picked = self.rows[self.row(self.selectedItems()[0])].choice
            self._announce(self._picked)

    def _announce(self, choice: ModelChoice | None) -> None:
        if choice != self.choice:
            self.choice = choice
            self.chosen.emit(choice)
