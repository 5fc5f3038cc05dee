"""One message answered twice, side by side. Both replies are saved, as alternatives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from desktop.models.model import Model
from desktop.store.chats import Chats
from desktop.store.records import ReplyOptions
from desktop.store.tree import Tree
from desktop.ui.chat.live_reply import LiveReply
from desktop.ui.chat.transcript import Transcript
from desktop.ui.widgets import STRETCH, Button, ElidedLabel, Frame, column, row


@dataclass(frozen=True)
class Rival:
    """What the chat's own model and settings are compared with."""

    name: str
    preset: ReplyOptions | None = None
    model: Model | None = None


class CompareView(QWidget):
    kept = Signal(int)

    def __init__(self, chats: Chats) -> None:
        super().__init__()
        self.sides: list[Transcript] = []
        self._names: list[ElidedLabel] = []
        layout = row(spacing=0)
        for index, side in enumerate(("left", "right")):
            self.sides.append(Transcript(chats, f"The {side} reply", acts=False))
            self._names.append(ElidedLabel("", "heading"))
            keep = Button("Keep", partial(self.kept.emit, index), name=f"Keep the {side} reply")
            top = Frame("top", row(self._names[-1], STRETCH, keep, margins=(20, 6, 12, 6)))
            layout.addWidget(
                Frame("" if index else "column", column(top, self.sides[-1], spacing=0)), 1
            )
        self.setLayout(layout)

    def show_replies(
        self, tree: Tree, named: Mapping[str, str], live: Mapping[str, LiveReply]
    ) -> None:
        for side, label, (reply_id, name) in zip(
            self.sides, self._names, named.items(), strict=True
        ):
            label.setText(name)
            if reply_id not in side.branch:
                side.reset()
            side.show_branch(tree, tree.path_to(reply_id)[-2:], live)
