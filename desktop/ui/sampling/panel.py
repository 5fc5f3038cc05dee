"""The right-hand panel: the system prompt, sliders, the chart and the finer settings."""

from functools import partial

import msgspec
from PySide6.QtCore import Qt

from desktop.chat import presets
from desktop.chat.presets import Preset
from desktop.chat.session import ModelSession
from desktop.models.catalogue import friendly_title
from desktop.models.model import ModelChoice
from desktop.store.records import ReplyOptions
from desktop.store.settings import Settings
from desktop.ui.chat.page import ChatPage
from desktop.ui.models.installed import Installed
from desktop.ui.notices import Notices
from desktop.ui.sampling.chart import Chart
from desktop.ui.sampling.controls import SamplingControls
from desktop.ui.sampling.inspector import Inspector
from desktop.ui.sampling.preset_button import PresetButton
from desktop.ui.sampling.system_prompt import SystemPrompt
from desktop.ui.widgets import STRETCH, Button, Frame, Label, Scroller, column, row


class SamplingPanel(Frame):
    """A slider that has not been moved follows the model. The settings are the open chat's."""

    def __init__(
        self,
        page: ChatPage,
        session: ModelSession,
        inspector: Inspector,
        stored: Settings,
        notices: Notices,
        installed: Installed,
    ) -> None:
        super().__init__("right")
        self._page, self._session = page, session
        self._notices, self._installed = notices, installed
        self.system_prompt = SystemPrompt(page, stored, notices)
        self.preset = PresetButton(self._as_preset, self._use_preset, stored, notices)
        self._controls = controls = SamplingControls(self.change)
        self.params = controls.params
        self.chart = Chart(inspector)
        self._reset = Button(
            "Reset", partial(self._use_preset, Preset()), "quiet", name="Reset sampling"
        )
        self._lay_out()
        self._show_options()
        session.changed.connect(self._show_options)
        page.options_changed.connect(self._show_options)
        page.prompt_changed.connect(self.preset.refresh)
        page.flushing.connect(controls.finish_typing)
        page.opened.connect(self._chat_opened)

    def _lay_out(self) -> None:
        heading = Label("Sampling", "heading")
        heading.setMinimumHeight(28)  # as tall as Reset, so that nothing jumps when that appears
        content = column(
            self.system_prompt,
            column(row(heading, STRETCH, self._reset), self.preset, spacing=4),
            self._controls.sliders,
            self.chart,
            self._controls.finer,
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

    def edit_system_prompt(self) -> None:
        self.system_prompt.box.open_larger()

    def change(self, **changes: object) -> None:
        self._page.set_options(msgspec.structs.replace(self.options, **changes))

    def _as_preset(self) -> Preset:
        choice = self._session.choice
        text = self.system_prompt.box.text
        return presets.preset_of(self.options, text, choice.text if choice else "")

    def _use_preset(self, preset: Preset) -> None:
        self._controls.withdraw_refusals()
        self._notices.withdraw("preset model")
        self._page.set_options(presets.applied(preset, self.options))
        if preset.system_prompt is not None:
            self.system_prompt.replace(preset.system_prompt)
        if preset.model and preset.model != self._as_preset().model:
            self._use_model(self._session.choice_named(preset.model))

    def _use_model(self, choice: ModelChoice) -> None:
        from desktop.models.reference import parse_local

        model = self._installed.version_of(choice)
        if model or parse_local(choice.text):
            self._session.select(self._session.choice_named(model.name) if model else choice)
            return
        text = f"This preset's model, {friendly_title(choice.text)}, is not on this computer."
        get = Button("Download it", partial(self._session.select, choice))
        self._notices.post("preset model", text, [get] * self._installed.can_download(choice))

    def _chat_opened(self) -> None:
        self._controls.withdraw_refusals()
        self._notices.withdraw("preset model")
        for part in (self._reset, self.preset, self._controls.sliders, self._controls.finer):
            part.setEnabled(not self._page.is_binned)

    def _show_options(self) -> None:
        self.chart.show_sampling(self._controls.show_options(self.options, self._session.runner))
        self._reset.setVisible(presets.preset_of(self.options) != Preset())
        self.preset.refresh()
