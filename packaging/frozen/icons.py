"""Draws the app's icon in each system's format."""

from pathlib import Path

from PIL import Image
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from desktop.ui.theme.icons import app_svg

_SIZES = (16, 24, 32, 48, 64, 128, 256)
_APPLE_SIZES = (32, 64, 128, 256, 512, 1024)
_APPLE_MARGIN = 0.06  # with the drawing's own, it is as large as the other icons in the Dock


def write_all(folder: Path) -> None:
    """Each size is drawn from the SVG, which is sharper than scaling the largest down."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "homespun.svg").write_text(app_svg())
    pictures = [_draw(size) for size in _SIZES]
    for picture in pictures:
        picture.save(folder / f"{picture.width}.png")
    sizes = [picture.size for picture in pictures]
    pictures[-1].save(folder / "homespun.ico", sizes=sizes, append_images=pictures[:-1])
    apple = [_draw(size, _APPLE_MARGIN) for size in _APPLE_SIZES]
    apple[-1].save(folder / "homespun.icns", append_images=apple[:-1])


def _draw(size: int, margin: float = 0) -> Image.Image:
    image = QImage(size, size, QImage.Format.Format_RGBA8888)
    image.fill(Qt.GlobalColor.transparent)
    edge, side = size * margin, size * (1 - 2 * margin)
    with QPainter(image) as painter:
        QSvgRenderer(app_svg().encode()).render(painter, QRectF(edge, edge, side, side))
    return Image.frombytes("RGBA", (size, size), bytes(image.constBits()))
