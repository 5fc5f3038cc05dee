"""How one model is loaded. Everything is automatic until it is changed, and says what that is."""

from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from backends.common.units import count_text, size_text
from backends.formats.metadata import MAX_LAYERS
from backends.hardware import cores
from backends.planning.memory_plan import Plan
from backends.protocol.options import (
    LARGEST_BATCH,
    MAX_THREADS,
    SMALLEST_BATCH,
    TemplateName,
)
from desktop.cluster.trust import PEERS
from desktop.models.model import Model, title_of
from desktop.models.overview import ModelVariant
from desktop.models.settings import ModelSettings
from desktop.ui.fields import ChoiceButton, OptionalNumber, setting_row
from desktop.ui.models.context_field import FIELD_WIDTH, ContextField, automatic_text
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.peer_chooser import PeerChooser
from desktop.ui.widgets import STRETCH, Button, ElidedLabel, Frame, Label, column, row

_AUTO = "Automatic"
_CACHE_TYPES = {None: _AUTO, "f16": "16 bits", "q8_0": "8 bits", "q4_0": "4 bits"}
_EXPERTS = {None: _AUTO, True: "On the CPU", False: "On the GPU"}
_FLASH = {None: _AUTO, True: "On", False: "Off"}
_MODES = {None: _AUTO, "pipeline": "By layer", "tensor": "By tensor"}
_TEMPLATES = {None: "The model's own"} | {name: name for name in get_args(TemplateName)}


def _number(label: str, meaning: str, least: int, most: int) -> OptionalNumber:
    return OptionalNumber(label, _AUTO, meaning, least, most, FIELD_WIDTH)


class LoadSettings(QWidget):
    changed = Signal()

    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager = manager
        self._name, self._wants_folder = "", False
        self._plan: Plan | None = None
        self._layers = 0
        self._context = ContextField("How much of a chat the model can see, in tokens.")
        self._numbers = {
            "context": self._context,
            "gpu_layers": _number(
                "GPU layers", "0 keeps the whole model on the CPU.", 0, MAX_LAYERS
            ),
            "threads": _number("Threads", "More than the fast cores is slower.", 1, MAX_THREADS),
            "prompt_threads": _number(
                "Reading threads", "For a prompt, where slow cores help too.", 1, MAX_THREADS
            ),
            "batch": _number(
                "Batch size", "Prompt tokens read in one pass.", SMALLEST_BATCH, LARGEST_BATCH
            ),
        }
        for key, number in self._numbers.items():
            number.changed.connect(partial(self.set_option, key))
        self._cache = ChoiceButton(
            "Cache type", _CACHE_TYPES, partial(self.set_option, "cache_type")
        )
        self._experts = ChoiceButton(
            "Experts", _EXPERTS, partial(self.set_option, "experts_on_cpu")
        )
        self._flash = ChoiceButton(
            "Flash attention", _FLASH, partial(self.set_option, "flash_attention")
        )
        self._flash_row = Frame(
            "",
            setting_row(
                "Flash attention", "Reads long prompts faster, in less memory.", self._flash
            ),
        )
        self._draft = ChoiceButton(
            "Draft model", {None: "None"}, partial(self.set_option, "draft_model")
        )
        self._suggested: Model | None = None
        self._draft_meaning = Label("", "small", wraps=True)
        self._use_suggested = Button(
            "Use suggested", self._take_suggestion, name="Use the suggested draft model"
        )
        self._peers = PeerChooser(partial(self.set_option, "peers"))
        self._mode = ChoiceButton("Split mode", _MODES, partial(self.set_option, "split_mode"))
        when = "Automatic splits it only when it does not fit here."
        self._peers_row = Frame("", setting_row("Run on", when, self._peers))
        how = "By tensor needs a very fast link, such as Thunderbolt."
        self._mode_row = Frame("", setting_row("Split mode", how, self._mode))
        self._template = ChoiceButton("Chat template", _TEMPLATES, self._set_template)
        self._adapter = Label("", "small", wraps=True)
        self._no_adapter = Button(
            "Remove", partial(self.set_option, "adapter", None), name="Remove the adapter"
        )
        choose = Button("Choose…", self._ask_for_adapter, name="Choose a LoRA adapter")
        self._reset = Button(
            "Reset", partial(self._save, ModelSettings()), "quiet", name="Reset load settings"
        )
        meaning = "On the CPU, they leave the GPU to the parts that every token needs."
        self._experts_row = Frame("", setting_row("Experts", meaning, self._experts))
        self._reload = Button("Reload now", manager.session.reload, "quiet", "regenerate")
        self._state = ElidedLabel("", "small")
        manager.session.changed.connect(self._show_state)
        heading = Label("Load settings", "heading")
        heading.setMinimumHeight(28)  # as tall as Reset, so that nothing jumps when that appears
        self.setLayout(
            column(
                column(row(heading, STRETCH, self._reload, self._reset), self._state, spacing=0),
                *self._numbers.values(),
                self._peers_row,
                self._mode_row,
                self._experts_row,
                setting_row(
                    "Cache type",
                    "Fewer bits fit a longer chat, a little less exactly.",
                    self._cache,
                ),
                self._flash_row,
                setting_row("Draft model", self._draft_meaning, self._use_suggested, self._draft),
                setting_row("LoRA adapter", self._adapter, self._no_adapter, choose),
                setting_row(
                    "Chat template",
                    "Change it if replies run on, or show odd markers.",
                    self._template,
                ),
                spacing=12,
            )
        )

    @property
    def chosen(self) -> ModelSettings:
        return self._manager.registry.settings_for(self._name)

    def show_model(self, variant: ModelVariant, has_gpu: bool, drafter: Model | None) -> None:
        self._suggested = drafter
        self._name, self._wants_folder = variant.choice.text, variant.engine == "mlx"
        self._plan, self._layers = None, len(variant.config.layers)
        self._context.longest = variant.config.trained_context
        for number in self._numbers.values():
            number.start_afresh()
        splits = variant.engine != "mlx" and has_gpu
        load = self.chosen.load
        self._peers_row.setVisible(may_split := PEERS.any() or load.peers is not None)
        self._mode_row.setVisible(may_split and variant.engine == "mlx")
        self._numbers["gpu_layers"].setVisible(splits or load.gpu_layers is not None)
        for part in (self._numbers["threads"], self._numbers["prompt_threads"], self._flash_row):
            part.setVisible(variant.engine != "mlx")
        smaller = [
            model
            for model in self._manager.installed.models
            if model.engine == variant.engine and model.name != self._name and not model.problem
            if model.size < variant.config.weight_bytes
        ] + ([drafter] if drafter else [])
        chosen = {load.draft_model: title_of(load.draft_model)} if load.draft_model else {}
        self._draft.labels = {None: "None", **chosen, **{each.path: each.title for each in smaller}}
        self._experts_row.setVisible(splits and variant.config.expert_share < 1)
        self._show_chosen()

    def show_plan(self, plan: Plan) -> None:
        """What the settings come to, which gives the automatic ones their values."""
        self._plan = plan
        self._show_chosen()

    def set_option(self, key: str, value: Any) -> None:
        chosen = self.chosen
        self._save(
            ModelSettings(msgspec.structs.replace(chosen.load, **{key: value}), chosen.template)
        )

    def _take_suggestion(self) -> None:
        if self._suggested:
            self.set_option("draft_model", self._suggested.path)

    def _set_template(self, template: TemplateName | None) -> None:
        self._save(ModelSettings(self.chosen.load, template))

    def _ask_for_adapter(self) -> None:
        title, start = "Choose a LoRA adapter", str(Path.home())
        if self._wants_folder:
            path = QFileDialog.getExistingDirectory(self, title, start)
        else:
            kinds = "Adapters (*.gguf adapter_model.safetensors)"
            path, _ = QFileDialog.getOpenFileName(self, title, start, kinds)
        if path:
            self.set_option("adapter", path)

    def _save(self, chosen: ModelSettings) -> None:
        self._manager.session.change_settings(self._name, chosen)
        self._plan = None
        self._show_chosen()
        self.changed.emit()

    def _show_chosen(self) -> None:
        chosen = self.chosen
        self._show_automatic()
        self._show_state()
        for key, number in self._numbers.items():
            number.show_value(getattr(chosen.load, key))
        self._cache.show_value(chosen.load.cache_type)
        self._peers.show_value(chosen.load.peers)
        self._mode.show_value(chosen.load.split_mode)
        self._flash.show_value(chosen.load.flash_attention)
        self._show_draft_model(chosen.load.draft_model)
        self._experts.show_value(chosen.load.experts_on_cpu)
        self._template.show_value(chosen.template)
        self._adapter.setText(
            chosen.load.adapter or "A small file that changes the model's style or skills."
        )
        self._no_adapter.setVisible(bool(chosen.load.adapter))
        self._reset.setVisible(chosen != ModelSettings())

    def _show_draft_model(self, path: str | None) -> None:
        self._draft.show_value(path)
        offered = None if path else self._suggested
        self._use_suggested.setVisible(offered is not None)
        meaning = "A much smaller one of the same family guesses, and this one checks."
        if offered:
            meaning = (
                f"{offered.title} ({size_text(offered.size)}) can guess ahead for this model. "
                "Code often comes faster, and replies are just as good."
            )
        elif not path and self._plan and self._plan.head_bytes:
            meaning = "None is needed: this model guesses ahead by itself."
        self._draft_meaning.setText(meaning)

    def _show_automatic(self) -> None:
        plan, load = self._plan, self.chosen.load
        self._context.show_automatic(plan.context if plan else None)
        values = {
            "gpu_layers": plan and min(plan.gpu_layers, self._layers + 1),
            "threads": cores.thread_count(),
            "prompt_threads": load.threads or cores.prompt_thread_count(),
            "batch": plan and plan.batch,
        }
        for key, value in values.items():
            self._numbers[key].field.setPlaceholderText(automatic_text(value))
        cache = experts = None
        if plan and load.cache_type is None:
            cache = _CACHE_TYPES[plan.cache_type or "f16"]
        if plan and load.experts_on_cpu is None:
            on_cpu = f"{count_text(plan.experts_on_cpu, 'layer')} on the CPU"
            experts = on_cpu if plan.experts_on_cpu else "on the GPU"
        self._cache.labels = _CACHE_TYPES | {None: automatic_text(cache)}
        self._experts.labels = _EXPERTS | {None: automatic_text(experts)}

    def _show_state(self) -> None:
        session = self._manager.session
        is_ours = bool(session.runner and session.runner.model.name == self._name)
        self._reload.setVisible(is_outdated := is_ours and session.is_outdated)
        self._state.setText(
            "Saved. They apply from your next message."
            if is_outdated
            else "Saved as you change them. A reply is never cut off."
        )
