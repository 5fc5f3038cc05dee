"""The buttons for a model that is on this computer."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu, QWidget

from backends.common.units import size_text
from desktop.models.catalogue import friendly_title
from desktop.models.model import OURS, Model
from desktop.models.registry import LINKED
from desktop.ui.dialogs import confirm
from desktop.ui.fields import ChoiceButton
from desktop.ui.flow import Flow
from desktop.ui.models.local import last_use_text
from desktop.ui.models.manager import ModelManager
from desktop.ui.reveal import show_in_folder
from desktop.ui.widgets import Button, ElidedLabel, Label, add_action, column, set_tip

_LOAD_WIDTH = 76  # Load and Unload take turns in one place, and Delete must not shift


def _is_ours(manager: ModelManager, model: Model) -> bool:
    return model.source == OURS and manager.registry.library.owns(model)


def _ask_to_delete(owner: QWidget, manager: ModelManager, model: Model) -> None:
    """Undo lasts only seconds, and a download can take an hour."""
    title = " ".join(filter(None, [friendly_title(model.name), model.quantisation]))
    question = f"Delete {title} from this computer? That frees {size_text(model.size)}."
    if model.kind == "chat" and any(
        o.is_working and o.runner.model.path == model.path for o in manager.pool.occupants()
    ):
        question += " It is writing a reply now, and will finish that first."
    confirm(owner, question, "Delete the model", partial(manager.remove, model))


class AuxiliaryModelButton(ChoiceButton):
    """Chooses, gets or deletes a search or speech model."""

    def __init__(self, name: str, manager: ModelManager, chosen: Callable[[str], object]) -> None:
        super().__init__(name, {"": "None"}, chosen)
        self._manager = manager
        self._models: list[Model] = []

    def show_models(
        self, models: Sequence[Model], others: Mapping[str, str], chosen: str | None = None
    ) -> None:
        """`others` are labels of what is not a model here. Without `chosen`, it is the first."""
        self._models = [each for each in models if not self._manager.installed.is_hidden(each)]
        here = {m.name: m.title + f" ({m.source})" * (m.source != OURS) for m in self._models}
        self.labels = {**({} if here else {"": "None"}), **others, **here}
        first = next(iter(here), "") if chosen is None else ""
        self.show_value(chosen if chosen in here else first)

    def has(self, name: str) -> bool:
        return any(model.name == name for model in self._models)

    def _fill_menu(self, menu: QMenu) -> None:
        super()._fill_menu(menu)
        menu.addSeparator()
        for model in self._models:
            if _is_ours(self._manager, model):
                ask = partial(_ask_to_delete, self, self._manager, model)
                add_action(menu, f"Delete {model.title}…", ask)


class ModelActions(QWidget):
    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager, session = manager, manager.session
        self._model = Model("", "", "llama.cpp")
        self._chat = Button("Chat", lambda: manager.chat_with(self._model.choice), "primary")
        self._load = Button("Load", lambda: session.select(self._model.choice))
        self._unload = Button("Unload", lambda: manager.unload(self._model))
        reveal = Button("Show in folder", lambda: show_in_folder(Path(self._model.path)))
        self._delete = Button(
            "Delete…", lambda: _ask_to_delete(self, manager, self._model), name="Delete"
        )
        self._unlist = Button("Remove from list", lambda: manager.remove(self._model))
        for button in (self._load, self._unload):
            button.setFixedWidth(_LOAD_WIDTH)
        self._where = ElidedLabel("", "small")
        self._not_ours = Label(
            "Used where it lies. Homespun never changes or deletes it.", "small", wraps=True
        )
        buttons = Flow(self._chat, self._load, self._unload, reveal, self._delete, self._unlist)
        self.setLayout(column(buttons, column(self._where, self._not_ours, spacing=2)))
        session.changed.connect(self._refresh)

    def show_model(self, model: Model) -> None:
        self._model = model
        self._refresh()

    def _refresh(self) -> None:
        model, registry, session = self._model, self._manager.registry, self._manager.session
        is_loaded = session.is_loaded(model)
        is_ours = _is_ours(self._manager, model)
        self._chat.setVisible(not model.problem)
        self._load.setVisible(not model.problem and not is_loaded)
        self._unload.setVisible(is_loaded)
        self._delete.setVisible(is_ours)
        self._unlist.setVisible(model.source in (OURS, LINKED) and not is_ours)
        self._not_ours.setVisible(not is_ours)
        used = last_use_text(registry.uses().get(model.name))
        self._where.setText(f"{size_text(model.size)} on disk, {used}.")
        set_tip(self._where, model.path)
