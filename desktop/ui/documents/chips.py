"""Attachments and a reply's sources, as small buttons that open them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent

from backends.common.units import count_text
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.documents import wording
from desktop.store.attachments import Contents
from desktop.store.blobs import Blobs
from desktop.store.records import Passage, Sources
from desktop.ui.flow import Flow
from desktop.ui.text.rows import RowView
from desktop.ui.widgets import Button, ElidedLabel, Frame, Label, clear, column, row, set_tip

_ICONS = {"document": "file", "picture": "picture", "folder": "folder", "collection": "folder"}
_WIDEST_NAME, _WIDEST_CAUTION = 200, 300
_NOTES_SHOWN = 8  # in a tooltip
_RIGHT = Qt.TextElideMode.ElideRight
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
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self._open = Button("", show, "chip", _ICONS.get(kind, ""), name)
        one_line = " ".join(name.split())
        middle = Qt.TextElideMode.ElideMiddle
        self._open.set_label(self.fontMetrics().elidedText(one_line, middle, _WIDEST_NAME))
        self._name = one_line
        self._note, self._caution = Label("", "small"), ElidedLabel("", "caution")
        close = [Button("", remove, "quiet", "close", f"Remove {name}")] if remove else []
        margins = (2, 1, 2 if remove else 8, 1)
        self.setLayout(
            row(self._open, self._note, self._caution, *close, spacing=4, margins=margins)
        )

    def show_notes(self, note: str, caution: str = "", details: Sequence[str] = ()) -> None:
        self._note.show_text(note)
        self._caution.show_text(self.fontMetrics().elidedText(caution, _RIGHT, _WIDEST_CAUTION))
        self._open.setAccessibleDescription(f"{note} {caution}")
        tip = "\n".join([self._name, *details[:_NOTES_SHOWN], "Show what the model gets."])
        set_tip(self, tip)
        set_tip(self._open, tip)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        event.accept()  # or the release goes to the transcript, which starts a selection

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        is_inside = self.rect().contains(event.position().toPoint())
        if is_inside and event.button() == Qt.MouseButton.LeftButton:
            self._open.click()


class Source(NamedTuple):
    """What a reply was given from one place."""

    passages: list[Passage]
    is_notes: bool


def cautions_of(contents: Contents, kind: str) -> tuple[str, list[str]]:
    """In a few words, and in full."""
    left_out = [f"Left out: {note}" for note in contents.left_out]
    if kind in ("folder", "collection"):
        brief = ["parts left out"] * bool(left_out)
    else:
        brief = [f"Left out: {' '.join(contents.left_out)}"] * bool(left_out)
    return " · ".join(filter(None, [contents.encoding, *brief, *contents.cautions])), [
        *left_out,
        *contents.cautions,
    ]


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
            chip.show_notes(tokens, *_cautions(self._blobs, part))
            chip.show()


def _cautions(blobs: Blobs, part: AttachmentPart) -> tuple[str, list[str]]:
    try:
        blobs.require(part, _FILES_CHECKED)
        return cautions_of(blobs.contents(part), part.kind)
    except HomespunError:
        return "Missing", []


class SourcesView(RowView):
    def __init__(self, show: Callable[[object], None]) -> None:
        super().__init__()
        self._show, self._flow, self._how = show, Flow(), Label("", "small", wraps=True)
        self.setLayout(column(self._how, self._flow, spacing=6, margins=(0, 4, 0, 4)))

    def show_data(self, data: Sources) -> None:
        clear(self._flow)
        self._how.setText(wording.how_found(data))
        for line, passages in wording.by_source(data).items():
            chip = Chip(line, "", partial(self._show, Source(passages, bool(data.notes))))
            self._flow.addWidget(chip)
            chip.show_notes(count_text(len(passages), "passage") if passages[1:] else "")
            chip.show()
