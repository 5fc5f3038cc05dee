"""Controls for one setting each."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QResizeEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QLayout,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QSizePolicy,
    QWidget,
)

from desktop.common.text_input import parse_whole_number
from desktop.ui.notices import announce
from desktop.ui.widgets import STRETCH, IconLabel, Label, MenuButton, add_action, column, row

_REFUSAL_MS = 8000
_WIDE_CHROME = 42  # padding and the arrow


def setting_row(label: str, meaning: str | QWidget, *controls: QWidget) -> QLayout:
    below = Label(meaning, "small", wraps=True) if isinstance(meaning, str) else meaning
    return column(row(Label(label), STRETCH, *controls), below, spacing=2)


class ChoiceButton(MenuButton):
    """Shows the value that is chosen, and a menu of the others."""

    def __init__(
        self,
        name: str,
        labels: Mapping[Any, str],
        chosen: Callable[[Any], object],
        fill: Callable[[QMenu], object] | None = None,
    ) -> None:
        """`fill` is for values that are known only when the menu opens."""
        super().__init__(name, fill or self._fill_menu, "", "down")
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


class WideMenuButton(MenuButton):
    """Fills a panel's width, and names what is chosen."""

    def __init__(self, name: str, fill: Callable[[QMenu], object]) -> None:
        super().__init__(name, fill, "preset")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setLayout(row(STRETCH, IconLabel("down"), margins=(0, 0, 10, 0)))

    def show_choice(self, text: str) -> None:
        self.setAccessibleDescription(text)
        room = self.width() - _WIDE_CHROME
        self.set_label(self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, room))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.show_choice(self.accessibleDescription())


def check_box(text: str) -> QCheckBox:
    box = QCheckBox(text)
    box.setAccessibleName(text)
    return box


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


class Refusal(Label):
    """Says why a field did not take what was typed, for only as long as that is news.

    It stands in for `meaning`, so that the fields below move as little as they can.
    """

    def __init__(self, field: QLineEdit, meaning: QWidget | None = None) -> None:
        super().__init__("", "bad", wraps=True)
        self._meaning, self._expiry = meaning, QTimer(self, singleShot=True, interval=_REFUSAL_MS)
        self._expiry.timeout.connect(self.withdraw)
        field.textChanged.connect(self.withdraw)
        self.hide()

    def refuse(self, typed: str, wanted: str) -> None:
        """Call once the field shows its last good value again."""
        self.show_text(f"“{typed}” will not do. Use {wanted}.")
        if self._meaning:
            self._meaning.hide()
        self._expiry.start()
        announce(self, self.text())

    def withdraw(self) -> None:
        if self.text():
            self._expiry.stop()
            self.show_text("")
            if self._meaning:
                self._meaning.show()

    def hideEvent(self, event: QHideEvent) -> None:
        if self._expiry.isActive():  # its page was left
            QTimer.singleShot(0, self, lambda: None if self.isVisible() else self.withdraw())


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
        self._meaning = Label(meaning, "small", wraps=True)
        self.problem = Refusal(self.field, self._meaning)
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
            self.show_value(self._value)
            self.problem.refuse(typed, f"{self._WANTED}{bound}, or nothing")
        else:
            self._take(value)

    def _take(self, value: int | None) -> None:
        self.start_afresh()
        self.show_value(value)
        self.changed.emit(value)

    def start_afresh(self) -> None:
        """Forget what was typed, and what was wrong with it."""
        self.field.setModified(False)
        self.problem.withdraw()
