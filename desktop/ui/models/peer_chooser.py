"""Which computers one model runs on."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu

from desktop.cluster.trust import PEERS
from desktop.ui.fields import ChoiceButton
from desktop.ui.widgets import add_action

_PLAIN = {None: "Automatic", (): "This computer only"}


class PeerChooser(ChoiceButton):
    def __init__(self, chosen: Callable[[tuple[str, ...] | None], object]) -> None:
        super().__init__("Run on", _PLAIN, chosen)

    def show_value(self, value: object) -> None:
        if isinstance(value, tuple) and value:
            others = value[0] if len(value) == 1 else f"{len(value)} others"
            self.labels = {**_PLAIN, value: f"This and {others}"}
        super().show_value(value)

    def _fill_menu(self, menu: QMenu) -> None:
        for value, text in _PLAIN.items():
            add_action(menu, text, partial(self._choose, value), value == self.value)
        menu.addSeparator()
        now = self.value or ()
        paired = [peer.name for peer in PEERS.all()] if PEERS.any() else []
        for name in dict.fromkeys([*paired, *now]):
            toggled = tuple(each for each in now if each != name) if name in now else (*now, name)
            add_action(
                menu, f"Split with {name}", partial(self._choose, toggled or None), name in now
            )
