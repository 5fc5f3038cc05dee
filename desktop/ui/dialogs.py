"""Small questions. None blocks, so replies go on streaming behind it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QStandardPaths, Qt
from PySide6.QtGui import QShortcut
from PySide6.QtWidgets import QDialog, QFileDialog, QLineEdit, QListWidget, QWidget

from backends.protocol.failure import HomespunError
from desktop.common.text_input import well_formed
from desktop.store.words import folded
from desktop.ui.notices import announce
from desktop.ui.widgets import STRETCH, Button, Label, column, row

_LONGEST_NAME = 80
# Any other ending, as in “Notes on Node.js” or “v1.2”, is part of the name.
_OTHER_SUFFIXES = {".md": (".markdown", ".txt"), ".html": (".htm", ".txt"), ".json": (".txt",)}


def ask_name(
    owner: QWidget,
    question: str,
    then: Callable[[str], object],
    start: str = "",
    extras: Sequence[QWidget] = (),
) -> None:
    """If `then` refuses the name, the dialog stays open and says why."""
    field, problem = QLineEdit(start), Label("", "bad", wraps=True)
    field.setAccessibleName(question)
    field.setMaxLength(max(_LONGEST_NAME, len(start.encode("utf-16-le", "replace")) // 2))
    field.selectAll()
    field.textEdited.connect(problem.hide)
    problem.hide()

    def finish() -> None:
        try:
            if name := well_formed(field.text()).strip():
                then(name)
            dialog.accept()
        except HomespunError as error:
            problem.show_text(str(error.failure))
            announce(field, problem.text())

    dialog = _ask(owner, question, "Save", finish, field, *extras, problem)


def ask_to_choose(
    owner: QWidget, question: str, choices: Sequence[str], then: Callable[[str], object]
) -> None:
    """For more than a menu can hold: typing narrows them down."""
    field, listed = QLineEdit(placeholderText="Type to filter"), QListWidget()
    field.setAccessibleName(question)
    listed.setAccessibleName("Choices")
    listed.setUniformItemSizes(True)
    listed.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    listed.setMinimumHeight(240)

    def narrow() -> None:
        terms = folded(well_formed(field.text())).split()
        matching = [each for each in choices if all(term in folded(each) for term in terms)]
        listed.clear()
        listed.addItems(sorted(matching, key=lambda each: folded(each).split() != terms))
        listed.setCurrentRow(0)

    def step(by: int) -> None:
        listed.setCurrentRow(max(0, min(listed.currentRow() + by, listed.count() - 1)))

    def finish() -> None:
        if listed.currentRow() >= 0:
            dialog.accept()
            then(listed.currentItem().text())

    narrow()
    field.textChanged.connect(narrow)
    listed.itemClicked.connect(finish)
    QShortcut(Qt.Key.Key_Up, field, lambda: step(-1))
    QShortcut(Qt.Key.Key_Down, field, lambda: step(1))
    dialog = _ask(owner, question, "Choose", finish, field, listed)


def documents_folder() -> Path:
    return Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation))


def file_name_for(title: str) -> str:
    name = " ".join(re.sub(r'[\x00-\x1f<>:"/\\|?*]', " ", title).split())[:60].strip(". ")
    is_reserved = re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?|", name)
    return f"Chat {name}".strip() if is_reserved else name


def ask_where_to_save(
    owner: QWidget, title: str, start: Path, then: Callable[[Path], object]
) -> None:
    """A name that is typed without the suffix of `start` is given it."""
    suffix = start.suffix
    if not (typed := QFileDialog.getSaveFileName(owner, title, str(start), f"*{suffix}")[0]):
        return
    if (path := Path(typed)).suffix.lower() in (suffix, *_OTHER_SUFFIXES.get(suffix, ())):
        then(path)
    elif (path := Path(typed.rstrip(".") + suffix)).exists():  # which the dialog did not ask about
        confirm(owner, f"{path.name} exists already. Replace it?", "Replace", lambda: then(path))
    else:
        then(path)


def confirm(owner: QWidget, question: str, verb: str, then: Callable[[], object]) -> None:
    """Only for what cannot be undone, or not for long."""
    dialog: QDialog = _ask(owner, question, verb, lambda: dialog.accept())
    dialog.accepted.connect(then)


def _ask(
    owner: QWidget, question: str, verb: str, finish: Callable[[], object], *fields: QWidget
) -> QDialog:
    dialog = QDialog(owner.window())
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle("Homespun")
    dialog.setMinimumWidth(360)
    agree = Button(verb, finish, "primary")
    buttons = row(STRETCH, Button("Cancel", dialog.reject), agree)
    dialog.setLayout(
        column(Label(question, wraps=True), *fields, buttons, spacing=12, margins=(20, 18, 20, 18))
    )
    agree.setDefault(bool(fields))
    dialog.open()
    return dialog
