"""The sliders and the finer settings, for a chat or for a project."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QSignalBlocker

from backends.protocol.sampling_params import SAMPLING_PARAMS, Sampling
from desktop.chat.request import recommended_sampling
from desktop.common.text_input import well_formed
from desktop.inference.chat_runner import ChatRunner
from desktop.store.records import ReplyOptions
from desktop.ui.fields import OptionalNumber, check_box, text_box
from desktop.ui.sampling.answer_format import AnswerFormat
from desktop.ui.sampling.fields import ParamControl
from desktop.ui.widgets import Fold, Frame, Label, column

_ALWAYS_SHOWN = ("temperature", "top_p", "min_p", "top_k")


class SamplingControls:
    """Its owner lays out `sliders` and `finer`. `change` takes fields of `ReplyOptions`."""

    def __init__(self, change: Callable[..., object]) -> None:
        self._change, self._options = change, ReplyOptions()
        self.params = {name: ParamControl(param) for name, param in SAMPLING_PARAMS.items()}
        self._seed = OptionalNumber("Seed", "Random", "The same seed gives the same reply.")
        self._length = OptionalNumber("Length", "No limit", "The longest reply, in tokens.", 1)
        self._stops = text_box("Stop strings", "One on each line", 60)
        self._temperature_last = check_box("Apply temperature last")
        self._answer_format = AnswerFormat()
        self._numbers: list[ParamControl | OptionalNumber] = [self._seed, self._length]
        self._numbers += self.params.values()
        self._lay_out()

        for name, control in self.params.items():
            control.changed.connect(partial(self._set_param, name))
        self._seed.changed.connect(lambda seed: change(seed=seed))
        self._length.changed.connect(lambda length: change(max_tokens=length))
        self._temperature_last.clicked.connect(lambda last: change(temperature_last=last))
        self._answer_format.changed.connect(lambda schema: change(schema=schema))
        self._stops.textChanged.connect(lambda: change(stop=self._typed_stops()))

    def _lay_out(self) -> None:
        self.sliders = Frame("", column(*map(self.params.__getitem__, _ALWAYS_SHOWN), spacing=10))
        folded = column(
            *(control for name, control in self.params.items() if name not in _ALWAYS_SHOWN),
            self._seed,
            self._length,
            column(Label("Stop at"), self._stops, spacing=4),
            self._temperature_last,
            spacing=14,
        )
        fold = Fold("Penalties, seed, length, stop", frame := Frame("", folded))
        fold.set_label("Penalties, seed, length…")
        self.finer = Frame("", column(self._answer_format, fold, frame, spacing=10))

    def show_options(self, options: ReplyOptions, runner: ChatRunner | None) -> Sampling:
        """A slider that has not been moved follows `runner`. Returns what they come to."""
        self._options = options
        recommended = recommended_sampling(runner, options.think) if runner else Sampling()
        sampling = recommended.updated(options.sampling)
        for param, control in self.params.items():
            control.show_value(getattr(sampling, param))
        self._answer_format.show_value(options.schema)
        self._seed.show_value(options.seed)
        self._length.show_value(options.max_tokens)
        self._temperature_last.setChecked(options.temperature_last)
        if self._typed_stops() != options.stop:
            with QSignalBlocker(self._stops):
                self._stops.setPlainText("\n".join(s.replace("\n", r"\n") for s in options.stop))
        return replace(sampling, temperature_last=options.temperature_last)

    def finish_typing(self) -> None:
        """Before another chat is shown, or a number that is still being typed would go to it."""
        for control in self._numbers:
            control.field.editingFinished.emit()

    def withdraw_refusals(self) -> None:
        for control in self._numbers:
            control.problem.withdraw()

    def _set_param(self, name: str, value: float) -> None:
        self._change(sampling=self._options.sampling | {name: value})

    def _typed_stops(self) -> tuple[str, ...]:
        lines = well_formed(self._stops.toPlainText()).split("\n")
        return tuple(line.replace(r"\n", "\n") for line in lines if line)
