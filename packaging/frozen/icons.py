"""Draws the app's icon in each system's format."""

import struct
from pathlib import Path

from PySide6.QtCore import QBuffer, QRectF, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from desktop.ui.theme.icons import app_svg

_SIZES = (16, 24, 32, 48, 64, 128, 256)
_APPLE_TYPES = {b"ic11": 32, b"ic12": 64, b"ic07": 128, b"ic08": 256, b"ic09": 512, b"ic10": 1024}
_APPLE_MARGIN = 0.06  # with the drawing's own, it is as large as the other icons in the Dock


def write_all(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "homespun.svg").write_text(app_svg())
    pictures = {size: _png(size) for size in _SIZES}
    for size, picture in pictures.items():
        (folder / f"{size}.png").write_bytes(picture)
    (folder / "homespun.ico").write_bytes(_ico(pictures))
    (folder / "homespun.icns").write_bytes(_icns())


def _png(size: int, margin: float = 0) -> bytes:
    image = QImage(size, size, QImage.Format.Format_ARGB32)
    image.fill(Qt.GlobalColor.transparent)
    edge, side = size * margin, size * (1 - 2 * margin)
    with QPainter(image) as painter:
        QSvgRenderer(app_svg().encode()).render(painter, QRectF(edge, edge, side, side))
    buffer = QBuffer()
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())


def _ico(pictures: dict[int, bytes]) -> bytes:
    index, offset = struct.pack("<3H", 0, 1, len(pictures)), 6 + 16 * len(pictures)
    for size, picture in pictures.items():
        index += struct.pack("<4B2H2I", size % 256, size % 256, 0, 0, 1, 32, len(picture), offset)
        offset += len(picture)
    return index + b"".join(pictures.values())


def _icns() -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        return kind + struct.pack(">I", 8 + len(content)) + content

    chunks = (chunk(kind, _png(size, _APPLE_MARGIN)) for kind, size in _APPLE_TYPES.items())
    return chunk(b"icns", b"".join(chunks))
