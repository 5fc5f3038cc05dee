"""Parts of a card that are made only when they are asked for."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from desktop.ui.text.row_list import RowList
from desktop.ui.widgets import Fold, Frame, column


def before_growing(widget: QWidget) -> None:
    """So that what was clicked stays under the pointer."""
    parent = widget.parentWidget()
    while parent and not isinstance(parent, RowList):
        parent = parent.parentWidget()
    if isinstance(parent, RowList):
        parent.hold_top()


class Unfold(Fold):
    """Its owner gives `content` a place."""

    def __init__(self, text: str, name: str, make: Callable[[], QWidget]) -> None:
        layout = column()
        content = Frame("", layout)
        super().__init__(text, content)
        self.content = content
        self.setAccessibleName(name)
        self.pressed.connect(lambda: before_growing(self))
        self.toggled.connect(lambda: None if layout.count() else layout.addWidget(make()))
