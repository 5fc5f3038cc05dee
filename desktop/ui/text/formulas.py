"""Formulas as images. They are typeset on a thread of their own, and shown as source until then."""

import html
import math
import queue
import re
import threading
from collections import OrderedDict
from functools import cache
from typing import NamedTuple

from PySide6.QtCore import QByteArray, QObject, QRectF, Qt, Signal
from PySide6.QtGui import QFontMetricsF, QGuiApplication, QImage, QPainter, QTextDocument
from PySide6.QtSvg import QSvgRenderer

from desktop.markdown.maths import as_typed, with_formulas
from desktop.markdown.typeset import Picture, typeset
from desktop.ui.theme import colours, zoom

_SIZE = 17  # pixels; the maths font looks smaller than the text's
_MOST_KEPT = 2000
_SCHEME = "formula:"


class _Key(NamedTuple):
    latex: str
    display: bool
    size: float
    colour: str


class Typesetter(QObject):
    ready = Signal()
    _done = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._pictures: OrderedDict[_Key, Picture | None] = OrderedDict()
        self.pending: set[_Key] = set()
        self._jobs: queue.LifoQueue[_Key] = queue.LifoQueue()  # what is on screen now comes first
        self._done.connect(self._keep, Qt.ConnectionType.QueuedConnection)
        threading.Thread(target=self._work, daemon=True).start()

    def picture(self, key: _Key) -> Picture | None:
        if key not in self._pictures and key not in self.pending:
            self.pending.add(key)
            self._jobs.put(key)
        return self._pictures.get(key)

    def _work(self) -> None:
        while key := self._jobs.get():
            self._done.emit(key, typeset(*key))

    def _keep(self, key: _Key, picture: Picture | None) -> None:
        self.pending.discard(key)
        self._pictures[key] = picture
        if len(self._pictures) > _MOST_KEPT:
            self._pictures.popitem(last=False)
        self.ready.emit()


@cache
def typesetter() -> Typesetter:
    return Typesetter()


def formula_image(picture: Picture, lift: float, scale: float, display: bool) -> QImage:
    """Qt centres an image `lift` above the baseline, so it is padded until its own lies there."""
    above = picture.height - picture.descent - lift
    half = picture.height / 2 + 4 if display else max(above, picture.descent + lift)
    size = math.ceil(picture.width), 2 * math.ceil(half)
    image = QImage(
        round(size[0] * scale), round(size[1] * scale), QImage.Format.Format_ARGB32_Premultiplied
    )
    image.fill(Qt.GlobalColor.transparent)
    top = (size[1] - picture.height) / 2 if display else size[1] / 2 - above
    with QPainter(image) as painter:
        painter.scale(scale, scale)
        QSvgRenderer(QByteArray(picture.svg)).render(
            painter, QRectF(0, top, picture.width, picture.height)
        )
    return image


def with_images(
    markup: str, document: QTextDocument, widest: int
) -> tuple[str, dict[str, QImage], bool]:
    """The markup, the images that it names, and whether more are on their way."""
    images: dict[str, QImage] = {}
    waits, scale = False, max(screen.devicePixelRatio() for screen in QGuiApplication.screens())

    def shown(latex: str, display: bool) -> str:
        nonlocal waits
        key, source = _Key(latex, display, _SIZE * zoom(), colours().text), as_typed(latex, display)
        if picture := typesetter().picture(key):
            lift = QFontMetricsF(document.defaultFont()).xHeight() / 4 + 0.75
            name = _SCHEME + source.encode().hex()
            images[name] = image = formula_image(picture, lift, scale, display)
            width = min(widest, round(image.width() / scale))
            tag = f'<img src="{name}" width="{width}" style="vertical-align: middle" />'
        else:
            waits |= key in typesetter().pending
            tag = f"<code>{html.escape(source)}</code>"
        return f'</p><p align="center" style="line-height: 100%">{tag}</p><p>' if display else tag

    markup = with_formulas(markup, shown)
    # A displayed formula is a paragraph, and leaves no empty line on either side.
    markup = re.sub(r"(<br />\s*)?</p><p align", "</p><p align", markup)
    return re.sub(r"</p><p>\s*<br />", "</p><p>", markup).replace("<p></p>", ""), images, waits


def source_of(image_name: str) -> str:
    return bytes.fromhex(image_name.removeprefix(_SCHEME)).decode()
