"""Menus of things that are kept by name: presets and system prompts."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Generic, TypeVar

from PySide6.QtWidgets import QMenu

from desktop.store.settings import Setting, Settings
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

    def list_in(
        self,
        menu: QMenu,
        in_use: str | None,
        use: Callable[[T], object],
        label: Callable[[str, T], str] = lambda name, _: name,
    ) -> None:
        for group in (self._built_in, self.own):
            for name, value in group.items():
                add_action(menu, label(name, value), partial(use, value), name == in_use)
            menu.addSeparator()

    def offer_deleting(self, menu: QMenu, in_use: str | None) -> None:
        """The others too, since applying one first would replace a prompt or load a model."""
        own = self.own
        if in_use in own:
            add_action(menu, f"Delete “{in_use}”", partial(self.save, in_use, None))
        if others := [name for name in own if name != in_use]:
            names = menu.addMenu("Delete another" if in_use in own else "Delete")
            for name in others:
                add_action(names, name, partial(self.save, name, None))

    def save(self, name: str, value: T | None, undoable: bool = True) -> None:
        name = f"{name} (mine)" if name in self._built_in else name
        old = self.own.get(name)
        self._stored.put(self._setting, name, value)
        if old is not None and undoable:
            text = f"{'Deleted' if value is None else 'Replaced'} the {self._noun} “{name}”."
            undo = Button("Undo", partial(self.save, name, old, False))
            self._notices.tell("saved", text, [undo])
        self._changed()
