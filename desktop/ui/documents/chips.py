"""Attachments and a reply's sources, as small buttons that open them."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt

from backends.common.units import count_text
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.documents import wording
from desktop.store.blobs import Blobs
from desktop.store.records import Sources
from desktop.ui.flow import Flow
from desktop.ui.text.rows import RowView
from desktop.ui.widgets import Button, Frame, Label, clear, column, row, set_tip

_ICONS = {"document": "file", "picture": "picture", "folder": "folder", "collection": "folder"}
_WIDEST_NAME = 200
_FILES_CHECKED = 100  # of a folder, since this runs on the window's thread


class Chip(Frame):
    def __init__(
        self,
        name: str,
        kind: str,
        show: Callable[[], object],
        remove: Callable[[], object] | None = None,
    ) -> None:
        super().__init__("chip")
        self._open = Button("", show, "chip", _ICONS.get(kind, ""), name)
        one_line = " ".join(name.split())
        middle = Qt.TextElideMode.ElideMiddle
        self._open.set_label(self.fontMetrics().elidedText(one_line, middle, _WIDEST_NAME))
        set_tip(self._open, f"{one_line}\nShow what the model gets.")
        self._note, self._caution = Label("", "small"), Label("", "caution")
        close = [Button("", remove, "quiet", "close", f"Remove {name}")] if remove else []
        margins = (2, 1, 2 if remove else 8, 1)
        self.setLayout(
            row(self._open, self._note, self._caution, *close, spacing=4, margins=margins)
        )

    def show_notes(self, note: str, caution: str = "") -> None:
        self._note.show_text(note)
        self._caution.show_text(caution)
        self._open.setAccessibleDescription(f"{note} {caution}")


class AttachmentsView(RowView):
    def __init__(self, show: Callable[[object], None], blobs: Blobs, from_right: bool) -> None:
        super().__init__()
        self._show, self._blobs, self._flow = show, blobs, Flow(from_right=from_right)
        self.setLayout(column(self._flow, margins=(0, 0, 0, 6)))

    def show_data(self, data: tuple[AttachmentPart, ...]) -> None:
        clear(self._flow)
        for part in data:
            self._flow.addWidget(chip := Chip(part.name, part.kind, partial(self._show, part)))
            tokens = count_text(part.tokens, "token") if part.tokens else ""
            chip.show_notes(tokens, _caution(self._blobs, part))
            chip.show()


def _caution(blobs: Blobs, part: AttachmentPart) -> str:
    try:
        blobs.require(part, _FILES_CHECKED)
    except HomespunError:
        return "Missing"
    return ""


class SourcesView(RowView):
    def __init__(self, show: Callable[[object], None]) -> None:
        super().__init__()
        self._show, self._flow, self._how = show, Flow(), Label("", "small", wraps=True)
        self.setLayout(column(self._how, self._flow, spacing=6, margins=(0, 4, 0, 4)))

    def show_data(self, data: Sources) -> None:
        clear(self._flow)
        self._how.setText(wording.how_searched(data))
        for passage in data.passages:
            chip = Chip(wording.source_line(passage), "", partial(self._show, passage))
            self._flow.addWidget(chip)
            chip.show_notes("")
            chip.show()
