"""The sidebar's buttons, which give up their labels when the chats need the room."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy

from desktop.ui.theme import colours
from desktop.ui.widgets import STRETCH, Button, Label, row, set_tip

_LEAST_WIDTH = 28


class _Status(Label):
    def __init__(self, button: "NavButton", kind: str) -> None:
        super().__init__("", kind)
        self._button = button

    def setText(self, text: str) -> None:
        if text != self.text():
            super().setText(text)
            self._button.describe()


class NavButton(Button):
    """Compact, it is an icon. Its status is then a dot, and is spelled out in the tooltip."""

    def __init__(self, text: str, icon_name: str, status_kind: str = "small") -> None:
        super().__init__(text, None, "nav", icon_name)
        self._is_compact = False
        self.status = _Status(self, status_kind)
        self.setLayout(row(STRETCH, self.status, margins=(0, 0, 10, 0)))
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(_LEAST_WIDTH)

    def set_compact(self, is_compact: bool) -> None:
        self._is_compact = is_compact
        self.set_label("" if is_compact else self.accessibleName())
        self.status.setHidden(is_compact)
        self.setProperty("compact", is_compact)
        self.style().unpolish(self)
        self.style().polish(self)
        self.describe()

    def describe(self) -> None:
        name, status = self.accessibleName(), self.status.text()
        self.setAccessibleDescription(status)
        set_tip(self, (f"{name}: {status}" if status else name) if self._is_compact else "")
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._is_compact and self.status.text():
            is_good = self.status.property("kind") == "good"
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(colours().good if is_good else colours().accent))
                painter.drawEllipse(self.rect().center() + QPoint(10, -8), 3, 3)
