"""Rows whose text is selected, copied and searched as if it were one document."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QPoint, Qt, QTimer, QUrl
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QTextCursor,
)
from PySide6.QtWidgets import QApplication, QMenu, QTextEdit

from desktop.ui.text.documents import span_of, text_of
from desktop.ui.text.row_list import RowList
from desktop.ui.text.rows import Row
from desktop.ui.text_view import open_link
from desktop.ui.theme import colours
from desktop.ui.widgets import add_action, new_menu, set_tip

_END = 1 << 30
_DRAG_SCROLL_MS = 30
_MENU_KEYS = QKeySequence("Menu")[0], QKeySequence("Shift+F10")[0]  # type: ignore[index]


class Place(NamedTuple):
    row: Row
    position: int


class TextList(RowList):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._ends: tuple[Place, Place] | None = None  # where the selection began, and is now
        self._pressed: Row | None = None
        self._pointer = QPoint()
        self._sought = ""
        self._found: Place | None = None
        self._dragging = QTimer(self, interval=_DRAG_SCROLL_MS)
        self._dragging.timeout.connect(self._scroll_towards_pointer)
        self._third_click = QTimer(
            self, singleShot=True, interval=QGuiApplication.styleHints().mouseDoubleClickInterval()
        )
        self.viewport().setMouseTracking(True)
        self.view_made.connect(lambda row: self._paint_marks([row]))

    def select(self, start: Place | None, end: Place | None = None) -> None:
        self._ends = (start, end or start) if start else None
        self._paint_marks(list(self.on_screen))

    def selectAll(self) -> None:
        if self.rows:
            self.select(Place(self.rows[0], 0), Place(self.rows[-1], _END))

    def selected_text(self) -> str:
        pieces: list[str] = []
        spans = self._spans()
        for row, (start, end) in spans.items():
            if row.has_text and (text := text_of(row.document(), start, end)):
                whole = start == 0 and len(spans) > 1
                pieces.append(row.lead + text if pieces else row.lead.lstrip("\n") * whole + text)
        return "".join(pieces)

    @property
    def has_selection(self) -> bool:
        return bool(self._ends and self._ends[0] != self._ends[1] and self._spans())

    def copy(self) -> None:
        self.put_on_clipboard(self.selected_text())

    @staticmethod
    def put_on_clipboard(text: str) -> None:
        if text:
            QGuiApplication.clipboard().setText(text)

    def mark(self, sought: str, found: Place | None) -> None:
        """Highlight every match on screen, and bring one into sight."""
        self._sought, self._found = sought, found
        if found:
            self.hold(found.row, self.viewport().height() // 3)
            self.arrange()
            if (view := found.row.view) and view.text:
                below = view.text.cursorRect(
                    span_of(view.text.document(), found.position, found.position)
                ).top()
                self.hold(found.row, self.viewport().height() // 3 - below)
                self.arrange()
        self._paint_marks(list(self.on_screen))

    @staticmethod
    def matches(row: Row, sought: str) -> list[int]:
        if not (row.has_text and sought):
            return []
        document, starts = row.document(), []
        cursor = document.find(sought, 0)
        while not cursor.isNull():
            starts.append(cursor.selectionStart())
            cursor = document.find(sought, cursor)
        return starts

    def _spans(self) -> dict[Row, tuple[int, int]]:
        try:
            (first, start), (last, end) = sorted(
                (self.rows.index(row), at) for row, at in self._ends or ()
            )
        except ValueError:  # there is no selection, or its rows have gone
            return {}
        return {
            self.rows[n]: (start * (n == first), end if n == last else _END)
            for n in range(first, last + 1)
        }

    def _paint_marks(self, rows: list[Row]) -> None:
        theme, spans = colours(), self._spans()
        length = len(self._sought.encode("utf-16-le")) // 2  # as Qt counts
        for row in rows:
            if not (row.view and (view := row.view.text)):
                continue
            marks = [
                ((at, at + length), Place(row, at) == self._found)
                for at in self.matches(row, self._sought)
            ]
            selections = []
            for (start, end), strong in [*marks, *([(spans[row], True)] if row in spans else [])]:
                selection = QTextEdit.ExtraSelection()
                selection.cursor = span_of(view.document(), start, end)
                fill = QColor(theme.accent if strong else theme.caution)
                fill.setAlphaF(0.4 if strong else 0.25)
                selection.format.setBackground(fill)
                selections.append(selection)
            view.setExtraSelections(selections)

    def _place_at(self, point: QPoint) -> tuple[Place, str]:
        """With the link that is there, if any."""
        row = self.rows[self.index_at(point.y())]
        if not (row.view and (view := row.view.text)):
            return Place(row, 0), ""
        inside = view.viewport().mapFrom(self.viewport(), point)
        position = (
            0
            if inside.y() < 0
            else _END
            if inside.y() > view.height()
            else view.cursorForPosition(inside).position()
        )
        return Place(row, position), view.anchorAt(inside)

    def _character_at(self, row: Row, point: QPoint) -> int:
        """The one that is under the point, as opposed to the nearest gap; else -1."""
        if not (row.view and (view := row.view.text)):
            return -1
        inside = view.viewport().mapFrom(self.viewport(), point)
        return view.document().documentLayout().hitTest(inside, Qt.HitTestAccuracy.ExactHit)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or not self.rows:
            return
        place, _ = self._place_at(event.position().toPoint())
        if self._third_click.isActive():
            self._select_around(place, QTextCursor.SelectionType.BlockUnderCursor)
            return
        extends = self._ends and event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        self.select(self._ends[0] if self._ends and extends else place, place)
        self.hold_in_place(place.row)
        if not place.row.pinned:  # its widget has the mouse until the button is let go
            self._pressed, place.row.pinned = place.row, True
        self._pointer = event.position().toPoint()
        self._dragging.start()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.rows:
            place, _ = self._place_at(event.position().toPoint())
            self._select_around(place, QTextCursor.SelectionType.WordUnderCursor)
            self._third_click.start()

    def _select_around(self, place: Place, unit: QTextCursor.SelectionType) -> None:
        document = place.row.document()
        cursor = span_of(document, place.position, place.position)
        cursor.select(unit)
        start = max(cursor.selectionStart(), cursor.block().position())
        self.select(Place(place.row, start), Place(place.row, cursor.selectionEnd()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position().toPoint()
        if not self.rows:
            return
        place, link = self._place_at(self._pointer)
        if self._dragging.isActive() and self._ends:
            self.select(self._ends[0], place)
            return
        at = self._character_at(place.row, self._pointer)
        tip = link or (place.row.view.tip(at) if place.row.view and at >= 0 else "")
        shapes = Qt.CursorShape
        self.viewport().setCursor(
            shapes.PointingHandCursor
            if tip
            else shapes.IBeamCursor
            if place.row.has_text
            else shapes.ArrowCursor
        )
        set_tip(self.viewport(), tip[:200])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or not self._dragging.isActive():
            return
        self._dragging.stop()
        if self._pressed:
            self._pressed.pinned, self._pressed = False, None
        bar = self.verticalScrollBar()
        if bar.value() >= bar.maximum():
            self.hold(None)
        if self.rows and self._ends and self._ends[0] == self._ends[1]:
            place, link = self._place_at(event.position().toPoint())
            if link:
                self.follow_link(link)
            elif (
                place.row.view
                and (at := self._character_at(place.row, event.position().toPoint())) >= 0
            ):
                place.row.view.click(at)

    def follow_link(self, link: str) -> None:
        open_link(QUrl(link))

    def _scroll_towards_pointer(self) -> None:
        y, bar = self._pointer.y(), self.verticalScrollBar()
        if (
            (beyond := min(y, 0) or max(0, y - self.viewport().height()))
            and self._ends
            and self.rows
        ):
            bar.setValue(bar.value() + beyond // 2)
            self.select(self._ends[0], self._place_at(self._pointer)[0])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.selectAll()
        elif event.keyCombination() in _MENU_KEYS:
            self._open_menu_by_key()
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() == QContextMenuEvent.Reason.Keyboard:
            self._open_menu_by_key()
        elif self.rows:
            place, link = self._place_at(event.pos())
            self._menu_for(place.row, link).popup(event.globalPos())

    def _open_menu_by_key(self) -> None:
        """For the row that has the focus or the selection, or else the last in sight."""
        focused, area = self.window().focusWidget(), self.viewport().rect()
        if QApplication.activePopupWidget() or isinstance(focused, QTextEdit) or not self.rows:
            return  # some systems send both the key and an event of their own
        holders = (row for row in self.on_screen if row.view and row.view.isAncestorOf(focused))
        selected = self._spans() if self.has_selection else ()
        row = next(holders, None) or next(iter(selected), self.rows[self.index_at(area.bottom())])
        corner = row.view.pos() if row.view else area.center()
        corner.setY(max(0, min(corner.y(), area.bottom())))
        menu = self._menu_for(row, "")
        menu.popup(self.viewport().mapToGlobal(corner))
        menu.setActiveAction(menu.actions()[0])

    def _menu_for(self, row: Row, link: str) -> QMenu:
        menu = new_menu(self)
        if self.has_selection:
            add_action(menu, "Copy", self.copy)
        if link:
            add_action(menu, "Open link", partial(self.follow_link, link))
            add_action(menu, "Copy link", partial(self.put_on_clipboard, link))
        if code := row.view and row.view.code():
            add_action(menu, "Copy code", partial(self.put_on_clipboard, code))
        self.extend_menu(menu, row)
        menu.addSeparator()
        add_action(menu, "Select all", self.selectAll)
        return menu

    def extend_menu(self, menu: QMenu, row: Row) -> None:
        """For what a kind of list can do with a row."""
