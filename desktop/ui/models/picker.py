"""The button that names the model, and its menu."""

from functools import partial
from pathlib import Path
from typing import get_args

import msgspec
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFileDialog, QMenu, QSizePolicy, QWidget

from backends.requests import TemplateName
from backends.units import size_text
from desktop import settings
from desktop.models.model import ModelChoice, title_of
from desktop.store.settings import Settings
from desktop.ui.models.session import ModelSession
from desktop.ui.widgets import MenuButton, add_action, set_tip

_CONTEXTS = (2048, 4096, 8192, 16384, 32768, 65536, 131072)
_CHROME_WIDTH = 56  # padding and the arrow
_WIDEST = 320


def ask_for_file(parent: QWidget, session: ModelSession) -> None:
    path, _ = QFileDialog.getOpenFileName(
        parent, "Open a model", str(Path.home()), "Models (*.gguf *.safetensors);;All files (*)"
    )
    if path:
        session.select(ModelChoice(path))


def fill_template_menu(session: ModelSession, menu: QMenu) -> None:
    stand_in = session.loaded.info.stand_in_template if session.loaded else None
    own = f"Best guess ({stand_in})" if stand_in else "The model's own"
    for name in (None, *get_args(TemplateName)):
        add_action(menu, name or own, partial(session.set_template, name), session.template == name)


class ModelPicker(MenuButton):
    browse_requested = Signal()

    def __init__(self, session: ModelSession, stored: Settings) -> None:
        super().__init__("Model", self._fill_menu, "picker", "down")
        self._session, self._settings = session, stored
        self.setLayoutDirection(Qt.LayoutDirection.RightToLeft)  # puts the arrow after the name
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        session.changed.connect(self._show_title)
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
        session = self._session
        entries = {
            model.choice: " · ".join(
                filter(None, [model.title, model.quantisation, size_text(model.size)])
            )
            for model in session.library.models()
        }
        for path in self._settings.get(settings.MODEL_FILES):
            if Path(path).exists():
                entries[ModelChoice(path, "mlx" if Path(path).is_dir() else "auto")] = title_of(
                    path
                )
        for choice, text in entries.items():
            add_action(menu, text, partial(session.select, choice), choice == session.choice)
        menu.addSeparator()
        add_action(menu, "Get more models…", self.browse_requested.emit)
        add_action(menu, "Open a model file…", lambda: ask_for_file(self, session))
        if session.ready:
            menu.addSeparator()
            contexts = menu.addMenu("Context size")
            for size in (None, *_CONTEXTS):
                options = msgspec.structs.replace(session.options, context=size)
                text = f"{size:,} tokens" if size else "Automatic"
                add_action(
                    contexts, text, partial(session.reload, options), options == session.options
                )
            fill_template_menu(session, menu.addMenu("Chat template"))
