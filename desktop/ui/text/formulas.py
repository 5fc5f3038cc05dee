"""Formulas as images. A helper process typesets them, and they are shown as source until then."""

import html
import math
import re
from functools import cache
from typing import NamedTuple

from PySide6.QtCore import QByteArray, QObject, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QFontMetricsF, QGuiApplication, QImage, QPainter, QTextDocument
from PySide6.QtSvg import QSvgRenderer

from backends.helper import Helper
from desktop.markdown.maths import as_typed, with_formulas
from desktop.markdown.typeset import TypesetFormula
from desktop.ui.theme import colours, zoom
from desktop.ui.worker import Worker

_SIZE = 17  # pixels; the maths font looks smaller than the text's
_MOST_KEPT = 1000
_TIMEOUT_S = 15  # for one formula
_IDLE_MS = 15_000  # before the helper is ended to free its memory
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
        self._formulas: dict[_Key, TypesetFormula | None] = {}
        self.pending: list[_Key] = []  # the first is being typeset
        self._helper = Helper("desktop.markdown.typeset")
        self._worker = Worker(self)
        self._idle_timer = QTimer(self, singleShot=True, interval=_IDLE_MS)
        self._idle_timer.timeout.connect(self._helper.close)

    def formula(self, key: _Key) -> TypesetFormula | None:
        if key not in self._formulas and key not in self.pending:
            self.pending.insert(1, key)  # what has just come on screen goes first
            if len(self.pending) == 1:
                self._start_next()
        return self._formulas.get(key)

    def _start_next(self) -> None:
        if not self.pending:
            self._idle_timer.start()
            return
        self._idle_timer.stop()
        key = self.pending[0]
        self._worker.start(
            lambda _, cancel: self._helper.call(key, TypesetFormula, _TIMEOUT_S, cancel),
            self._keep,
            on_failure=lambda _: self._keep(None),
        )

    def _keep(self, formula: TypesetFormula | None) -> None:
        self._formulas[self.pending.pop(0)] = formula
        if len(self._formulas) > _MOST_KEPT:
            del self._formulas[next(iter(self._formulas))]
        self._start_next()
        self.ready.emit()


@cache
def typesetter() -> Typesetter:
    return Typesetter()


def formula_image(formula: TypesetFormula, lift: float, scale: float, display: bool) -> QImage:
    """Qt centres an image `lift` above the baseline, so it is padded until its own lies there."""
    above = formula.height - formula.descent - lift
    half = formula.height / 2 + 4 if display else max(above, formula.descent + lift)
    size = math.ceil(formula.width), 2 * math.ceil(half)
    image = QImage(
        round(size[0] * scale), round(size[1] * scale), QImage.Format.Format_ARGB32_Premultiplied
    )
    image.fill(Qt.GlobalColor.transparent)
    top = (size[1] - formula.height) / 2 if display else size[1] / 2 - above
    with QPainter(image) as painter:
        painter.scale(scale, scale)
        QSvgRenderer(QByteArray(formula.svg.encode())).render(
            painter, QRectF(0, top, formula.width, formula.height)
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
        if formula := typesetter().formula(key):
            lift = QFontMetricsF(document.defaultFont()).xHeight() / 4 + 0.75
            name = _SCHEME + source.encode().hex()
            images[name] = image = formula_image(formula, lift, scale, display)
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
