"""Draws the sidebar's rows, and knows where their small buttons are."""

import html
from collections.abc import Sequence
from typing import Literal

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QRect, QSize, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QHelpEvent,
    QPainter,
    QPen,
    QTextCharFormat,
    QTextLayout,
    QTextLine,
)
from PySide6.QtWidgets import (
    QAbstractItemView,
    QListWidget,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolTip,
)

from desktop.chat.activity import Mark
from desktop.store.search import Found
from desktop.ui.history.outline import ChatListEntry, Key
from desktop.ui.theme import colours
from desktop.ui.theme.icons import icon

Control = Literal["fold", "new", "menu"]
MARK_WORDS = {"writing": "writing", "asking": "waiting for your approval", "unseen": "new reply"}
_Index = QModelIndex | QPersistentModelIndex
_HEIGHT, _CONTROL_WIDTH, _INDENT = 34, 24, 30
_SNIPPET_LINES, _SNIPPET_LINE_HEIGHT = 2, 16
_CONTROL_TIPS = {"fold": "Fold or unfold", "new": "New chat here", "menu": "More"}


def _controls(entry: ChatListEntry, area: QRect) -> dict[Control, QRect]:
    last = QRect(area.right() - _CONTROL_WIDTH - 3, area.top(), _CONTROL_WIDTH, _HEIGHT)
    if entry.kind != "project":
        return {"menu": last} if entry.chat_id else {}
    controls: dict[Control, QRect] = {"menu": last, "new": last.translated(-_CONTROL_WIDTH, 0)}
    if entry.place:  # one that a search found has no chats under it
        controls["fold"] = QRect(area.left(), area.top(), _INDENT, _HEIGHT)
    return controls


def control_at(entry: ChatListEntry, area: QRect, point: QPoint) -> Control | None:
    return next((name for name, at in _controls(entry, area).items() if at.contains(point)), None)


def _paint_icon(painter: QPainter, name: str, colour: str, within: QRect) -> None:
    icon(name, colour).paint(painter, within.center().x() - 7, within.center().y() - 7, 16, 16)


def _paint_mark(painter: QPainter, mark: Mark, within: QRect) -> None:
    """Each has its own shape."""
    accent = colours().accent
    if mark == "unseen":
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(accent))
        painter.drawEllipse(within.center() + QPoint(1, 1), 4, 4)
    else:
        _paint_icon(painter, "edit" if mark == "writing" else "tools", accent, within)


class PaintedList(QListWidget):
    """What the painter reads of its list."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: Sequence[ChatListEntry] = []
        self.open_key: Key | None = None
        self.pointer: QPoint | None = None
        self.has_several = False  # selected
        self.setItemDelegate(_EntryPainter(self))

    @property
    def ringed_key(self) -> Key | None:
        raise NotImplementedError


class _EntryPainter(QStyledItemDelegate):
    def __init__(self, owner: PaintedList) -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        found = self._owner.entries[index.row()].found
        lines = _SNIPPET_LINES * bool(found and found.snippet)
        return QSize(100, _HEIGHT + lines * _SNIPPET_LINE_HEIGHT)

    def helpEvent(
        self,
        event: QHelpEvent,
        view: QAbstractItemView,
        option: QStyleOptionViewItem,
        index: _Index,
    ) -> bool:
        tip = ""
        if index.isValid():
            entry = self._owner.entries[index.row()]
            if control := control_at(entry, option.rect, event.pos()):
                tip = _CONTROL_TIPS[control]
            elif entry.mark:
                tip = f"{entry.text[:200]} ({MARK_WORDS[entry.mark]})"
            elif view.fontMetrics().horizontalAdvance(entry.text[:200]) > option.rect.width() - 70:
                tip = entry.text[:200]
        QToolTip.showText(event.globalPos(), tip and f"<span>{html.escape(tip)}</span>", view)
        return True

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        owner, theme, area, row = self._owner, colours(), option.rect, index.row()
        entry = owner.entries[row]
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        # Asked of the list, because `option.state` costs start-up all of QStyle's enumerations.
        is_picked = owner.selectionModel().isSelected(index)
        is_lit = is_picked or (entry.key == owner.open_key and not owner.has_several)
        is_hovered = owner.pointer is not None and area.contains(owner.pointer)
        is_hovered &= entry.kind != "heading"
        is_ringed = entry.key == owner.ringed_key
        if is_lit or is_ringed or is_hovered:
            painter.setPen(QPen(QColor(theme.accent)) if is_ringed else QPen(Qt.PenStyle.NoPen))
            fill = theme.soft if is_lit else theme.line if is_hovered else "transparent"
            painter.setBrush(QColor(fill))
            painter.drawRoundedRect(area.toRectF().adjusted(2.5, 1.5, -2.5, -1.5), 8, 8)

        lead = QRect(area.left() + 2, area.top(), _INDENT - 2, _HEIGHT)
        if entry.kind == "project":
            arrow = "down" if entry.is_unfolded else "right"
            _paint_icon(painter, arrow if entry.place else "folder", theme.muted, lead)
        elif entry.kind == "temporary":
            _paint_icon(painter, "temporary", theme.muted, lead)
        end = QRect(area.right() - _CONTROL_WIDTH - 3, area.top(), _CONTROL_WIDTH, _HEIGHT)
        right = end.left()
        if is_hovered and (controls := _controls(entry, area)):
            for name in controls.keys() - {"fold"}:
                is_aimed_at = owner.pointer is not None and controls[name].contains(owner.pointer)
                colour = theme.text if is_aimed_at else theme.muted
                _paint_icon(painter, "more" if name == "menu" else "new", colour, controls[name])
                right = min(right, controls[name].left())
        elif is_picked and owner.has_several:
            _paint_icon(painter, "check", theme.accent, end)
        elif entry.mark:
            _paint_mark(painter, entry.mark, end)
        else:
            right = area.right() - 6

        is_indented = entry.project or entry.kind in ("project", "temporary", "all_projects")
        left = area.left() + (_INDENT if is_indented else 10)
        line = QRect(left, area.top() + 6 * (entry.kind == "heading"), right - left, _HEIGHT)
        self._paint_title(painter, entry, line)
        if entry.found and entry.found.snippet:
            line.setRight(area.right() - 6)
            self._paint_snippet(painter, entry.found, line.translated(0, 28))
        painter.restore()

    def _paint_title(self, painter: QPainter, entry: ChatListEntry, line: QRect) -> None:
        font, is_muted = QFont(self._owner.font()), not entry.chat_id and entry.kind != "project"
        if is_muted:
            font.setPixelSize(12 if entry.kind == "heading" else 13)
        if entry.kind == "heading" or entry.mark == "unseen":
            font.setWeight(QFont.Weight.DemiBold)
        painter.setFont(font)
        painter.setPen(QColor(colours().muted if is_muted else colours().text))
        text = painter.fontMetrics().elidedText(
            entry.text[:200], Qt.TextElideMode.ElideRight, line.width()
        )
        painter.drawText(line, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)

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
