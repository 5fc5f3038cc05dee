"""Shows a reply's source where it stands: marked in its file's text, or on its rendered page."""

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QPoint, QRect, Qt, QTimer, QUrl
from PySide6.QtGui import QColor, QDesktopServices, QImage, QPainter, QPixmap, QTextCursor
from PySide6.QtWidgets import QLabel, QStackedWidget, QTextEdit, QWidget

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure
from backends.protocol.messages import AttachmentPart
from desktop.documents import origins, wording
from desktop.documents.library import Documents
from desktop.documents.origins import Excerpt, Origin
from desktop.store.attachments import RenderedPage
from desktop.store.records import Passage
from desktop.store.settings import Settings
from desktop.ui.documents.chips import Source
from desktop.ui.documents.viewer import Viewer, text_box
from desktop.ui.reveal import show_in_folder
from desktop.ui.widgets import Button, Label, Scroller, column
from desktop.ui.worker import Worker

_PAGE_WIDTH = 660
_MARKER, _INK = QColor("#ffe27a"), QColor("#1a1a1a")  # a highlighter's, in either theme


class _Found(NamedTuple):
    origin: Origin
    page: RenderedPage | None


class SourceViewer:
    def __init__(
        self, owner: QWidget, documents: Documents, stored: Settings, worker: Worker
    ) -> None:
        self._owner, self._documents, self._stored = owner, documents, stored
        self._worker = worker

    def show(self, source: Source, parts: Sequence[AttachmentPart]) -> None:
        ratio = self._owner.devicePixelRatioF()
        width = round(min(_PAGE_WIDTH, self._owner.window().width() - 100) * ratio)

        def find(_: object, cancel: CancelToken) -> _Found:
            origin = origins.locate(source.passages, parts, self._documents, self._stored)
            if source.is_notes:
                return _Found(origin._replace(excerpt=None), None)
            page = origins.rendered_page(origin, source.passages, self._documents, width, cancel)
            return _Found(origin, page)

        self._worker.start(find, partial(self._open, source, ratio))

    def _open(self, source: Source, ratio: float, found: _Found) -> None:
        origin, page = found
        passages, about = source.passages, source.passages[0].heading
        if source.is_notes:
            about = "The model's own notes on this part. They may hold mistakes."
        elif not (origin.excerpt or (page and page.boxes)):
            about = "The model got this. The file has since changed or gone, or been read anew."
        viewer = Viewer(self._owner, wording.source_line(passages[0]), about)
        text = _marked_text(origin.excerpt or _bare(passages))
        viewer.body.addWidget(views := QStackedWidget(), 1)
        views.addWidget(text)
        if page:
            views.addWidget(_marked_page(page, ratio))
            switch = Button("", name="Switch between page and text")

            def show(index: int) -> None:
                views.setCurrentIndex(index)
                switch.set_label(("Show the page", "Show the text")[index])

            switch.clicked.connect(lambda: show(1 - views.currentIndex()))
            show(bool(page.boxes))
            viewer.buttons.insertWidget(0, switch)
        if origin.has_file:
            problem = Label("", "caution", wraps=True)
            viewer.body.addWidget(problem)
            problem.hide()
            viewer.buttons.insertWidget(
                0, Button("Open file", partial(self._launch, origin, problem))
            )
        viewer.open()

    def _launch(self, origin: Origin, problem: Label) -> None:
        def tell(what: Failure | str) -> None:
            with contextlib.suppress(RuntimeError):  # the viewer has been closed
                problem.show_text(str(what))

        def launch(path: Path) -> None:
            if not origins.is_safe_to_open(path.name):
                show_in_folder(path)
            elif not QDesktopServices.openUrl(QUrl.fromLocalFile(path)):
                tell(f"No program on this computer opens {path.name}.")

        if origin.path:
            launch(origin.path)
        else:
            self._worker.start(
                lambda *_: origins.copy_out(origin, self._documents), launch, on_failure=tell
            )


def _bare(passages: Sequence[Passage]) -> Excerpt:
    return Excerpt("\n\n[…]\n\n".join(each.text for each in passages), [])


def _marked_text(excerpt: Excerpt) -> QWidget:
    box, selections = text_box(excerpt.text), []
    for mark in excerpt.marks:
        start, end = (len(excerpt.text[:at].encode("utf-16-le")) // 2 for at in mark)  # Qt's units
        cursor = QTextCursor(box.document())
        cursor.setPosition(start)
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        selection = QTextEdit.ExtraSelection()
        selection.cursor = cursor
        selection.format.setBackground(_MARKER)
        selection.format.setForeground(_INK)
        selections.append(selection)
    box.setExtraSelections(selections)
    if selections:
        cursor = QTextCursor(box.document())
        cursor.setPosition(selections[0].cursor.selectionStart())
        box.setTextCursor(cursor)
        QTimer.singleShot(0, box, box.centerCursor)
    return box


def _marked_page(page: RenderedPage, ratio: float) -> QWidget:
    image = QImage.fromData(page.png).convertToFormat(QImage.Format.Format_RGB32)
    painter = QPainter(image)
    painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Darken)
    for left, top, right, bottom in page.boxes:
        painter.fillRect(QRect(QPoint(left - 1, top - 2), QPoint(right + 1, bottom + 2)), _MARKER)
    painter.end()
    image.setDevicePixelRatio(ratio)
    picture = QLabel(alignment=Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
    picture.setAccessibleName("The page, with the passage marked")
    picture.setPixmap(QPixmap.fromImage(image))
    scroller = Scroller("Page", column(picture))
    top = int(min((box[1] for box in page.boxes), default=0) / ratio)
    bar = scroller.verticalScrollBar()
    bar.rangeChanged.connect(lambda *_: bar.setValue(top - scroller.height() // 3))
    return scroller
