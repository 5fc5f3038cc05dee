"""Controls for one setting each."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLayout, QLineEdit, QMenu, QPlainTextEdit, QWidget

from desktop.common.text_input import parse_whole_number
from desktop.ui.widgets import STRETCH, Label, MenuButton, add_action, column, row


def setting_row(label: str, meaning: str | QWidget, *controls: QWidget) -> QLayout:
    below = Label(meaning, "small", wraps=True) if isinstance(meaning, str) else meaning
    return column(row(Label(label), STRETCH, *controls), below, spacing=2)


class ChoiceButton(MenuButton):
    """Shows the value that is chosen, and a menu of the others."""

    def __init__(
        self, name: str, labels: Mapping[Any, str], chosen: Callable[[Any], object]
    ) -> None:
        super().__init__(name, self._fill_menu, "", "down")
        self.labels, self._chosen = labels, chosen
        self.setLayoutDirection(Qt.LayoutDirection.RightToLeft)  # puts the arrow after the text
        self.show_value(next(iter(labels)))

    def show_value(self, value: object) -> None:
        self.value: Any = value
        text = self.labels.get(value, str(value))
        self.setText(f"\u200e{text.replace('&', '&&')} \u200e")
        self.setAccessibleDescription(text)

    def _fill_menu(self, menu: QMenu) -> None:
        for value, text in self.labels.items():
            add_action(menu, text, partial(self._choose, value), value == self.value)

    def _choose(self, value: object) -> None:
        self.show_value(value)
        self._chosen(value)


def text_box(name: str, placeholder: str, height: int) -> QPlainTextEdit:
    box = QPlainTextEdit(placeholderText=placeholder, tabChangesFocus=True)
    box.setAccessibleName(name)
    box.setFixedHeight(height)
    return box


def line_field(name: str, placeholder: str) -> QLineEdit:
    field = QLineEdit(placeholderText=placeholder)
    field.setAccessibleName(name)
    return field


def number_field(name: str, width: int) -> QLineEdit:
    field = QLineEdit()
    field.setProperty("kind", "number")
    field.setAccessibleName(name)
    field.setAlignment(Qt.AlignmentFlag.AlignCenter)
    field.setFixedWidth(width)
    return field


class OptionalNumber(QWidget):
    """A whole number, or nothing."""

    changed = Signal(object)
    _parse = staticmethod(parse_whole_number)
    _WANTED = "a whole number"

    def __init__(
        self,
        label: str,
        when_empty: str,
        meaning: str,
        least: int | None = None,
        most: int | None = None,
        width: int = 104,
    ) -> None:
        super().__init__()
        self._least, self._most = least, most
        self._value: int | None = None
        self.field = number_field(label, width)
        self.field.setPlaceholderText(when_empty)
        self.field.setMaxLength(40)
        self.problem = Label("", "bad", wraps=True)
        self.problem.hide()
        self._meaning = Label(meaning, "small", wraps=True)
        self.setLayout(
            column(setting_row(label, self._meaning, self.field), self.problem, spacing=2)
        )
        self.field.editingFinished.connect(self._read_field)

    def show_value(self, value: int | None) -> None:
        self._value = value
        if not self.field.isModified():
            self.field.setText("" if value is None else str(value))

    def _accepts(self, value: int) -> bool:
        too_small = self._least is not None and value < self._least
        return not too_small and (self._most is None or value <= self._most)

    def _read_field(self) -> None:
        if not self.field.isModified():
            return
        typed = self.field.text().strip()
        self.field.setModified(False)
        try:
            value = self._parse(typed) if typed else None
            if value is not None and not self._accepts(value):
                raise ValueError(typed)
        except ValueError:
            bound = "" if self._least is None else f" of {self._least} or more"
            if self._most is not None:
                bound = f" from {self._least} to {self._most:,}"
            self._show_problem(f"“{typed}” will not do. Use {self._WANTED}{bound}, or nothing.")
            self.show_value(self._value)
        else:
            self._take(value)

    def _take(self, value: int | None) -> None:
        self.start_afresh()
        self.show_value(value)
        self.changed.emit(value)

    def start_afresh(self) -> None:
        """Forget what was typed, and what was wrong with it."""
        self.field.setModified(False)
        self._show_problem("")

    def _show_problem(self, text: str) -> None:
        # In place of the meaning, so that the fields below move as little as they can.
        self.problem.show_text(text)
        self._meaning.setVisible(not text)
