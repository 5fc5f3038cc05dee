"""The dialogs that take a passphrase, and the one that gives the recovery key."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QWidget

from backends.common.private_files import writing_private
from desktop.store import unlocking
from desktop.ui import theme
from desktop.ui.dialogs import ask_where_to_save
from desktop.ui.fields import line_field
from desktop.ui.widgets import STRETCH, Button, CopyButton, Item, Label, column, row
from desktop.ui.worker import Worker

T = TypeVar("T")
OLD_PASSPHRASE = "Passphrase or recovery key"


def passphrase_field(name: str) -> QLineEdit:
    field = line_field(name, name)
    field.setEchoMode(QLineEdit.EchoMode.Password)
    return field


def remember_box(worker: Worker) -> QCheckBox:
    """It appears once a keychain has been found, which can take a moment."""
    from desktop.store import keychain

    box = QCheckBox("Remember on this computer")
    box.setAccessibleName(box.text())
    box.hide()
    is_there = [True]
    box.destroyed.connect(is_there.clear)
    worker.start(
        lambda *_: keychain.is_available(), lambda has: box.setVisible(has) if is_there else None
    )
    return box


class Form(QDialog):
    """Stays open until its work has succeeded."""

    def __init__(
        self,
        owner: QWidget,
        title: str,
        text: str,
        verb: str,
        submit: Callable[[], object],
        *items: Item,
    ) -> None:
        super().__init__(owner.window())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Homespun")
        self.agree, self._problem = Button(verb, submit, "primary"), Label("", "bad", wraps=True)
        self._problem.hide()
        top = (Label(title, "heading"), Label(text, wraps=True))
        buttons = row(STRETCH, Button("Cancel", self.reject), self.agree)
        layout = column(*top, *items, self._problem, buttons, spacing=12, margins=(22, 20, 22, 20))
        layout.addStrut(420)
        layout.setSizeConstraint(layout.SizeConstraint.SetFixedSize)
        self.setLayout(layout)
        self.agree.setDefault(True)
        self._is_working = False
        self.open()

    def refuse(self, problem: object) -> None:
        self._is_working = False
        self.agree.setEnabled(True)
        self._problem.show_text(str(problem))

    def attempt(self, worker: Worker, work: Callable[[], T], then: Callable[[T], object]) -> None:
        def finish(result: T) -> None:
            self.accept()
            then(result)

        self._is_working = True
        self.agree.setEnabled(False)
        worker.start(lambda *_: work(), finish, on_failure=self.refuse)

    def reject(self) -> None:
        if not self._is_working:
            super().reject()


class NewPassphrase:
    def __init__(self) -> None:
        self._first = passphrase_field("New passphrase")
        self._second = passphrase_field("The same again")
        self._advice = Label(unlocking.ADVICE, "small", wraps=True)
        self.items = (self._first, self._second, self._advice)

    @property
    def text(self) -> str:
        return self._first.text()

    @property
    def problem(self) -> str:
        if len(self.text.strip()) < unlocking.SHORT_PASSPHRASE:
            return f"Use at least {unlocking.SHORT_PASSPHRASE} characters."
        return "" if self.text == self._second.text() else "The two are not the same."


def give_recovery_key(owner: QWidget, recovery_key: str, then: Callable[[], object]) -> None:
    def write_to(path: Path) -> None:
        with writing_private(path, b"") as write:
            write(f"{recovery_key}\n".encode())

    def save() -> None:
        start = Path.home() / "Homespun recovery key.txt"
        ask_where_to_save(form, "Save the recovery key", start, write_to)

    shown = Label(recovery_key, "key")
    shown.setFont(theme.code_font())
    shown.setAccessibleName("Recovery key")
    shown.setAccessibleDescription(recovery_key)
    shown.setAlignment(Qt.AlignmentFlag.AlignCenter)
    shown.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    copy = CopyButton(lambda: recovery_key, name="Copy the recovery key")
    tools = row(
        STRETCH, copy, Button("Save…", save, "quiet", name="Save the recovery key"), STRETCH
    )
    kept = QCheckBox("I have kept it somewhere safe")
    kept.setAccessibleName(kept.text())
    form = Form(
        owner,
        "Your recovery key",
        unlocking.KEEP_THE_KEY,
        "Lock the history",
        lambda: form.accept(),
        *(shown, tools, kept),
    )
    form.agree.setEnabled(False)
    kept.toggled.connect(form.agree.setEnabled)
    form.accepted.connect(then)
