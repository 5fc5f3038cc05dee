"""The right-hand panel: sliders, the system prompt, and the finer settings."""

from functools import partial

import msgspec
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit

from backends.sampling import KNOBS, Sampling
from desktop import settings
from desktop.conversation import ReplyOptions, recommended_sampling
from desktop.store.settings import Settings
from desktop.text_input import well_formed
from desktop.ui.fields import OptionalNumber
from desktop.ui.models.session import ModelSession
from desktop.ui.sampling.fields import KnobControl
from desktop.ui.widgets import STRETCH, Button, Fold, Frame, Label, Scroller, column, row

_ALWAYS_SHOWN = ("temperature", "top_p", "min_p", "top_k")


def _text_box(name: str, placeholder: str, height: int) -> QPlainTextEdit:
    box = QPlainTextEdit(placeholderText=placeholder, tabChangesFocus=True)
    box.setAccessibleName(name)
    box.setFixedHeight(height)
    return box


class SamplingPanel(Frame):
    """A slider that has not been moved follows the model. Changes are saved as they are made."""

    system_prompt_edited = Signal(str)
    options_changed = Signal()

    def __init__(self, stored: Settings, session: ModelSession) -> None:
        super().__init__("right")
        self._settings, self._session = stored, session
        self.options = stored.get(settings.REPLY_OPTIONS)
        self.knobs = {name: KnobControl(knob) for name, knob in KNOBS.items()}
        self.reset = Button("Reset", self._reset, "quiet", name="Reset sampling")
        self._source = Label("", "small", wraps=True)
        self.system_prompt = _text_box("System prompt", "How should the model behave?", 92)
        self.seed = OptionalNumber("Seed", "Random", "The same seed gives the same reply.")
        self.length = OptionalNumber("Length", "No limit", "The longest reply, in tokens.", least=1)
        self.stops = _text_box("Stop strings", "One on each line", 60)
        self.temperature_last = QCheckBox("Apply temperature last")
        self._lay_out()
        self._show_options()
        self._show_stops()

        for name, control in self.knobs.items():
            control.changed.connect(partial(self._set_knob, name))
        self.seed.changed.connect(lambda seed: self.change(seed=seed))
        self.length.changed.connect(lambda length: self.change(max_tokens=length))
        self.temperature_last.clicked.connect(lambda last: self.change(temperature_last=last))
        self.stops.textChanged.connect(self._read_stops)
        self.system_prompt.textChanged.connect(
            lambda: self.system_prompt_edited.emit(well_formed(self.system_prompt.toPlainText()))
        )
        session.changed.connect(self._show_options)

    def _lay_out(self) -> None:
        finer = column(
            *(control for name, control in self.knobs.items() if name not in _ALWAYS_SHOWN),
            self.seed,
            self.length,
            column(Label("Stop at"), self.stops, spacing=4),
            self.temperature_last,
            spacing=14,
        )
        finer_frame = Frame("", finer)
        self.fold = Fold("Penalties, seed, length, stop", finer_frame)
        heading = Label("Sampling", "heading")
        heading.setMinimumHeight(28)  # as tall as Reset, so that nothing jumps when that appears
        content = column(
            column(row(heading, STRETCH, self.reset), self._source, spacing=0),
            *(self.knobs[name] for name in _ALWAYS_SHOWN),
            column(4, Label("System prompt", "heading"), self.system_prompt),
            self.fold,
            finer_frame,
            STRETCH,
            spacing=14,
            margins=(18, 14, 18, 16),
        )
        scroller = Scroller("Sampling", content)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(column(scroller))

    def change(self, **changes: object) -> None:
        self.options = msgspec.structs.replace(self.options, **changes)
        self._show_options()
        self._settings.set(settings.REPLY_OPTIONS, self.options)
        self.options_changed.emit()

    def show_system_prompt(self, text: str) -> None:
        if text != self.system_prompt.toPlainText():
            with QSignalBlocker(self.system_prompt):
                self.system_prompt.setPlainText(text)

    def _set_knob(self, name: str, value: float) -> None:
        self.change(sampling=self.options.sampling | {name: value})

    def _reset(self) -> None:
        self.change(**msgspec.structs.asdict(ReplyOptions(think=self.options.think)))
        self._show_stops()

    def _read_stops(self) -> None:
        lines = well_formed(self.stops.toPlainText()).split("\n")
        self.change(stop=tuple(line.replace(r"\n", "\n") for line in lines if line))

    def _show_stops(self) -> None:
        with QSignalBlocker(self.stops):
            self.stops.setPlainText("\n".join(s.replace("\n", r"\n") for s in self.options.stop))

    def _show_options(self) -> None:
        options, loaded = self.options, self._session.loaded
        recommended = recommended_sampling(loaded, options.think) if loaded else Sampling()
        sampling = recommended.updated(options.sampling)
        for name, control in self.knobs.items():
            control.show_value(getattr(sampling, name))
        self.seed.show_value(options.seed)
        self.length.show_value(options.max_tokens)
        self.temperature_last.setChecked(options.temperature_last)
        untouched = options == ReplyOptions(think=options.think)
        self.reset.setVisible(not untouched)
        self._source.setText("Recommended for this model" if untouched else "Your own settings")
