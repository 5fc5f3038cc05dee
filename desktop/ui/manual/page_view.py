"""One page of the manual, drawn with the rows that replies are drawn with."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QSizePolicy, QWidget

from desktop.markdown.links import is_safe_link
from desktop.markdown.manual import Page, Piece
from desktop.ui.text.block_views import CodeView, ProseView, Shown
from desktop.ui.text.markdown_rows import BlockRow
from desktop.ui.text.rows import Row, RowView
from desktop.ui.text.text_list import TextList
from desktop.ui.widgets import column

_ABOVE_HEADING, _AROUND_PICTURE = 16, 12


class _Picture(QWidget):
    def __init__(self, piece: Piece) -> None:
        super().__init__()
        self._pixmap = QPixmap(str(piece.picture))
        self.setAccessibleName(piece.text)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        return self._pixmap.height() * width // max(width, self._pixmap.width(), 1)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            area = self.rect()
            area.setWidth(min(area.width(), self._pixmap.width()))
            painter.fillRect(area, Qt.GlobalColor.white)  # charts are drawn for a white page
            painter.drawPixmap(area, self._pixmap)


class _PictureView(RowView):
    def show_data(self, data: Piece) -> None:
        self.setLayout(column(_Picture(data), margins=(0, 0, 0, _AROUND_PICTURE)))


def _row_for(piece: Piece) -> Row:
    if piece.picture:
        return Row(_PictureView, piece, _AROUND_PICTURE)
    make = CodeView if piece.block.language is not None else partial(ProseView, "Manual text")
    shown = Shown(piece.block, True, lambda: (piece.text, 0))
    row = BlockRow(make, shown, _ABOVE_HEADING * bool(piece.level))
    row.guess_height(piece.text)
    return row


class PageView(TextList):
    page_requested = Signal(str)  # its name, and perhaps # and a heading's anchor

    def __init__(self) -> None:
        super().__init__("Page of the manual")
        self.page: Page | None = None

    def show_page(self, page: Page, piece: int = 0) -> None:
        rows = self.rows if page is self.page else [*map(_row_for, page.pieces)]
        self.page = page
        self.hold(rows[piece])
        self.set_rows(rows)

    def follow_link(self, link: str) -> None:
        super().follow_link(link) if is_safe_link(link) else self.page_requested.emit(link)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Home, Qt.Key.Key_End):
            self.hold(self.rows[0] if event.key() == Qt.Key.Key_Home else None)
            self.arrange()
        else:
            super().keyPressEvent(event)
