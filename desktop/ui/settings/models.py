"""The settings that concern every model: where they are kept, and how the hub is reached."""

from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Progress
from backends.protocol.failure import Failure, HomespunError
from desktop.models import settings
from desktop.models.hub import login
from desktop.models.relocate import move_library
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.models.manager import ModelManager
from desktop.ui.models.progress_strip import ProgressRow
from desktop.ui.reveal import show_in_folder
from desktop.ui.widgets import Button, Label, column

_IDLE_TIMES = {5: "5 minutes", 30: "30 minutes", 120: "2 hours", 0: "Never"}
_ABOUT_TOKEN = "Needed only for gated models. It is kept where Hugging Face's own tools keep it."


def _text_field(name: str, placeholder: str) -> QLineEdit:
    field = QLineEdit(placeholderText=placeholder)
    field.setAccessibleName(name)
    field.setFixedWidth(240)
    return field


class ModelOptions(QWidget):
    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager, self._registry = manager, manager.registry
        self._move_job = CancelToken()
        self.folder = Label("", "small", wraps=True)
        self._move = Button("Move…", self._ask_for_folder, name="Move the models folder")
        reveal = Button(
            "Show",
            lambda: show_in_folder(self._registry.library.root),
            name="Show the models folder",
        )
        stop = Button("Cancel", lambda: self._move_job.cancel(), name="Cancel the move")
        self._moving = ProgressRow("Moving the models", stop)
        self._moving.hide()
        self._idle = ChoiceButton("Unload an idle model after", _IDLE_TIMES, self._set_idle_time)
        self._token, self.account = (
            _text_field("Hugging Face token", "hf_…"),
            Label(_ABOUT_TOKEN, "small", True),
        )
        self._token.setEchoMode(QLineEdit.EchoMode.Password)
        self._token.returnPressed.connect(self._sign_in)
        self._mirror = _text_field("Mirror", "https://…")
        self._mirror.editingFinished.connect(self._set_mirror)
        self._timing = Button("Time again", self._recalibrate)
        manager.machine.changed.connect(lambda: self._timing.setEnabled(True))
        self.setLayout(
            column(
                Label("Models", "heading"),
                setting_row("Models folder", self.folder, reveal, self._move),
                self._moving,
                setting_row(
                    "Unload an idle model after", "It loads again when you type.", self._idle
                ),
                setting_row(
                    "Hugging Face token",
                    self.account,
                    self._token,
                    Button("Sign in", self._sign_in),
                ),
                setting_row(
                    "Mirror", "An address to use in place of huggingface.co.", self._mirror
                ),
                setting_row(
                    "Speed estimates",
                    "They come from a short test, and from real replies.",
                    self._timing,
                ),
                spacing=16,
            )
        )

    def showEvent(self, event: QShowEvent) -> None:
        stored = self._registry.settings
        minutes = stored.get(settings.UNLOAD_AFTER_MINUTES)
        self.folder.setText(str(self._registry.library.root))
        self._idle.labels = (
            {minutes: f"{minutes} minutes"} | _IDLE_TIMES
            if minutes not in _IDLE_TIMES
            else _IDLE_TIMES
        )
        self._idle.show_value(minutes)
        self._mirror.setText(stored.get(settings.MIRROR))

    def _ask_for_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Move the models to", str(Path.home())):
            self.move_to(Path(path))

    def move_to(self, folder: Path) -> None:
        manager = self._manager

        def move(listener: Listener, cancel: CancelToken) -> Path:
            manager.pool.drain(None, cancel)  # Windows cannot remove a file that is open
            return move_library(self._registry, folder, listener, cancel)

        def follow(event: Event) -> None:
            if isinstance(event, Progress):
                self._moving.show_progress("the models", event)

        def end(outcome: object = None) -> None:
            self._moving.hide()
            self._move.setEnabled(True)
            self.folder.setText(str(self._registry.library.root))
            manager.downloads.hold(False)
            manager.installed.refresh()
            if isinstance(outcome, Failure):
                manager.notices.post("settings", outcome)

        manager.downloads.hold(True)
        self._move.setEnabled(False)
        self._moving.show()
        follow(Progress("move"))
        self._move_job = manager.worker.start(move, end, follow, end, end)

    def _set_idle_time(self, minutes: int) -> None:
        self._registry.settings.set(settings.UNLOAD_AFTER_MINUTES, minutes)

    def _sign_in(self) -> None:
        def signed_in(name: str) -> None:
            self._token.clear()
            self.account.setText(f"Signed in as {name}.")

        token = self._token.text()
        self.account.setText("Checking…")
        self._manager.worker.start(
            lambda _, cancel: login.sign_in(token, cancel),
            signed_in,
            on_failure=lambda failure: self.account.setText(str(failure)),
        )

    def _set_mirror(self) -> None:
        self._manager.notices.withdraw("settings")
        try:
            self._registry.set_mirror(self._mirror.text())
        except HomespunError as error:
            self._manager.notices.post("settings", error.failure)

    def _recalibrate(self) -> None:
        self._timing.setEnabled(False)
        self._manager.machine.assess(recalibrate=True)
