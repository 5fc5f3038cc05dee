"""The panel for what a project's new chats start with: a model, tools and sampling settings."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu

from desktop.chat import presets, settings
from desktop.chat.presets import Preset
from desktop.models.catalogue import friendly_title
from desktop.models.model import ModelChoice
from desktop.models.reference import parse_local
from desktop.store.records import Project, ReplyOptions
from desktop.tools.registry import ToolRegistry
from desktop.ui.fields import ChoiceButton, WideMenuButton
from desktop.ui.models.manager import ModelManager
from desktop.ui.sampling.controls import SamplingControls
from desktop.ui.sampling.preset_button import PresetButton
from desktop.ui.tools.chooser import ToolChooser
from desktop.ui.widgets import STRETCH, Button, Frame, Label, Scroller, add_action, column, row

_ANY_MODEL = "The model last chosen"
_THINKING = {None: "Automatic", True: "On", False: "Off"}


class StartingSettings(Frame):
    """`save` takes fields of `Project`."""

    def __init__(
        self,
        tools: ToolRegistry,
        manager: ModelManager,
        save: Callable[..., object],
        replace_instructions: Callable[[str], object],
    ) -> None:
        super().__init__("right")
        self._manager, self._stored = manager, manager.registry.settings
        self._save, self._replace_instructions = save, replace_instructions
        self._project = Project("", "")
        self._model = WideMenuButton("Model for new chats", self._fill_models)
        self._get_model = Button("Download it", self._download, name="Download the model")
        gone = Label("It is not on this computer.", "caution", wraps=True)
        self._missing = Frame("", row(gone, self._get_model))
        self.tools = ToolChooser(
            tools, lambda: self._options, self._set_options, "new chats", with_built_in=True
        )
        self._think = ChoiceButton("Think", _THINKING, lambda think: self._change(think=think))
        self._preset = PresetButton(self._as_preset, self._use, self._stored, manager.notices)
        self.controls = SamplingControls(self._change)
        self._follows = Label("As last used, until you change it.", "small", wraps=True)
        self._lay_out()
        self.tools.counted.connect(lambda n: self.tools.set_label(f"{n} chosen" if n else "None"))
        manager.installed.changed.connect(self._refresh)
        manager.session.changed.connect(self._refresh)

    def _lay_out(self) -> None:
        about = Label("Older chats keep their own.", "small", wraps=True)
        content = column(
            column(Label("New chats start with", "heading"), about, spacing=2),
            column(Label("Model", "section"), self._model, self._missing, spacing=4),
            row(Label("Tools"), STRETCH, self.tools),
            row(Label("Think"), STRETCH, self._think),
            column(Label("Sampling", "section"), self._follows, self._preset, spacing=4),
            self.controls.sliders,
            self.controls.finer,
            STRETCH,
            spacing=12,
            margins=(18, 16, 18, 12),
        )
        scroller = Scroller("What new chats start with", content)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(column(scroller))

    def show_project(self, project: Project) -> None:
        if project.id != self._project.id:
            self.controls.withdraw_refusals()
        self._project = project
        self._refresh()

    @property
    def _options(self) -> ReplyOptions:
        return self._project.options or self._stored.get(settings.REPLY_OPTIONS)

    def _refresh(self) -> None:
        project, session = self._project, self._manager.session
        name, choice = project.model, ModelChoice(project.model)
        self._model.show_choice(friendly_title(name) if name else _ANY_MODEL)
        is_missing = name and not (self._manager.installed.version_of(choice) or parse_local(name))
        self._missing.setVisible(bool(is_missing))
        if is_missing:
            self._get_model.setVisible(self._manager.installed.can_download(choice))
        runner = session.runner if not name or session.is_chosen(name) else None
        self.controls.show_options(self._options, runner)
        self._think.show_value(self._options.think)
        self._follows.setVisible(project.options is None)
        self._preset.refresh()
        self.tools.refresh()

    def _fill_models(self, menu: QMenu) -> None:
        chosen = self._project.model
        add_action(menu, _ANY_MODEL, partial(self._save, model=""), not chosen)
        menu.addSeparator()
        for model in self._manager.usable_models():
            text = " · ".join(filter(None, [friendly_title(model.name), model.quantisation]))
            add_action(menu, text, partial(self._save, model=model.name), model.name == chosen)

    def _download(self) -> None:
        self._manager.downloads.add(ModelChoice(self._project.model))

    def _as_preset(self) -> Preset:
        return presets.preset_of(self._options, self._project.system_prompt, self._project.model)

    def _use(self, preset: Preset) -> None:
        options = presets.applied(preset, self._options)
        self._save(options=options, model=preset.model or self._project.model)
        if preset.system_prompt is not None:
            self._replace_instructions(preset.system_prompt)

    def _change(self, **changes: object) -> None:
        self._set_options(replace(self._options, **changes))

    def _set_options(self, options: ReplyOptions) -> None:
        self._save(options=options)
