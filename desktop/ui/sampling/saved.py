"""Menus of things that are kept by name: presets and system prompts."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Generic, TypeVar

from PySide6.QtWidgets import QMenu, QWidget

from desktop.store.settings import Setting, Settings
from desktop.ui.dialogs import ask_name
from desktop.ui.notices import Notices
from desktop.ui.widgets import Button, add_action

T = TypeVar("T")


class SavedByName(Generic[T]):
    def __init__(
        self,
        noun: str,
        setting: Setting[dict[str, T]],
        stored: Settings,
        notices: Notices,
        changed: Callable[[], object],
        built_in: Mapping[str, T],
    ) -> None:
        self._noun, self._setting, self._stored = noun, setting, stored
        self._notices, self._changed, self._built_in = notices, changed, built_in

    @property
    def own(self) -> dict[str, T]:
        return self._stored.get(self._setting)

    def fill(
        self, owner: QWidget, menu: QMenu, current: T, name: str | None, use: Callable[[T], object]
    ) -> None:
        """`name` is the one that `current` equals, if any."""
        for group in (self._built_in, self.own):
            for each, value in group.items():
                add_action(menu, each, partial(use, value), each == name)
            menu.addSeparator()
        if name in self.own:
            add_action(menu, f"Delete “{name}”", partial(self._change, name, None))
        elif name is None:
            question = f"Name for this {self._noun}"
            save = partial(ask_name, owner, question, lambda typed: self._change(typed, current))
            add_action(menu, f"Save this {self._noun}…", save).setEnabled(bool(current))

    def _change(self, name: str, value: T | None, undoable: bool = True) -> None:
        name = f"{name} (mine)" if name in self._built_in else name
        old = self.own.get(name)
        self._stored.put(self._setting, name, value)
        if old is not None and undoable:
            text = f"{'Deleted' if value is None else 'Replaced'} the {self._noun} “{name}”."
            self._notices.post(
                "saved", text, [Button("Undo", partial(self._change, name, old, False))]
            )
        self._changed()
