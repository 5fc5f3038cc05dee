"""The Settings page. A change takes effect at once."""

from collections.abc import Mapping
from functools import partial
from typing import Any, get_args

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLayout, QWidget

from desktop.chat import settings
from desktop.chat.summariser import SUMMARISES
from desktop.common import paths
from desktop.models.for_search import CHOICES
from desktop.store.settings import Setting
from desktop.ui import preferences
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.history.organiser import Organiser
from desktop.ui.models.manager import ModelManager
from desktop.ui.reveal import show_in_folder
from desktop.ui.settings.documents import ExpansionOption, SearchOption
from desktop.ui.settings.history import HistoryOptions
from desktop.ui.settings.models import ModelOptions
from desktop.ui.settings.speech import SpeechOptions
from desktop.ui.settings.speed import SpeedOptions
from desktop.ui.widgets import (
    Button,
    Item,
    Label,
    column,
    page_layout,
)


class SettingsPage(QWidget):
    look_changed = Signal()

    def __init__(self, manager: ModelManager, organiser: Organiser) -> None:
        super().__init__()
        self._organiser, self._stored = organiser, organiser.settings
        looks = {name: name.capitalize() for name in get_args(preferences.Appearance)}
        sizes = {percent: f"{percent}%" for percent in preferences.ZOOM_STEPS}
        self._choices: dict[Setting[Any], ChoiceButton] = {}
        self.models = ModelOptions(manager)
        content = column(
            Label("Window", "heading"),
            self._choice(
                preferences.APPEARANCE,
                "Appearance",
                "System follows this computer's light or dark mode.",
                looks,
            ),
            self._choice(preferences.ZOOM, "Text size", "For messages and the composer.", sizes),
            8,
            Label("Chats", "heading"),
            self._choice(
                settings.WRITE_TITLES,
                "Automatic titles",
                "The model writes them while it is idle.",
                {True: "On", False: "Off"},
            ),
            self._choice(
                SUMMARISES,
                "Summarise long chats",
                "Messages that no longer fit the context are summarised, and not just left out.",
                {True: "On", False: "Off"},
            ),
            *(SearchOption(k, manager) for k in CHOICES),
            ExpansionOption(manager.registry.settings),
            *self._data_rows(),
            8,
            SpeechOptions(manager),
            8,
            SpeedOptions(manager.registry.settings, manager.worker),
            8,
            self.models,
            spacing=16,
        )
        self.setLayout(page_layout("Settings", manager.chat_requested.emit, content))

    def _choice(
        self, setting: Setting[Any], name: str, meaning: str, labels: Mapping[Any, str]
    ) -> QLayout:
        def choose(value: object) -> None:
            self._stored.set(setting, value)
            if setting in (preferences.APPEARANCE, preferences.ZOOM):
                self.look_changed.emit()

        self._choices[setting] = ChoiceButton(name, labels, choose)
        return setting_row(name, meaning, self._choices[setting])

    def _data_rows(self) -> list[Item]:
        transfers = self._organiser.transfers
        return [
            setting_row(
                "Import",
                "Homespun's JSON, ChatGPT's or Claude's export zip, or LM Studio's or Jan's "
                "chats folder.",
                Button("A file…", transfers.ask_to_import, name="Import a file"),
                Button("A folder…", partial(transfers.ask_to_import, True), name="Import a folder"),
            ),
            setting_row(
                "Export",
                "Every chat and branch, as one JSON file.",
                Button("Export all…", partial(transfers.ask_to_export, None, "json")),
            ),
            HistoryOptions(self._organiser),
            setting_row(
                "Data folder",
                str(paths.home()),
                Button("Show", partial(show_in_folder, paths.home()), name="Show the data folder"),
            ),
        ]

    def showEvent(self, event: QShowEvent) -> None:
        for setting, button in self._choices.items():
            button.show_value(self._stored.get(setting))
