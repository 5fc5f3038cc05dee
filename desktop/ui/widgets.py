"""Small building blocks. Text given to any of them is shown as it is, never as markup."""

import html
from collections.abc import Callable

from PySide6.QtCore import QEvent, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QGuiApplication, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from desktop.ui.theme import colours
from desktop.ui.theme.icons import icon

COLUMN_WIDTH = 760
STRETCH = None
Margins = tuple[int, int, int, int]
Item = QWidget | QLayout | int | None  # an int is a gap
_BAR_STEPS = 1000


def _filled(layout: QBoxLayout, items: tuple[Item, ...], spacing: int, margins: Margins) -> None:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*margins)
    for item in items:
        if item is STRETCH:
            layout.addStretch(1)
        elif isinstance(item, int):
            layout.addSpacing(item)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)


def row(*items: Item, spacing: int = 8, margins: Margins = (0, 0, 0, 0)) -> QHBoxLayout:
    _filled(layout := QHBoxLayout(), items, spacing, margins)
    return layout


def column(*items: Item, spacing: int = 8, margins: Margins = (0, 0, 0, 0)) -> QVBoxLayout:
    _filled(layout := QVBoxLayout(), items, spacing, margins)
    return layout


def centred(content: QWidget, margins: Margins) -> QHBoxLayout:
    """A layout that holds `content` in a column of readable width."""
    content.setMaximumWidth(COLUMN_WIDTH)
    layout = row(STRETCH, content, STRETCH, spacing=0, margins=margins)
    layout.setStretchFactor(content, 1000)
    return layout


def discard(widget: QWidget) -> None:
    widget.hide()
    if (parent := widget.parentWidget()) and (layout := parent.layout()):
        layout.removeWidget(widget)
    widget.deleteLater()


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            discard(widget)


def remember_focus(parent: QWidget) -> Callable[[], None]:
    """Before its buttons are made anew. The result gives the focus to the one of the same name."""
    focused = parent.window().focusWidget()
    name = focused.accessibleName() if focused and parent.isAncestorOf(focused) else ""

    def restore() -> None:
        for button in parent.findChildren(Button) if name else ():
            if button.accessibleName() == name and button.isVisible():
                button.setFocus()

    return restore


def set_kind(widget: QWidget, kind: str) -> None:
    """Change the look of a widget that is already shown."""
    if widget.property("kind") != kind:
        widget.setProperty("kind", kind)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.updateGeometry()


def set_tip(widget: QWidget, text: str) -> None:
    # Qt guesses whether a tooltip is HTML, so make it HTML for certain.
    widget.setToolTip(f"<span style='white-space:pre'>{html.escape(text)}</span>" if text else "")


def new_menu(owner: QWidget) -> QMenu:
    menu = QMenu(owner.window())
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def add_action(
    menu: QMenu, text: str, call: Callable[[], object], checked: bool | None = None
) -> QAction:
    action = menu.addAction(text.replace("&", "&&"))
    action.triggered.connect(lambda: call())
    if checked is not None:
        action.setCheckable(True)
        action.setChecked(checked)
    return action


class Frame(QFrame):
    def __init__(self, kind: str = "", layout: QLayout | None = None) -> None:
        super().__init__()
        self.setProperty("kind", kind)
        if layout is not None:
            self.setLayout(layout)


class Scroller(QScrollArea):
    def __init__(self, name: str, layout: QLayout) -> None:
        super().__init__()
        content = QWidget()
        content.setObjectName("content")
        content.setLayout(layout)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setAccessibleName(name)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)


class Label(QLabel):
    def __init__(self, text: str = "", kind: str = "", wraps: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("kind", kind)
        self.setWordWrap(wraps)
        if wraps:
            self.setMinimumWidth(1)  # or one long word widens the window
        self.setText(text)

    def show_text(self, text: str) -> None:
        """Set the text, and take no room if there is none."""
        self.setText(text)
        self.setVisible(bool(text))


class ElidedLabel(Label):
    """One line that gives way when room is short."""

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.text()
        if self.fontMetrics().horizontalAdvance(text) > area.width():
            text = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), text)


class IconLabel(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self.setFixedSize(16, 16)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            icon(self._name, colours().muted).paint(painter, self.rect())


class Button(QPushButton):
    """`name` is what a screen reader says, and the tooltip of a button that has only an icon."""

    def __init__(
        self,
        text: str,
        call: Callable[[], object] | None = None,
        kind: str = "",
        icon_name: str = "",
        name: str = "",
    ) -> None:
        super().__init__()
        self.setProperty("kind", kind)
        self.setAccessibleName(name or text)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves the caret in the composer
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.set_icon(icon_name)
        self.set_label(text)
        if not text:
            set_tip(self, name)
        if call:
            self.clicked.connect(lambda: call())

    def set_label(self, text: str) -> None:
        gap = " " if text and self._icon_name else ""
        self.setText(gap + text.replace("&", "&&"))

    def set_icon(self, name: str) -> None:
        self._icon_name = name
        if name:
            self.setIcon(icon(name, colours().muted))

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self.set_icon(self._icon_name)
        super().changeEvent(event)


class MenuButton(Button):
    """`fill` builds the menu each time that it opens."""

    def __init__(
        self, text: str, fill: Callable[[QMenu], object], kind: str = "", icon_name: str = ""
    ) -> None:
        super().__init__(text, self._open, kind, icon_name)
        self._fill = fill

    def _open(self) -> None:
        menu = new_menu(self)
        self._fill(menu)
        menu.popup(self.mapToGlobal(self.rect().bottomLeft()))


class CopyButton(Button):
    def __init__(self, source: Callable[[], str], text: str = "Copy", name: str = "") -> None:
        super().__init__(text, self._copy, "quiet", "copy", name)
        self._source = source

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self._source())
        self.set_icon("check")
        QTimer.singleShot(1500, self, lambda: self.set_icon("copy"))


class Fold(Button):
    """Shows and hides another widget."""

    def __init__(self, text: str, content: QWidget) -> None:
        super().__init__(text, None, "fold", "right")
        self.setCheckable(True)
        content.hide()
        self.toggled.connect(content.setVisible)
        self.toggled.connect(lambda is_open: self.set_icon("down" if is_open else "right"))


class Bar(QProgressBar):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setTextVisible(False)
        self.setAccessibleName(name)

    def show_share(self, done: float, total: float) -> None:
        """With no total, the bar just shows that something is going on."""
        self.setRange(0, _BAR_STEPS if total else 0)
        self.setValue(round(_BAR_STEPS * min(1, done / total)) if total else 0)


def page_layout(title: str, back: Callable[[], object], *content: Item) -> QVBoxLayout:
    """A page in place of the chat: its title, the way back, and a column that scrolls."""
    leave = Button("", back, "quiet", "left", "Back to the chat")
    top = Frame("top", row(leave, Label(title, "heading"), STRETCH, margins=(10, 12, 18, 12)))
    body = centred(Frame("", column(*content, STRETCH, spacing=16)), (24, 24, 24, 24))
    return column(top, Scroller(f"{title} page", body), spacing=0)
