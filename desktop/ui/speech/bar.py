"""Shows, in the composer, that the microphone is open or a reply is being read."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtGui import QHideEvent

from desktop.ui.notices import announce
from desktop.ui.widgets import Bar, Button, ElidedLabel, Frame, row


class SpeechBar(Frame):
    went_out_of_sight = Signal()

    def __init__(self, end: Callable[[], None]) -> None:
        super().__init__("")
        self._state, self.state = ElidedLabel("", "small"), ""
        self._meter = Bar("Microphone level")
        self._meter.setMaximum(100)
        self._meter.setFixedWidth(90)
        self.button = Button("", end, "quiet")
        self.setLayout(layout := row(self._meter, self._state, self.button, spacing=10))
        layout.setStretch(1, 1)
        self.hide()

    def show_state(self, state: str, way_out: str, is_listening: bool) -> None:
        if state != self.state and not is_listening:  # or a screen reader would be dictated too
            announce(self, state)
        self.state = state
        self._state.setText(state)
        self.button.set_label(way_out)
        self.button.setAccessibleName(way_out)
        self.button.setVisible(bool(way_out))
        self._meter.setValue(0)
        self._meter.setVisible(is_listening)
        self.setVisible(bool(state))

    def show_level(self, level: float) -> None:
        self._meter.setValue(max(round(100 * level), self._meter.value() - 8))

    def hideEvent(self, event: QHideEvent) -> None:
        if not self.isHidden() or event.spontaneous():  # with its page, or its window
            self.went_out_of_sight.emit()
