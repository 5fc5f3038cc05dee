"""Keyboard focus is always in sight: views scroll to it, and it has a ring if it has no look."""

from PySide6.QtCore import QEvent, QObject, QPoint, QRect, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QRegion
from PySide6.QtWidgets import (
    QAbstractScrollArea,
    QApplication,
    QCheckBox,
    QPlainTextEdit,
    QRadioButton,
    QScrollArea,
    QTextEdit,
    QWidget,
)

from desktop.ui.text.row_list import RowList
from desktop.ui.theme import colours
from desktop.ui.widgets import discard

_MARGIN = 24  # so that a control's label comes into sight with it
_RADIUS = 6


def scroll_into_view(widget: QWidget) -> None:
    """Qt does so only for a Tab that starts inside a QScrollArea, and never for our rows."""
    area = widget.parentWidget()
    while area:
        if isinstance(area, QScrollArea | RowList) and area.viewport().isAncestorOf(widget):
            place = QRect(widget.mapTo(area.viewport(), QPoint()), widget.size())
            room, bar = area.viewport().height(), area.verticalScrollBar()
            if place.top() < 0 or place.bottom() >= room:
                to_top, to_bottom = place.top() - _MARGIN, place.bottom() + _MARGIN - room
                # Of one that is taller than the view, the top.
                bar.setValue(bar.value() + min(to_top, max(0, to_bottom)))
        area = None if area.isWindow() else area.parentWidget()


def _needs_ring(widget: QWidget) -> bool:
    """The style sheet marks buttons, sliders and fields, and an editor has its caret."""
    if isinstance(widget, QTextEdit):
        return widget.isReadOnly()
    is_unmarked = isinstance(widget, QAbstractScrollArea | QCheckBox | QRadioButton)
    return is_unmarked and not isinstance(widget, QPlainTextEdit)


class FocusRing(QWidget):
    """Over its control, since a border would move the content, and would show after a click too."""

    def __init__(self, control: QWidget) -> None:
        super().__init__(control)
        self._control = control
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        control.installEventFilter(self)
        if isinstance(control, QAbstractScrollArea):
            control.viewport().installEventFilter(self)
        self._fit()
        self.show()

    def _fit(self) -> None:
        self.setGeometry(area := self._control.rect())
        self.setMask(QRegion(area) - QRegion(area.adjusted(4, 4, -4, -4)))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Resize:
            self._fit()
        elif kind == QEvent.Type.MouseButtonPress or (
            kind == QEvent.Type.FocusOut and self.window().focusWidget() is not self._control
        ):
            discard(self)
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(colours().accent), 1))
            edge = QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
            painter.drawRoundedRect(edge, _RADIUS, _RADIUS)


class FocusFollower(QObject):
    """For a window and its dialogs."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        # Later, since a row that is being rebuilt passes the focus on before it takes it back.
        self._settled = QTimer(self, singleShot=True)
        self._settled.timeout.connect(self._follow)
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._note)

    def _note(self, old: QWidget | None, new: QWidget | None) -> None:
        # With no `old`, the window has only become active again, and is left as it was.
        by_keyboard = old and new and QApplication.mouseButtons() == Qt.MouseButton.NoButton
        self._settled.start() if by_keyboard else self._settled.stop()

    def _follow(self) -> None:
        if focused := QApplication.focusWidget():
            scroll_into_view(focused)
            rings = (each for each in focused.children() if isinstance(each, FocusRing))
            if _needs_ring(focused) and not any(ring.isVisible() for ring in rings):
                FocusRing(focused)
