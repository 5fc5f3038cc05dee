"""Shows an attachment exactly as the model gets it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QDialog, QLabel, QMenu, QPlainTextEdit, QWidget

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import AttachmentPart
from desktop.common.text_input import ENCODINGS
from desktop.documents import wording
from desktop.speech import subtitles
from desktop.store.attachments import Contents, Cue
from desktop.store.blobs import Blobs
from desktop.ui.fields import ChoiceButton
from desktop.ui.saving import ask_to_save
from desktop.ui.text_view import TextView
from desktop.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    Frame,
    Label,
    MenuButton,
    Scroller,
    add_action,
    column,
    row,
)
from desktop.ui.worker import Worker

_LONGEST_SHOWN = 1_000_000  # characters
_LONGEST_LINE = 20_000  # Qt lays a line out whole, which takes minutes for a minified file
_PICTURE_SIZE = 620


class _Shown(NamedTuple):
    contents: Contents
    text: str
    images: list[tuple[str, QImage]]


class Viewer(QDialog):
    def __init__(self, owner: QWidget, title: str, about: str) -> None:
        super().__init__(owner.window())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.title = title
        self.setWindowTitle("Homespun")
        self.resize(min(720, owner.window().width() - 40), min(620, owner.window().height() - 40))
        self.body, self.buttons = column(), row(STRETCH, Button("Close", self.reject))
        head = (ElidedLabel(title, "heading"), Label(about, "small", wraps=True))
        self.setLayout(column(*head, self.body, self.buttons, margins=(20, 18, 20, 18)))


def text_box(text: str) -> QPlainTextEdit:
    box = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
    box.setAccessibleName("What the model gets")
    box.setPlainText(text)
    return box


def show_attachment(
    owner: QWidget,
    worker: Worker,
    blobs: Blobs,
    part: AttachmentPart,
    about: str,
    read_as: Callable[[str], None] | None = None,
) -> None:
    def load(_: object, cancel: CancelToken) -> _Shown:
        contents, text = blobs.contents(part), ""
        for piece in wording.whole(part, blobs):
            if len(text := text + piece) > _LONGEST_SHOWN:
                text = f"{text[:_LONGEST_SHOWN]}\n\n[The rest is too long to show here.]"
                break
        lines = [
            line[at : at + _LONGEST_LINE]
            for line in text.split("\n")
            for at in range(0, len(line) or 1, _LONGEST_LINE)
        ]
        images = [(each.place, QImage.fromData(blobs.get(each.digest))) for each in contents.images]
        return _Shown(contents, "\n".join(lines), images)

    worker.start(load, lambda shown: _open(Viewer(owner, part.name, about), shown, read_as))


def _open(viewer: Viewer, shown: _Shown, read_as: Callable[[str], None] | None) -> None:
    contents = shown.contents
    for title, notes in (("Left out", contents.left_out), ("Included", contents.cautions)):
        if notes:
            listing = TextView(title, "source", 90)
            listing.show_plain("\n".join(notes))
            inner = column(Label(title, "label"), listing, spacing=2, margins=(12, 8, 12, 6))
            viewer.body.addWidget(Frame("notice", inner))
    if shown.text:
        viewer.body.addWidget(text_box(shown.text), 2)
    if shown.images:
        gallery = column()
        for place, image in shown.images:
            picture = QLabel()
            picture.setAccessibleName(place or "Picture")
            picture.setPixmap(scaled(image, _PICTURE_SIZE))
            gallery.addWidget(Label(place and f"For a model that sees: {place}", "label"))
            gallery.addWidget(picture)
        gallery.addStretch(1)
        viewer.body.addWidget(Scroller("Pictures", gallery), 1)
    if encoding := shown.contents.encoding:

        def choose(chosen: str) -> None:
            viewer.accept()
            if read_as:
                read_as(chosen)

        chooser = ChoiceButton("Encoding", ENCODINGS, choose)
        chooser.show_value(encoding)
        chooser.setEnabled(read_as is not None)
        viewer.buttons.insertWidget(0, chooser)
        viewer.buttons.insertWidget(0, Label("Read as", "small"))
    if contents.cues:
        save = MenuButton("Save transcript", partial(_fill_formats, viewer, contents.cues))
        viewer.buttons.insertWidget(0, save)
    viewer.open()


def _fill_formats(viewer: Viewer, cues: Sequence[Cue], menu: QMenu) -> None:
    def save(suffix: str) -> None:
        owner, write = viewer.parentWidget(), subtitles.FORMATS[suffix]
        assert owner
        viewer.accept()
        ask_to_save(owner, PurePath(viewer.title).stem, f".{suffix}", lambda: write(cues).encode())

    for suffix, title in (
        ("txt", "Text…"),
        ("srt", "SRT subtitles…"),
        ("vtt", "WebVTT subtitles…"),
    ):
        add_action(menu, title, partial(save, suffix))


def scaled(image: QImage, size: int) -> QPixmap:
    if max(image.width(), image.height()) > size:
        how = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        image = image.scaled(size, size, *how)
    return QPixmap.fromImage(image)
