"""The button that names the preset in use, with the menu that applies, saves and deletes them."""

from collections.abc import Callable

from PySide6.QtWidgets import QMenu

from desktop.chat import presets, settings
from desktop.chat.presets import Preset
from desktop.models.catalogue import friendly_title
from desktop.store.settings import Settings
from desktop.ui.dialogs import ask_name
from desktop.ui.fields import WideMenuButton, check_box
from desktop.ui.notices import Notices
from desktop.ui.sampling.saved import SavedByName
from desktop.ui.widgets import add_action


class PresetButton(WideMenuButton):
    """`current` is all that a preset could hold, as it stands in the chat or the project."""

    def __init__(
        self,
        current: Callable[[], Preset],
        use: Callable[[Preset], object],
        stored: Settings,
        notices: Notices,
    ) -> None:
        super().__init__("Preset", self._fill_menu)
        self._current, self._use = current, use
        self._saved = SavedByName(
            "preset", settings.PRESETS, stored, notices, self.refresh, presets.BUILT_IN
        )

    def refresh(self) -> None:
        self.show_choice(self._name() or "Your own settings")

    def _name(self) -> str | None:
        now = self._current()
        return presets.name_of(now, self._saved.own, now.system_prompt or "", now.model)

    def _fill_menu(self, menu: QMenu) -> None:
        self._saved.list_in(menu, name := self._name(), self._use, _label)
        add_action(menu, "Save this preset…", self._ask_to_save)
        self._saved.offer_deleting(menu, name)

    def _ask_to_save(self) -> None:
        now = self._current()
        prompt, model = check_box("Include the system prompt"), check_box("Include the model")
        prompt.setEnabled(bool(now.system_prompt))
        model.setEnabled(bool(now.model))

        def save(name: str) -> None:
            text = now.system_prompt if prompt.isChecked() else None
            self._saved.save(name, presets.preset_of(now, text, now.model * model.isChecked()))

        ask_name(self, "Name for this preset", save, extras=(prompt, model))


def _label(name: str, preset: Preset) -> str:
    held = ["prompt"] * (preset.system_prompt is not None)
    held += [friendly_title(preset.model)] if preset.model else []
    return f"{name} · with {' and '.join(held)}" if held else name
