"""Stands in for the main window while the history is locked, or is being converted."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QMainWindow

from backends.protocol.events import Event, Notice, Progress
from backends.protocol.failure import Failure, HomespunError
from desktop.store import unlocking
from desktop.store.keys import Key
from desktop.ui.locking.actions import Conversion
from desktop.ui.locking.forms import OLD_PASSPHRASE, passphrase_field, remember_box
from desktop.ui.notices import announce
from desktop.ui.theme.icons import app_icon
from desktop.ui.widgets import STRETCH, Bar, Button, Frame, Item, Label, column, row
from desktop.ui.worker import Worker

_WIDTH = 360


class LockScreen(QMainWindow):
    unlocked = Signal(object, str)  # the key, and anything to tell the person

    def __init__(self, home: Path) -> None:
        super().__init__()
        self.setWindowTitle("Homespun")
        self.resize(640, 480)
        self._home, self.worker = home, Worker(self)
        for keys in (QKeySequence.StandardKey.Close, "Ctrl+Q"):
            QShortcut(QKeySequence(keys), self).activated.connect(self.close)

    def ask(self, problem: str = "") -> None:
        def submit() -> None:
            if button.isEnabled() and field.text():
                button.setEnabled(False)
                work = partial(self._unlock, field.text(), remember.isChecked())
                self.worker.start(work, lambda done: self.unlocked.emit(*done), on_failure=refuse)

        def refuse(failure: Failure) -> None:
            button.setEnabled(True)
            said.show_text(str(failure))
            announce(self, str(failure))
            field.selectAll()

        field, remember = passphrase_field(OLD_PASSPHRASE), remember_box(self.worker)
        button, said = Button("Unlock", submit, "primary"), Label("", "bad", wraps=True)
        field.returnPressed.connect(submit)
        self._show("Your history is locked", field, said, row(remember, STRETCH, button))
        said.show_text(problem)
        field.setFocus()

    def forget(self, key: Key) -> None:
        """Or the next start would open the history without asking."""

        def warn(failure: Failure) -> None:
            self.ask(f"The keychain may still hold the passphrase. {failure}")

        self.worker.start(
            lambda *_: unlocking.set_remembered(key, False), lambda _: None, on_failure=warn
        )

    def _unlock(self, typed: str, remembers: bool, *_: object) -> tuple[Key, str]:
        key, news = unlocking.unlock(self._home, typed), ""
        if (recovery := Key.parse(typed)) and recovery.id == key.id:
            news = "You used the recovery key. You can choose a new passphrase in Settings."
        try:
            if remembers:
                unlocking.set_remembered(key, True)
        except HomespunError as error:
            news = str(error)
        return key, news

    def convert(self, work: Conversion, then: Callable[[str | Failure], object]) -> None:
        def follow(event: Event) -> None:
            if isinstance(event, Progress):
                bar.show_share(event.done, event.total)
            elif isinstance(event, Notice):
                notes.append(event.text)

        bar, notes = Bar("Converting the history"), list[str]()
        bar.show_share(0, 0)
        stop = Button("Cancel", lambda: job.cancel(), name="Cancel the conversion")
        text = Label("Nothing is lost if this is interrupted.", "muted")
        self._show("Converting the history…", bar, row(text, STRETCH, stop))
        job = self.worker.start(
            work,
            lambda done: then(" ".join([done, *notes])),
            follow,
            then,
            partial(then, "Stopped."),
        )

    def _show(self, title: str, *items: Item) -> None:
        logo, heading = Label(), Label(title, "title")
        logo.setPixmap(app_icon().pixmap(56, 56))
        for label in (logo, heading):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        card = Frame("", column(logo, heading, 8, *items, spacing=12))
        card.setFixedWidth(_WIDTH)
        page = Frame("", column(STRETCH, row(STRETCH, card, STRETCH), 40, STRETCH))
        self.setCentralWidget(page)
        page.show()  # now, or the window is activated with nothing to focus

    def closeEvent(self, event: QCloseEvent) -> None:
        self.worker.shut_down()
