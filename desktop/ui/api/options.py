"""What the API does for its clients: Ollama's port, unknown model names, and saved prefixes."""

from functools import partial

from PySide6.QtGui import QShowEvent

from backends.common.units import size_text
from desktop.api.access import OLLAMA_PORT
from desktop.api.settings import FALLBACK_MODEL, SAVES_PREFIXES
from desktop.models.model import Model
from desktop.models.settings import CACHE_LIMIT_GB
from desktop.store import cache_folders
from desktop.ui.api.model_labels import model_labels, short_title
from desktop.ui.api.service import ApiService
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.widgets import Button, Frame, Label, column

_ON_OFF = {True: "On", False: "Off"}
_FALLBACKS = {"": "None", "default": "The chat's model"}
_OLLAMA = f"For apps that look for Ollama only at {OLLAMA_PORT}. Ollama itself must not be running."
_UNKNOWN = "Some apps ask for a cloud model by name. With none, such a request is refused."
_PREFIXES = (
    "An agent's instructions and tools are kept once it repeats them, so that it starts at once. "
    "No conversation is. They are locked with your history, and go after seven unused days."
)


class ServingOptions(Frame):
    def __init__(self, service: ApiService) -> None:
        super().__init__()
        self._service, self._stored = service, service.stored
        self._ollama = ChoiceButton(
            "Serve Ollama's port too", _ON_OFF, lambda on: service.change_access(as_ollama=on)
        )
        self._fallback = ChoiceButton(
            "Model for unknown names", _FALLBACKS, partial(self._stored.set, FALLBACK_MODEL)
        )
        self._saves = ChoiceButton("Save repeated prompts", _ON_OFF, self._set_saving)
        self._clear = Button("Clear", self._forget, name="Clear the saved prompts")
        self._clear.hide()
        self._saved = Label(_PREFIXES, "small", wraps=True)
        rows = (
            setting_row("Serve Ollama's port too", _OLLAMA, self._ollama),
            setting_row("Model for unknown names", _UNKNOWN, self._fallback),
            setting_row("Save repeated prompts", self._saved, self._clear, self._saves),
        )
        self.setLayout(column(*rows, spacing=16, margins=(0, 4, 0, 12)))

    def showEvent(self, event: QShowEvent) -> None:
        self.read()

    def read(self) -> None:
        service = self._service
        self._ollama.show_value(service.access.as_ollama)
        self._saves.show_value(self._stored.get(SAVES_PREFIXES))
        service.worker.start(lambda *_: service.served().models(), self._show_models)
        service.worker.start(lambda *_: cache_folders.prefixes_size(), self._show_size)

    def _show_models(self, models: list[Model]) -> None:
        labels = _FALLBACKS | model_labels(models)
        if (name := self._stored.get(FALLBACK_MODEL)) not in labels:
            labels[name] = f"{short_title(name)} (not here)"
        self._fallback.labels = labels
        self._fallback.show_value(name)

    def _set_saving(self, on: bool) -> None:
        self._stored.set(SAVES_PREFIXES, on)
        if not on:
            self._forget()

    def _forget(self) -> None:
        def work(*_: object) -> int:
            cache_folders.forget_prefixes()
            return cache_folders.prefixes_size()

        self._service.worker.start(work, self._show_size)

    def _show_size(self, size: int) -> None:
        now = f"They use {size_text(size)} now." if size else "None is saved now."
        if not self._stored.get(CACHE_LIMIT_GB):
            now = "None is saved while “Remember what was read” is off, in Settings."
        self._saved.setText(f"{_PREFIXES} {now}")
        self._clear.setVisible(bool(size))
