"""A slider with its number field, which explains a refusal."""

from PySide6.QtCore import QLocale, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QSlider, QWidget

from backends.protocol.sampling_params import SamplingParam
from desktop.common.text_input import parse_number, parse_whole_number
from desktop.ui.fields import Refusal, number_field
from desktop.ui.widgets import STRETCH, Label, column, row

# The useful part of a range gets the whole slider. The field still takes the rest.
_SLIDER_ENDS = {"temperature": (0, 2), "top_k": (0, 200), "repetition_penalty": (1, 2)}


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()  # scrolling the panel must not change a setting on the way


class ParamControl(QWidget):
    changed = Signal(float)

    def __init__(self, param: SamplingParam) -> None:
        super().__init__()
        self._param = param
        self._scale = 1 if param.whole else 100
        self.value = 0.0
        low, high = _SLIDER_ENDS.get(param.name, (param.low, param.high))
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setRange(round(low * self._scale), round(high * self._scale))
        self.slider.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.slider.setAccessibleName(param.label)
        self.field = number_field(f"{param.label} value", 52)
        heading = row(Label(param.label), STRETCH, self.field)
        meaning = Label(param.meaning, "small", wraps=True)
        self.problem = Refusal(self.field, meaning)
        self.setLayout(column(heading, self.slider, meaning, self.problem, spacing=1))
        # valueChanged, because a screen reader moves a slider without pressing it.
        self.slider.valueChanged.connect(lambda position: self._choose(position / self._scale))
        self.field.editingFinished.connect(self._read_field)

    def show_value(self, value: float) -> None:
        self.value = value
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(value * self._scale))
        text = f"{value:.0f}" if self._param.whole else f"{value:.2f}"
        text = text if float(text) == value else f"{value:g}"
        if not self.field.isModified():
            self.field.setText(text.replace(".", QLocale().decimalPoint()))
        self.slider.setAccessibleDescription(f"{text}. {self._param.meaning}")

    def _choose(self, value: float) -> None:
        self.problem.withdraw()
        self.field.setModified(False)
        self.show_value(value)
        self.changed.emit(value)

    def _read_field(self) -> None:
        if not self.field.isModified():  # only passed through with Tab
            return
        typed = self.field.text()
        try:
            value = parse_whole_number(typed) if self._param.whole else parse_number(typed)
        except ValueError:
            value = float("nan")
        if self._param.accepts(value):
            self._choose(value)
        else:
            self.field.setModified(False)
            self.show_value(self.value)
            self.problem.refuse(typed, self._param.range_text)
