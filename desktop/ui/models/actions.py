"""The buttons for a model that is on this computer."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from backends.common.units import size_text
from desktop.models.catalogue import friendly_title
from desktop.models.model import OURS, Model
from desktop.models.registry import LINKED
from desktop.ui.dialogs import confirm
from desktop.ui.flow import Flow
from desktop.ui.models.local import last_use_text
from desktop.ui.models.manager import ModelManager
from desktop.ui.reveal import show_in_folder
from desktop.ui.widgets import Button, ElidedLabel, Label, column, set_tip

_LOAD_WIDTH = 76  # Load and Unload take turns in one place, and Delete must not shift


class ModelActions(QWidget):
    def __init__(self, manager: ModelManager) -> None:
        super().__init__()
        self._manager, session = manager, manager.session
        self._model = Model("", "", "llama.cpp")
        self._chat = Button("Chat", lambda: manager.chat_with(self._model.choice), "primary")
        self._load = Button("Load", lambda: session.select(self._model.choice))
        self._unload = Button("Unload", lambda: manager.unload(self._model))
        reveal = Button("Show in folder", lambda: show_in_folder(Path(self._model.path)))
        self._delete = Button("Delete…", self._ask_to_delete, name="Delete")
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

    def _ask_to_delete(self) -> None:
        """Undo lasts only seconds, and a download can take an hour."""
        manager, model = self._manager, self._model
        title = " ".join(filter(None, [friendly_title(model.name), model.quantisation]))
        question = f"Delete {title} from this computer? That frees {size_text(model.size)}."
        if any(
            o.is_working and o.runner.model.path == model.path for o in manager.pool.occupants()
        ):
            question += " It is writing a reply now, and will finish that first."
        confirm(self, question, "Delete the model", partial(manager.remove, model))

    def _refresh(self) -> None:
        model, registry, session = self._model, self._manager.registry, self._manager.session
        is_loaded = session.is_loaded(model)
        is_ours = model.source == OURS and registry.library.owns(model)
        self._chat.setVisible(not model.problem)
        self._load.setVisible(not model.problem and not is_loaded)
        self._unload.setVisible(is_loaded)
        self._delete.setVisible(is_ours)
        self._unlist.setVisible(model.source in (OURS, LINKED) and not is_ours)
        self._not_ours.setVisible(not is_ours)
        used = last_use_text(registry.uses().get(model.name))
        self._where.setText(f"{size_text(model.size)} on disk, {used}.")
        set_tip(self._where, model.path)
