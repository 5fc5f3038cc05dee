"""A chart's drawing as pixels. It needs no widget, so any thread may ask."""

from PySide6.QtCore import QBuffer, QByteArray
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from desktop.tools.charts.drawing import Drawing


def image_of(drawing: Drawing, scale: float) -> QImage:
    size = round(drawing.width * scale), round(drawing.height * scale)
    image = QImage(*size, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(0)
    with QPainter(image) as painter:
        QSvgRenderer(QByteArray(drawing.svg.encode())).render(painter)
    return image


def as_png(drawing: Drawing) -> bytes:
    output = QBuffer()
    image_of(drawing, 2).save(output, "PNG")  # type: ignore[call-overload]
    return bytes(output.data().data())
