"""Formulas as images. A helper process typesets them, and they are shown as source until then."""

import html
import math
import re
import subprocess
from functools import cache
from typing import NamedTuple

import msgspec
from PySide6.QtCore import QByteArray, QObject, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QFontMetricsF, QGuiApplication, QImage, QPainter, QTextDocument
from PySide6.QtSvg import QSvgRenderer

from backends.spawn import spawn
from desktop.markdown.maths import as_typed, with_formulas
from desktop.markdown.typeset import TypesetFormula
from desktop.ui.theme import colours, zoom
from desktop.ui.worker import Worker

_SIZE = 17  # pixels; the maths font looks smaller than the text's
_MOST_KEPT = 1000
_PATIENCE_MS = 15_000
_SCHEME = "formula:"


class _Key(NamedTuple):
    latex: str
    display: bool
    size: float
    colour: str


class Typesetter(QObject):
    """The work is pure Python and needs 20 MB, so a thread would slow and swell the window."""

    ready = Signal()

    def __init__(self) -> None:
        super().__init__(QGuiApplication.instance())
        self._images: dict[_Key, TypesetFormula | None] = {}
        self.pending: list[_Key] = []  # the first is being typeset
        self._process: subprocess.Popen[bytes] | None = None
        self._worker = Worker(self)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._end_process)

    def picture(self, key: _Key) -> TypesetFormula | None:
        if key not in self._images and key not in self.pending:
            self.pending.insert(1, key)  # what has just come on screen goes first
            if len(self.pending) == 1:
                self._start_next()
        return self._images.get(key)

    def _start_next(self) -> None:
        self._timer.start(_PATIENCE_MS)  # for a formula that never ends, or for the next to come
        if self.pending:
            key = self.pending[0]
            self._worker.start(
                lambda *_: self._ask(key), self._keep, on_failure=lambda _: self._keep(None)
            )

    def _ask(self, key: _Key) -> TypesetFormula | None:
        process = self._process
        if not process or process.poll() is not None:
            process = self._process = spawn("desktop.markdown.typeset", stderr=subprocess.DEVNULL)
        assert process.stdin and process.stdout
        process.stdin.write(msgspec.json.encode(key) + b"\n")
        process.stdin.flush()
        picture: TypesetFormula | None = msgspec.json.decode(
            process.stdout.readline(), type=TypesetFormula | None
        )
        return picture

    def _keep(self, picture: TypesetFormula | None) -> None:
        self._images[self.pending.pop(0)] = picture
        if len(self._images) > _MOST_KEPT:
            del self._images[next(iter(self._images))]
        self._start_next()
        self.ready.emit()

    def _end_process(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()


@cache
def typesetter() -> Typesetter:
    return Typesetter()


def formula_image(picture: TypesetFormula, lift: float, scale: float, display: bool) -> QImage:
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
        QSvgRenderer(QByteArray(picture.svg.encode())).render(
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
