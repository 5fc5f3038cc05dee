"""A row that wraps, like words, when it runs out of width."""

from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtWidgets import QLayout, QLayoutItem, QWidget


class Flow(QLayout):
    def __init__(self, *widgets: QWidget, spacing: int = 6, from_right: bool = False) -> None:
        super().__init__()
        self._from_right = from_right
        self._items: list[QLayoutItem] = []
        self._heights: dict[int, int] = {}  # by width, since Qt asks many times over
        self.setSpacing(spacing)
        self.setContentsMargins(0, 0, 0, 0)
        for widget in widgets:
            self.addWidget(widget)

    def addItem(self, item: QLayoutItem) -> None:
        self._items.append(item)
        self._heights = {}

    def count(self) -> int:
        return len(self._items)

    def itemAt(self, index: int) -> QLayoutItem | None:
        return self._items[index] if 0 <= index < len(self._items) else None

    def takeAt(self, index: int) -> QLayoutItem | None:
        self._heights = {}
        return self._items.pop(index) if 0 <= index < len(self._items) else None

    def expandingDirections(self) -> Qt.Orientation:
        return Qt.Orientation(0)

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        if width not in self._heights:
            bottoms = (place.bottom() + 1 for _, place in self._places(width))
            self._heights[width] = max(bottoms, default=0)
        return self._heights[width]

    def invalidate(self) -> None:
        self._heights = {}
        super().invalidate()

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def minimumSize(self) -> QSize:
        return QSize(1, max((item.sizeHint().height() for item in self._items), default=0))

    def setGeometry(self, area: QRect) -> None:
        super().setGeometry(area)
        for item, place in self._places(area.width()):
            item.setGeometry(place.translated(area.topLeft()))

    def _places(self, width: int) -> list[tuple[QLayoutItem, QRect]]:
        shown = [item for item in self._items if not item.isEmpty()]
        line = max((item.sizeHint().height() for item in shown), default=0)
        places, x, y = [], 0, 0
        for item in shown:
            size = item.sizeHint()
            size.setWidth(min(size.width(), width))  # so that its own layout can give way
            if x and x + size.width() > width:
                x, y = 0, y + line + self.spacing()
            places.append((item, QRect(QPoint(x, y + (line - size.height()) // 2), size)))
            x += size.width() + self.spacing()
        if self._from_right:
            ends = {place.top() // (line + self.spacing()): place.right() for _, place in places}
            for _, place in places:
                place.translate(width - 1 - ends[place.top() // (line + self.spacing())], 0)
        return places
