"""One message answered twice, side by side. Both replies are saved, as alternatives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QWidget

from desktop.chat import presets, settings
from desktop.models.catalogue import friendly_title
from desktop.models.model import Model
from desktop.store.chats import Chats
from desktop.store.records import ReplyOptions
from desktop.store.tree import Tree
from desktop.ui.chat.live_reply import LiveReply
from desktop.ui.chat.transcript import Transcript
from desktop.ui.models.manager import ModelManager
from desktop.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    Frame,
    MenuButton,
    add_action,
    column,
    row,
    set_tip,
)


@dataclass(frozen=True)
class ComparisonTarget:
    """What the chat's own model and settings are compared with."""

    name: str
    preset: ReplyOptions | None = None
    model: Model | None = None


class ComparisonChooser(MenuButton):
    def __init__(self, manager: ModelManager, options: Callable[[], ReplyOptions]) -> None:
        super().__init__("Compare", self._fill_menu)
        self._manager, self._options = manager, options
        self._rival: ComparisonTarget | None = None
        set_tip(self, "Answer the next message twice, side by side.")

    def take(self) -> ComparisonTarget | None:
        """A choice holds for one message."""
        rival = self._rival
        self._choose(None)
        return rival

    def own_name(self, rival: ComparisonTarget) -> str:
        if rival.model:
            return self._manager.session.title
        return presets.name_of(self._options(), self._own_presets) or "Your settings"

    @property
    def _own_presets(self) -> dict[str, ReplyOptions]:
        return self._manager.registry.settings.get(settings.PRESETS)

    def _fill_menu(self, menu: QMenu) -> None:
        current = presets.name_of(self._options(), self._own_presets)
        every = presets.BUILT_IN | self._own_presets
        by_preset = [
            ComparisonTarget(name, preset) for name, preset in every.items() if name != current
        ]
        by_model = [
            ComparisonTarget(
                f"{friendly_title(model.name)} {model.quantisation or ''}".strip(), model=model
            )
            for model in self._manager.installed.models
            if not model.problem and not self._manager.session.is_current(model)
        ]
        add_action(menu, "Off", partial(self._choose, None), self._rival is None)
        for rivals in (by_preset, by_model):
            menu.addSeparator()
            for rival in rivals:
                add_action(
                    menu, f"With {rival.name}", partial(self._choose, rival), rival == self._rival
                )

    def _choose(self, rival: ComparisonTarget | None) -> None:
        self._rival = rival
        self.set_label(f"Compare with {rival.name[:18]}" if rival else "Compare")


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
