"""Thin line icons, drawn in the theme's colour."""

from functools import cache

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

_FRAME = "M5 4h14a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z"
_PATHS = {
    "api": "M8 7l-5 5l5 5M16 7l5 5l-5 5M13.5 5l-3 14",
    "computers": "M7 7V4h14v10h-3M3 8h14v9H3zM7 20.5h6M10 17v3.5",
    "tools": "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
    "attach": "M19 11.5l-7.5 7.5a4.6 4.6 0 0 1-6.5-6.5L13 4.5a3.2 3.2 0 0 1 4.5 4.5l-7.8 7.8"
    "a1.6 1.6 0 0 1-2.3-2.3L14.5 7.5",
    "file": "M6 3h8l5 5v13H6zM14 3v5h5M9 13h7M9 17h5",
    "folder": "M3 6h6l2 2.5h10V19H3z",
    "picture": _FRAME + "M3 17l5-5l4 4l3-3l6 6M15.5 8.5v.5",
    "bin": "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
    "chart": "M4 4v16h16M9 16v-5M13.5 16V7M18 16v-3",
    "save": "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 19.5h14",
    "chat": "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-7l-4 4v-4H6a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3z",
    "chats": _FRAME + "M9 4v16",
    "check": "M5 12.5l4.5 4.5L19 7.5",
    "close": "M6 6l12 12M18 6L6 18",
    "copy": "M10 8h9a1 1 0 0 1 1 1v10a1 1 0 0 1-1 1H9a1 1 0 0 1-1-1v-9zM4 15V5a1 1 0 0 1 1-1h10",
    "down": "M6 9l6 6l6-6",
    "edit": "M4 20l1-4.5L16.5 4L20 7.5L8.5 19zM14 6.5l3.5 3.5",
    "down-arrow": "M12 5v14M6 13l6 6l6-6",
    "more": "".join(f"M{x} 11.2a.8 .8 0 1 0 0 1.6a.8 .8 0 0 0 0-1.6" for x in (5, 12, 19)),
    "new_project": "M3 6h6l2 2.5h10V19H3zM12 11.5v5M9.5 14h5",
    "project": "M3 6h6l2 2.5h10V19H3zM8 14h8",
    "temporary": "M9 4.6a8 8 0 0 1 6 0M18.3 7.1a8 8 0 0 1 1.6 6M18.3 16.9a8 8 0 0 1-5.3 3"
    "M9 19.4L4 20l.8-4.5M4.1 11a8 8 0 0 1 1.6-3.9",
    "expand": "M14 4h6v6M20 4l-6.5 6.5M10 20H4v-6M4 20l6.5-6.5",
    "left": "M15 6l-6 6l6 6",
    "models": "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5l8-4.5M12 12v9",
    "new": "M12 5v14M5 12h14",
    "play": "M7.5 5v14L19 12z",
    "microphone": "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21",
    "speaker": "M4 9.5h3.5L12 5.5v13l-4.5-4H4zM15.5 9a4.2 4.2 0 0 1 0 6M18 6.5a7.8 7.8 0 0 1 0 11",
    "waves": "M4 10.5v3M8 7v10M12 4v16M16 8v8M20 10.5v3",
    "stop": "M6.5 6.5h11v11h-11z",
    "regenerate": "M19.5 13a7.5 7.5 0 1 1-2-6.2L20 9.5M20 4v5.5h-5.5",
    "right": "M9 6l6 6l-6 6",
    "settings": "M12 9a3 3 0 1 0 0 6a3 3 0 0 0 0-6M12 5a7 7 0 1 0 0 14a7 7 0 0 0 0-14M12 2.5V5"
    "M12 19v2.5M2.5 12H5M19 12h2.5M5.3 5.3L7 7M17 17l1.7 1.7M5.3 18.7L7 17M17 7l1.7-1.7",
    "up": "M6 15l6-6l6 6",
    "sliders": "M4 7h9M17 7h3M4 17h3M11 17h9M15 5a2 2 0 1 0 0 4a2 2 0 0 0 0-4"
    "M9 15a2 2 0 1 0 0 4a2 2 0 0 0 0-4",
}
_SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24">{}</svg>'
_LINE = '<path d="{}" fill="none" stroke="{}" stroke-width="1.7" stroke-linecap="round" \
stroke-linejoin="round"/>'
# A speech bubble with a running stitch across it.
_APP = (
    '<rect x="1" y="1" width="22" height="22" rx="5.5" fill="#b4501e"/>'
    '<path d="M8 6h8a3 3 0 0 1 3 3v4a3 3 0 0 1-3 3h-4l-4 3v-3a3 3 0 0 1-3-3V9a3 3 0 0 1 3-3z" '
    'fill="#fdfcfa"/>'
    '<path d="M8 12l1.4-2M11.3 12l1.4-2M14.6 12l1.4-2" stroke="#b4501e" '
    'stroke-width="1.2" stroke-linecap="round"/>'
)


@cache
def icon(name: str, colour: str) -> QIcon:
    return _rendered(_LINE.format(_PATHS[name], colour), (16, 32, 48))


def app_icon() -> QIcon:
    return _rendered(_APP, (32, 64, 256))


def app_svg() -> str:
    return _SVG.format(_APP)


def _rendered(shapes: str, sizes: tuple[int, ...]) -> QIcon:
    source = _SVG.format(shapes)
    renderer, result = QSvgRenderer(QByteArray(source.encode())), QIcon()
    for size in sizes:
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            renderer.render(painter)
        result.addPixmap(pixmap)
    return result
