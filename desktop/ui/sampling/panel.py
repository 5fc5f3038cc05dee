"""The right-hand panel: sliders, the system prompt, and the finer settings."""

from functools import partial

import msgspec
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QCheckBox, QMenu, QSizePolicy

from backends.protocol.sampling_params import SAMPLING_PARAMS, Sampling
from desktop.chat import presets, settings
from desktop.chat.request import recommended_sampling
from desktop.chat.session import ModelSession
from desktop.common.text_input import well_formed
from desktop.store.records import ReplyOptions
from desktop.store.settings import Settings
from desktop.ui.chat.page import ChatPage
from desktop.ui.fields import OptionalNumber, text_box
from desktop.ui.notices import Notices
from desktop.ui.sampling.answer_format import AnswerFormat
from desktop.ui.sampling.chart import Chart
from desktop.ui.sampling.fields import ParamControl
from desktop.ui.sampling.inspector import Inspector
from desktop.ui.sampling.saved import SavedByName
from desktop.ui.widgets import (
    STRETCH,
    Button,
    Fold,
    Frame,
    IconLabel,
    Label,
    MenuButton,
    Scroller,
    column,
    row,
)

_ALWAYS_SHOWN = ("temperature", "top_p", "min_p", "top_k")


class SamplingPanel(Frame):
    """A slider that has not been moved follows the model. The settings are the open chat's."""

    def __init__(
        self,
        page: ChatPage,
        session: ModelSession,
        inspector: Inspector,
        stored: Settings,
        notices: Notices,
    ) -> None:
        super().__init__("right")
        self._page, self._session = page, session
        self._presets = SavedByName(
            "preset", settings.PRESETS, stored, notices, self._show_options, presets.BUILT_IN
        )
        self._prompts = SavedByName(
            "prompt", settings.SAVED_PROMPTS, stored, notices, lambda: None, {}
        )
        self.preset = MenuButton("Preset", self._fill_presets, "preset")
        self.preset.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.preset.setLayout(row(STRETCH, IconLabel("down"), margins=(0, 0, 10, 0)))
        self.params = {name: ParamControl(param) for name, param in SAMPLING_PARAMS.items()}
        self.chart = Chart(inspector)
        self.reset = Button(
            "Reset", partial(self._use_preset, ReplyOptions()), "quiet", name="Reset sampling"
        )
        self.system_prompt = text_box("System prompt", "How should the model behave?", 76)
        self.seed = OptionalNumber("Seed", "Random", "The same seed gives the same reply.")
        self.length = OptionalNumber("Length", "No limit", "The longest reply, in tokens.", least=1)
        self.stops = text_box("Stop strings", "One on each line", 60)
        self.temperature_last = QCheckBox("Apply temperature last")
        self.temperature_last.setAccessibleName(self.temperature_last.text())
        self.answer_format = AnswerFormat()
        self._lay_out()
        self._show_options()

        for name, control in self.params.items():
            control.changed.connect(partial(self._set_param, name))
        self.seed.changed.connect(lambda seed: self.change(seed=seed))
        self.length.changed.connect(lambda length: self.change(max_tokens=length))
        self.temperature_last.clicked.connect(lambda last: self.change(temperature_last=last))
        self.answer_format.changed.connect(lambda schema: self.change(schema=schema))
        self.stops.textChanged.connect(self._read_stops)
        self.system_prompt.textChanged.connect(
            lambda: page.set_system_prompt(well_formed(self.system_prompt.toPlainText()))
        )
        self._session.changed.connect(self._show_options)
        page.options_changed.connect(self._show_options)
        page.opened.connect(self._show_system_prompt)

    def _lay_out(self) -> None:
        finer = column(
            *(control for name, control in self.params.items() if name not in _ALWAYS_SHOWN),
            self.seed,
            self.length,
            column(Label("Stop at"), self.stops, spacing=4),
            self.temperature_last,
            spacing=14,
        )
        finer_frame = Frame("", finer)
        self.fold = Fold("Penalties, seed, length, stop", finer_frame)
        self.fold.set_label("Penalties, seed, length…")
        heading = Label("Sampling", "heading")
        heading.setMinimumHeight(28)  # as tall as Reset, so that nothing jumps when that appears
        saved = MenuButton("Saved prompts", self._fill_prompts, "quiet")
        saved.set_label("Saved…")
        content = column(
            column(row(heading, STRETCH, self.reset), self.preset, spacing=4),
            *(self.params[name] for name in _ALWAYS_SHOWN),
            self.chart,
            column(
                row(Label("System prompt", "heading"), STRETCH, saved),
                self.system_prompt,
                spacing=4,
            ),
            self.answer_format,
            self.fold,
            finer_frame,
            STRETCH,
            spacing=10,
            margins=(18, 10, 18, 12),
        )
        self._scroller = scroller = Scroller("Sampling", content)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(column(scroller))

    @property
    def options(self) -> ReplyOptions:
        return self._page.options

    def reveal_chart(self) -> None:
        self.show()
        self._scroller.ensureWidgetVisible(self.chart)

    def change(self, **changes: object) -> None:
        self._page.set_options(msgspec.structs.replace(self.options, **changes))

    def _show_system_prompt(self) -> None:
        if (text := self._page.system_prompt) != self.system_prompt.toPlainText():
            with QSignalBlocker(self.system_prompt):
                self.system_prompt.setPlainText(text)

    def _set_param(self, name: str, value: float) -> None:
        self.change(sampling=self.options.sampling | {name: value})

    def _use_preset(self, preset: ReplyOptions) -> None:
        self._page.set_options(presets.applied(preset, self.options))

    def _fill_presets(self, menu: QMenu) -> None:
        name = presets.name_of(self.options, self._presets.own)
        self._presets.fill(self, menu, self.options, name, self._use_preset)

    def _fill_prompts(self, menu: QMenu) -> None:
        text = self._page.system_prompt
        name = next((name for name, saved in self._prompts.own.items() if saved == text), None)
        self._prompts.fill(self, menu, text, name, self.system_prompt.setPlainText)

    def _read_stops(self) -> None:
        lines = well_formed(self.stops.toPlainText()).split("\n")
        self.change(stop=tuple(line.replace(r"\n", "\n") for line in lines if line))

    def _show_options(self) -> None:
        options, runner = self.options, self._session.runner
        recommended = recommended_sampling(runner, options.think) if runner else Sampling()
        sampling = recommended.updated(options.sampling)
        for param, control in self.params.items():
            control.show_value(getattr(sampling, param))
        self.chart.show_sampling(
            msgspec.structs.replace(sampling, temperature_last=options.temperature_last)
        )
        self.answer_format.show_value(options.schema)
        self.seed.show_value(options.seed)
        self.length.show_value(options.max_tokens)
        self.temperature_last.setChecked(options.temperature_last)
        if not self.stops.hasFocus():
            with QSignalBlocker(self.stops):
                self.stops.setPlainText("\n".join(s.replace("\n", r"\n") for s in options.stop))
        name = presets.name_of(options, self._presets.own)
        self.reset.setVisible(name != presets.RECOMMENDED)
        self.preset.set_label((name or "Your own settings")[:26])
        self.preset.setAccessibleDescription(name or "Your own settings")
