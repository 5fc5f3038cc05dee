"""Small questions. None blocks, so replies go on streaming behind it."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from desktop.common.text_input import well_formed
from desktop.ui.widgets import STRETCH, Button, Label, column, row

_LONGEST_NAME = 80


def ask_name(owner: QWidget, question: str, then: Callable[[str], object], start: str = "") -> None:
    field = QLineEdit(start)
    field.setAccessibleName(question)
    field.setMaxLength(_LONGEST_NAME)
    field.selectAll()

    def finish() -> None:
        if name := well_formed(field.text()).strip():
            then(name)

    _ask(owner, question, "Save", finish, field)


def confirm(owner: QWidget, question: str, verb: str, then: Callable[[], object]) -> None:
    """Only for what cannot be undone, or not for long."""
    _ask(owner, question, verb, then)


def _ask(
    owner: QWidget, question: str, verb: str, then: Callable[[], object], *fields: QWidget
) -> None:
    dialog = QDialog(owner.window())
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle("Homespun")
    dialog.setMinimumWidth(360)
    agree = Button(verb, dialog.accept, "primary")
    buttons = row(STRETCH, Button("Cancel", dialog.reject), agree)
    dialog.setLayout(
        column(Label(question, wraps=True), *fields, buttons, spacing=12, margins=(20, 18, 20, 18))
    )
    agree.setDefault(bool(fields))
    dialog.accepted.connect(then)
    dialog.open()
