"""Read-only text that is as tall as its content, and never loads anything."""

import math

from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QImage, QTextBlockFormat, QTextCursor, QTextOption
from PySide6.QtWidgets import QSizePolicy, QTextBrowser

from desktop.markdown.links import is_safe_link

LINE_HEIGHT_PERCENT = 125


class TextView(QTextBrowser):
    def __init__(self, name: str, kind: str = "", tallest: int | None = None) -> None:
        super().__init__()
        self.tallest = tallest
        self._source = ""
        self.setProperty("kind", kind)
        self.setAccessibleName(name)
        self.setOpenLinks(False)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        if tallest is None:
            self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(0)
        self.document().setUndoRedoEnabled(False)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.horizontalScrollBar().rangeChanged.connect(self._fit)
        self.anchorClicked.connect(open_link)

    @property
    def plain_source(self) -> str:
        return self._source

    def show_plain(self, text: str) -> None:
        """Text that only grew is appended, which keeps both the layout and a selection."""
        if not self._source or not text.startswith(self._source):
            self.clear()
            self._source = ""
            spacing = QTextBlockFormat()
            proportional = QTextBlockFormat.LineHeightTypes.ProportionalHeight.value
            spacing.setLineHeight(LINE_HEIGHT_PERCENT, proportional)
            QTextCursor(self.document()).setBlockFormat(spacing)
        if added := text[len(self._source) :]:
            cursor = QTextCursor(self.document())
            cursor.movePosition(QTextCursor.MoveOperation.End)
            cursor.insertText(added)
        self._source = text

    def loadResource(self, kind: int, name: QUrl | str) -> QImage:
        return QImage(1, 1, QImage.Format.Format_ARGB32)  # None would let Qt read local files

    def minimumSizeHint(self) -> QSize:
        return QSize(16, 0)

    def _fit(self) -> None:
        bar = self.horizontalScrollBar()
        height = math.ceil(self.document().size().height())
        height += bar.sizeHint().height() if bar.maximum() else 0
        self.setFixedHeight(min(height, self.tallest or height))


def open_link(address: QUrl) -> None:
    if is_safe_link(address.toString()):
        QDesktopServices.openUrl(address)
