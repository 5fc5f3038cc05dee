"""The colours, and the style sheet made from them."""

from dataclasses import asdict, dataclass
from importlib.resources import files
from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QPalette
from PySide6.QtWidgets import QWidget

from desktop.ui.preferences import Appearance
from desktop.ui.theme.fonts import turn_off_stem_darkening


@dataclass(frozen=True)
class Colours:
    background: str
    panel: str
    card: str
    line: str
    text: str
    muted: str
    accent: str
    soft: str
    on_accent: str
    good: str
    caution: str
    bad: str
    keyword: str
    name: str
    bubble: str


LIGHT = Colours(
    "#fdfcfa", "#f5f2ed", "#ffffff", "#e5e0d8", "#23201c", "#6f685e", "#b4501e", "#f7e8de",
    "#ffffff", "#2c7a4b", "#94650a", "#b3382c", "#8f3a9e", "#2358b8", "#efebe4",
)  # fmt: skip
DARK = Colours(
    "#1b1a18", "#151412", "#242220", "#35322e", "#ece8e1", "#a29a8e", "#e98a52", "#3a2a1f",
    "#1b1a18", "#6cc08b", "#e0b04d", "#ef8578", "#d49be0", "#86b1f7", "#33302c",
)  # fmt: skip


def colours() -> Colours:
    """The colours in use, read from the palette so that there is no second copy of that state."""
    return DARK if QGuiApplication.palette().window().color() == QColor(DARK.background) else LIGHT


def zoom() -> float:
    """How much larger than usual the text of a chat is."""
    application = QGuiApplication.instance()
    return float((application and application.property("zoom")) or 1)


def apply(window: QWidget, appearance: Appearance, zoom_percent: int) -> None:
    turn_off_stem_darkening()
    if application := QGuiApplication.instance():
        application.setProperty("zoom", zoom_percent / 100)
    hints = QGuiApplication.styleHints()
    schemes = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
    hints.setColorScheme(schemes.get(appearance, Qt.ColorScheme.Unknown))  # for the title bar
    dark = schemes.get(appearance, hints.colorScheme()) == Qt.ColorScheme.Dark
    chosen = DARK if dark else LIGHT

    palette = QPalette(QColor(chosen.card), QColor(chosen.background))
    role = QPalette.ColorRole
    for roles, colour in (
        ((role.Window,), chosen.background),
        ((role.Base, role.Button, role.ToolTipBase), chosen.card),
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), chosen.text),
        ((role.PlaceholderText,), chosen.muted),
        ((role.Highlight, role.Link, role.Accent), chosen.accent),
        ((role.HighlightedText,), chosen.on_accent),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    QGuiApplication.setPalette(palette)
    sheet = (files(__package__) / "style.qss").read_text(encoding="utf-8")
    sizes = {f"size{size}": f"{round(size * zoom())}px" for size in (13, 14, 15)}
    window.setStyleSheet(Template(sheet).substitute(asdict(chosen) | sizes))


def code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setStyleHint(QFont.StyleHint.Monospace)
    return font
