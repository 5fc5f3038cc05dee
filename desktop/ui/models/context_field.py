"""The one control for a context's size: type it, or take one of the usual sizes."""

from functools import partial

from PySide6.QtWidgets import QMenu

from backends.common.units import tokens_text
from backends.protocol.options import MAX_CONTEXT
from desktop.common.text_input import parse_tokens
from desktop.ui.fields import OptionalNumber
from desktop.ui.widgets import STRETCH, MenuButton, add_action, row, set_tip

FIELD_WIDTH = 148  # for "Automatic (128k)" and the arrow
_ARROW_SIZE = 20
_USUAL_SIZES = [2**power for power in range(11, 21)]


def automatic_text(value: object) -> str:
    return "Automatic" if value is None else f"Automatic ({value})"


class ContextField(OptionalNumber):
    _parse = staticmethod(parse_tokens)
    _WANTED = "a size such as 16k,"

    def __init__(self, meaning: str) -> None:
        super().__init__("Context size", "Automatic", meaning, 16, MAX_CONTEXT, FIELD_WIDTH)
        self.longest = 0  # that the model was trained on
        sizes = MenuButton("Usual context sizes", self._fill_menu, "quiet", "down")
        sizes.set_label("")
        set_tip(sizes, sizes.accessibleName())
        sizes.setFixedSize(_ARROW_SIZE, _ARROW_SIZE)
        self.field.setLayout(row(STRETCH, sizes, margins=(0, 0, 2, 0)))
        self.field.setTextMargins(0, 0, _ARROW_SIZE - 4, 0)

    def show_value(self, value: int | None) -> None:
        super().show_value(value)
        if value and not value % 1024 and not self.field.isModified():
            self.field.setText(tokens_text(value))

    def show_automatic(self, context: int | None, is_saved: bool = False) -> None:
        """What an empty field comes to."""
        size = tokens_text(context) if context else None
        self.field.setPlaceholderText(f"As saved ({size})" if is_saved else automatic_text(size))

    def _fill_menu(self, menu: QMenu) -> None:
        add_action(menu, "Automatic", partial(self._take, None), self._value is None)
        for size in [*(size for size in _USUAL_SIZES if size < self.longest), self.longest]:
            text = tokens_text(size) + ", the most that it was trained on" * (size == self.longest)
            add_action(menu, text, partial(self._take, size), size == self._value)
