"""The Settings page. A change takes effect at once."""

from typing import get_args

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from desktop import settings
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.models.manager import ModelManager
from desktop.ui.settings.models import ModelOptions
from desktop.ui.widgets import STRETCH, Button, Frame, Label, Scroller, centred, column, row


class SettingsPage(QWidget):
    appearance_chosen = Signal(str)

    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        looks = {name: name.capitalize() for name in get_args(settings.Appearance)}
        appearance = ChoiceButton("Appearance", looks, self.appearance_chosen.emit)
        appearance.show_value(manager.shelf.settings.get(settings.APPEARANCE))
        self.models = ModelOptions(manager)
        content = column(
            Label("Window", "heading"),
            setting_row(
                "Appearance", "System follows this computer's light or dark mode.", appearance
            ),
            8,
            self.models,
            STRETCH,
            spacing=16,
        )
        back = Button("", manager.chat_requested.emit, "quiet", "left", "Back to the chat")
        top = Frame(
            "top", row(back, Label("Settings", "heading"), STRETCH, margins=(10, 12, 18, 12))
        )
        body = Scroller("All settings", centred(Frame("", content), (24, 24, 24, 24)))
        self.setLayout(column(top, body, spacing=0))
