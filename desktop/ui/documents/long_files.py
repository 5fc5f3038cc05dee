"""The composer's choice between searching long files and reading them all."""

from collections.abc import Callable

from PySide6.QtCore import Signal

from desktop.store.records import LongFiles
from desktop.ui.fields import ChoiceButton
from desktop.ui.widgets import set_tip

_LABELS: dict[LongFiles, str] = {
    "auto": "Long files: automatic",
    "search": "Long files: search",
    "read": "Long files: read it all",
}


class LongFilesButton(ChoiceButton):
    applies = Signal(bool)  # whether the open chat has a long file

    def __init__(self, chosen: Callable[[LongFiles], object]) -> None:
        super().__init__("Long files", _LABELS, chosen)
        set_tip(
            self,
            "Search is quick, and gives the model a few passages.\n"
            "Reading it all goes through every part, and takes longer.\n"
            "Automatic reads it all for a summary or the like, and searches otherwise.",
        )
        self.hide()

    def show_for(self, way: LongFiles | None, has_long_files: bool) -> None:
        self.show_value(way or "auto")
        self.setVisible(has_long_files or way is not None)
        self.applies.emit(has_long_files)
