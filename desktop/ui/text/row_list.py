"""A scrolling column in which only the rows near the screen have widgets."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable
from itertools import accumulate, chain, pairwise, takewhile
from operator import attrgetter

from PySide6.QtCore import QCoreApplication, QEvent, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QAbstractButton, QAbstractScrollArea, QWidget

from desktop.ui.text.rows import Row, RowView
from desktop.ui.theme import colours
from desktop.ui.widgets import COLUMN_WIDTH

_SIDE, _BOTTOM = 24, 12
_AHEAD = 160  # pixels made ready beyond each edge
_PASSES = 4
_NOWHERE = -100_000
_MOST_SPARES = 16  # of each kind
_HEIGHT = attrgetter("height")


class RowList(QAbstractScrollArea):
    """Heights are guessed until they are measured, so the place is held by a row, not a pixel."""

    view_made = Signal(object)  # the row
    scrolled = Signal()

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("kind", "rows")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)  # the width is steady
        self.verticalScrollBar().setSingleStep(24)
        self.rows: list[Row] = []
        self.on_screen: set[Row] = set()
        self._tops = [0]
        self._anchor: tuple[Row, int] | None = None  # and its top's place; None holds the end
        self._busy = self._is_growing = False
        # Making a styled widget costs several times as much as filling one.
        self._spares: defaultdict[Hashable, list[RowView]] = defaultdict(list)

    @property
    def follows_end(self) -> bool:
        return self._anchor is None

    def set_rows(self, rows: list[Row], growing: bool = False) -> None:
        if self._anchor and self._anchor[0] not in rows:
            # Hold the place by the nearest row above that is still there.
            kept, value = set(rows), self.verticalScrollBar().value()
            above = range(min(self._index_at(value), len(self.rows) - 1), -1, -1)
            index = next((n for n in above if self.rows[n] in kept), None)
            self._anchor = None if index is None else (self.rows[index], self._tops[index] - value)
        self.rows = rows
        for row in self.on_screen.difference(rows):
            self._drop_view(row)
        self._is_growing = growing
        self.arrange()
        self._is_growing = False

    def settle(self) -> None:
        """Before rows grow, as only those are then measured: another may have changed its size."""
        QCoreApplication.sendPostedEvents(self.viewport(), QEvent.Type.LayoutRequest)

    def remake_views(self) -> None:
        """After a change of theme or text size."""
        for row in [row for row in self.on_screen if not row.pinned]:
            self._drop_view(row)
        for view in chain.from_iterable(self._spares.values()):
            view.deleteLater()
        self._spares.clear()
        self.viewport().update()
        self.arrange()

    def hold(self, row: Row | None, y: int = 0) -> None:
        """Keep a row's top at `y`, or with None, keep the end in sight."""
        self._anchor = (row, y) if row else None

    def hold_top(self) -> None:
        """Keep what is on screen there, even if it is the end."""
        if self.rows:
            self.hold(
                self.rows[index := self.index_at(0)],
                self._tops[index] - self.verticalScrollBar().value(),
            )

    def hold_in_place(self, row: Row) -> None:
        """So that what was clicked stays under the pointer, whatever grows below it."""
        if row.view:
            self.hold(row, row.view.y() - row.gap)

    def index_at(self, y: int) -> int:
        return self._index_at(y + self.verticalScrollBar().value())

    def _index_at(self, y: int) -> int:
        return max(0, min(bisect_right(self._tops, y), len(self.rows)) - 1)

    def arrange(self) -> None:
        if self._busy:
            return
        self._busy = True
        try:
            self._arrange()
        finally:
            self._busy = False
        # Measuring asks for another layout, which would find nothing changed.
        QCoreApplication.removePostedEvents(self.viewport(), QEvent.Type.LayoutRequest)

    def _arrange(self) -> None:
        rows, height, bar = self.rows, self.viewport().height(), self.verticalScrollBar()
        index = rows.index(self._anchor[0]) if self._anchor else len(rows)
        y = self._anchor[1] if self._anchor else height - _BOTTOM
        before, wanted = set(self.on_screen), range(0)
        for _ in range(_PASSES):
            measured = self._measure_around(index, y, height) if self.isVisible() else range(0)
            self._tops = tops = [0, *accumulate(map(_HEIGHT, rows))]
            most = max(0, tops[-1] + _BOTTOM - height)
            value = max(0, min(most, tops[index] - y))
            wanted = measured
            if value == tops[index] - y or len(measured) == len(rows) or not self.isVisible():
                break
            y = tops[index] - value  # an end was reached, which brings other rows into sight
        bar.setRange(0, most)
        bar.setPageStep(height)
        bar.setValue(value)
        bar.setEnabled(most > 0)
        shown = {rows[n]: n for n in wanted}
        for row in self.on_screen - shown.keys():
            if row.pinned and row in rows:
                shown[row] = rows.index(row)
            else:
                self._drop_view(row)
        left = (self.viewport().width() + bar.width() - self._width) // 2
        steady = next((row for row in shown if row in before), None)
        if (
            steady
            and steady.view
            and (shift := tops[shown[steady]] + steady.gap - value - steady.view.y())
        ):
            if self._is_growing and self.follows_end:
                # Qt copies only a clean area, so what has just changed is painted first.
                QCoreApplication.sendPostedEvents(self.window(), QEvent.Type.UpdateRequest)
            # An opaque widget scrolls by copying. The style sheet resets this whenever it is set.
            self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
            self.viewport().scroll(0, shift)
        for row, n in shown.items():
            if row.view:
                row.view.move(left, tops[n] + row.gap - value)
        if self.on_screen - before:
            self._order_views([rows[n] for n in wanted])

    @property
    def _width(self) -> int:
        return max(50, min(COLUMN_WIDTH, self.width() - 2 * _SIDE))

    def _measure_around(self, index: int, y: int, height: int) -> range:
        first, top = index, y
        while first > 0 and top > -_AHEAD:
            first -= 1
            top -= self._measure(self.rows[first])
        end, bottom = index, y
        while end < len(self.rows) and bottom < height + _AHEAD:
            bottom += self._measure(self.rows[end])
            end += 1
        return range(first, end)

    def _measure(self, row: Row) -> int:
        if self._is_growing and row.view and row.is_measured:
            return row.height
        width = self._width
        if is_new := row.view is None:
            spares = self._spares[row.kind]
            row.view = spares.pop() if spares else row.make()
            if row.view.parentWidget() is None:
                row.view.setParent(self.viewport())
                row.view.setMouseTracking(True)
            # Out of sight until it is placed, or the rows beneath it would be painted again.
            row.view.setGeometry(0, _NOWHERE, width, max(1, row.height - row.gap))
            row.view.show()
            row.view.show_data(row.data)
            self.on_screen.add(row)
        view = row.view
        assert view is not None
        if view.width() != width:
            view.resize(width, view.height())
        layout = view.layout()
        assert layout is not None
        layout.activate()  # which gives the text its width, and so its height
        _settle_frames(view)
        wanted = (
            layout.totalHeightForWidth(width)
            if layout.hasHeightForWidth()
            else layout.totalSizeHint().height()
        )
        if view.height() != wanted:
            view.resize(width, wanted)
        row.height, row.is_measured = row.gap + wanted, True
        if is_new:
            self.view_made.emit(row)
        return row.height

    def _drop_view(self, row: Row) -> None:
        self.on_screen.discard(row)
        if view := row.view:
            if view.isAncestorOf(self.window().focusWidget()):
                self.setFocus()
            view.hide()
            row.view = None
            if row.kind and len(self._spares[row.kind]) < _MOST_SPARES:
                self._spares[row.kind].append(view)
            else:
                view.deleteLater()

    def _order_views(self, rows: list[Row]) -> None:
        """Widgets are made in the order of scrolling, but are read down the page."""
        views = [row.view for row in rows if row.view]
        stacked = [child for child in self.viewport().children() if child in views]
        remaining = iter(stacked)
        in_order = len(list(takewhile(lambda view: view in remaining, views)))
        for view in views[in_order:]:  # only these, since raising one paints it again
            view.raise_()
        stops: list[QWidget] = [self]
        for view in views:
            stops += filter(None, [view.focusProxy(), *view.findChildren(QAbstractButton)])
        for first, second in pairwise(stops):
            QWidget.setTabOrder(first, second)

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        if self._busy or not self.rows:
            return
        bar = self.verticalScrollBar()
        value = bar.value()
        first = self._index_at(value)
        in_sight = range(
            first, min(len(self.rows), bisect_left(self._tops, value + bar.pageStep()))
        )
        index = next((n for n in in_sight if self.rows[n].view), first)
        self.hold(None if value >= bar.maximum() else self.rows[index], self._tops[index] - value)
        self.arrange()
        self.scrolled.emit()

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:  # a row has changed its own size
            self.arrange()
        return super().viewportEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), QColor(colours().background))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.arrange()

    def showEvent(self, event: QShowEvent) -> None:
        self.arrange()


def _settle_frames(view: RowView) -> None:
    """Qt would pass the text's new height out through one frame per turn of the event loop."""
    frame = view.text.parentWidget() if view.text else None
    while frame and frame is not view:
        if layout := frame.layout():
            layout.activate()
        frame = frame.parentWidget()
