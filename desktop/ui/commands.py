"""The menu bar read as a list, for the palette and the page of shortcuts."""

from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar


class Command(NamedTuple):
    menu: str
    title: str
    action: QAction

    @property
    def keys(self) -> list[str]:
        """As this system writes them, and without keys such as Copy that few keyboards have."""
        usual = [
            each
            for each in self.action.shortcuts()
            if each[0].key() <= Qt.Key.Key_F12  # type: ignore[index]
        ]
        return [each.toString(QKeySequence.SequenceFormat.NativeText) for each in usual]


def _plain(text: str) -> str:
    return "&".join(piece.replace("&", "") for piece in text.split("&&"))


def commands(bar: QMenuBar) -> list[Command]:
    def within(menu: QMenu, top: str, lead: str) -> Iterator[Command]:
        menu.aboutToShow.emit()  # some fill themselves then
        inner = {each.menuAction(): each for each in menu.findChildren(QMenu)}
        for action in menu.actions():
            title = lead + _plain(action.text())
            if action in inner:
                yield from within(inner[action], top, f"{title}: ") if action.isEnabled() else ()
            elif not action.isSeparator():
                yield Command(top, title, action)

    menus = {each.menuAction(): each for each in bar.findChildren(QMenu)}
    return [
        command
        for action in bar.actions()
        for command in within(menus[action], _plain(action.text()), "")
    ]
