"""The button that names the model, and its menu."""

from functools import partial
from pathlib import Path
from typing import get_args

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFileDialog, QMenu, QSizePolicy, QWidget

from backends.common.units import count_text, size_text
from backends.protocol.options import TemplateName
from desktop.chat.session import ModelSession
from desktop.inference.chat_runner import ChatRunner
from desktop.models.catalogue import friendly_title
from desktop.models.settings import ModelSettings
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import MenuButton, add_action, set_tip

_CHROME_WIDTH = 56  # padding and the arrow
_WIDEST = 320
_MOST_LISTED = 12


def ask_for_file(parent: QWidget, manager: ModelManager) -> None:
    path, _ = QFileDialog.getOpenFileName(
        parent, "Open a model", str(Path.home()), "Models (*.gguf *.safetensors);;All files (*)"
    )
    if path:
        manager.add_path(Path(path))


def fill_template_menu(session: ModelSession, menu: QMenu) -> None:
    def choose(name: TemplateName | None) -> None:
        if session.runner:
            chosen = ModelSettings(session.model_settings.load, name)
            session.change_settings(session.runner.model.name, chosen)

    fallback_template = session.runner.info.fallback_template if session.runner else None
    own = f"Best guess ({fallback_template})" if fallback_template else "The model's own"
    for name in (None, *get_args(TemplateName)):
        add_action(menu, name or own, partial(choose, name), session.template == name)


class ModelPicker(MenuButton):
    browse_requested = Signal()
    settings_requested = Signal()
    loaded_requested = Signal()

    def __init__(self, manager: ModelManager) -> None:
        super().__init__("Model", self._fill_menu, "picker", "down")
        self._manager, self._session = manager, manager.session
        self.setLayoutDirection(Qt.LayoutDirection.RightToLeft)  # puts the arrow after the name
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        self._session.changed.connect(self._show_title)
        self._show_title()

    @property
    def title(self) -> str:
        return self._session.title or "Choose a model"

    def sizeHint(self) -> QSize:
        width = self.fontMetrics().horizontalAdvance(self.title) + _CHROME_WIDTH
        return QSize(min(width, _WIDEST), super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(2 * _CHROME_WIDTH, super().sizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._elide()

    def _show_title(self) -> None:
        self.setAccessibleDescription(self.title)
        set_tip(self, self._session.choice.text if self._session.choice else "")
        self.updateGeometry()
        self._elide()

    def _elide(self) -> None:
        room = self.width() - _CHROME_WIDTH + 4
        shown = self.fontMetrics().elidedText(self.title, Qt.TextElideMode.ElideRight, room)
        self.setText(f"\u200e{shown.replace('&', '&&')} \u200e")

    def _fill_menu(self, menu: QMenu) -> None:
        manager, session = self._manager, self._session
        for model in manager.usable_models()[:_MOST_LISTED]:
            text = " · ".join(
                filter(
                    None, [friendly_title(model.name), model.quantisation, size_text(model.size)]
                )
            )
            is_chosen = session.is_current(model) or session.is_chosen(model.name)
            add_action(menu, text, partial(manager.chat_with, model.choice), is_chosen)
        menu.addSeparator()
        add_action(menu, "More models…", self.browse_requested.emit)
        add_action(menu, "Open a model file…", lambda: ask_for_file(self, manager))
        if session.runner:
            menu.addSeparator()
            add_action(menu, "Context and load settings…", self.settings_requested.emit)
        if manager.pool.occupants():
            add_action(menu, "What is loaded…", self.loaded_requested.emit)
        if session.ready:
            add_action(menu, "Unload", session.unload)
        if (count := len(manager.pool.loaded(ChatRunner))) > session.ready:
            add_action(menu, f"Unload everything ({count_text(count, 'model')})", manager.unload)
