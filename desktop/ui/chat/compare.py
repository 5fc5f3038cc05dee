"""One message answered twice, side by side. Both replies are saved, as alternatives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from desktop.chat import presets, settings
from desktop.chat.live_reply import LiveReply
from desktop.chat.presets import Preset
from desktop.chat.session import ModelSession
from desktop.models.catalogue import friendly_title
from desktop.models.model import Model, ModelChoice
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.records import ReplyOptions
from desktop.store.settings import Settings
from desktop.store.tree import Tree
from desktop.ui.chat.transcript import Transcript
from desktop.ui.models.installed import Installed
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
    preset: Preset | None = None
    model: Model | None = None


class ComparisonChooser(MenuButton):
    def __init__(self, session: ModelSession, installed: Installed, stored: Settings) -> None:
        super().__init__("Compare", self._fill_menu)
        self._session, self._installed, self._stored = session, installed, stored
        self.options = ReplyOptions()  # the open chat's
        self._target: ComparisonTarget | None = None
        set_tip(self, "Answer the next message twice, side by side.")

    def take(self) -> ComparisonTarget | None:
        """A choice holds for one message."""
        target = self._target
        self._choose(None)
        return target

    def own_name(self, target: ComparisonTarget) -> str:
        if target.model:
            return self._session.title
        return presets.name_of(self.options, self._own_presets) or "Your settings"

    @property
    def _own_presets(self) -> dict[str, Preset]:
        return self._stored.get(settings.PRESETS)

    def _fill_menu(self, menu: QMenu) -> None:
        current = presets.name_of(self.options, self._own_presets)
        every = presets.BUILT_IN | self._own_presets
        by_preset = []
        for name, preset in every.items():
            model = self._installed.version_of(ModelChoice(preset.model)) if preset.model else None
            if name != current and (model or not preset.model):
                other = None if model and self._session.is_current(model) else model
                by_preset.append(ComparisonTarget(name, preset, other))
        by_model = [
            ComparisonTarget(
                f"{friendly_title(model.name)} {model.quantisation or ''}".strip(), model=model
            )
            for model in self._installed.models
            if not model.problem and not self._session.is_current(model)
        ]
        add_action(menu, "Off", partial(self._choose, None), self._target is None)
        for targets in (by_preset, by_model):
            menu.addSeparator()
            for target in targets:
                add_action(
                    menu,
                    f"With {target.name}",
                    partial(self._choose, target),
                    target == self._target,
                )

    def _choose(self, target: ComparisonTarget | None) -> None:
        self._target = target
        # In the middle, since a model's name ends with what tells its versions apart.
        name = target and self.fontMetrics().elidedText(
            target.name, Qt.TextElideMode.ElideMiddle, 150
        )
        self.set_label(f"Compare with {name}" if name else "Compare")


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

    def use(self, chats: Chats, blobs: Blobs) -> None:
        for side in self.sides:
            side.use(chats, blobs, acts=False)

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
