"""The composer's button for files, folders and collections."""

import os
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QMenu

from desktop.common.text_input import well_formed
from desktop.documents.library import Documents
from desktop.documents.settings import COLLECTIONS, FOLDER
from desktop.store.settings import Settings
from desktop.ui.documents.tray import Tray
from desktop.ui.notices import Notices
from desktop.ui.widgets import Button, MenuButton, add_action, set_tip


class AttachButton(MenuButton):
    menu_filling = Signal(QMenu)  # for other sources to add themselves

    def __init__(
        self, documents: Documents, tray: Tray, stored: Settings, notices: Notices
    ) -> None:
        super().__init__("Attach", self._fill_menu, "", "attach")
        self.set_label("")
        set_tip(self, "Attach documents, pictures, recordings or a folder. Or drop or paste them.")
        self._notices, self._documents, self._tray = notices, documents, tray
        self._stored = stored

    def _fill_menu(self, menu: QMenu) -> None:
        add_action(menu, "Files…", self.ask_for_files)
        add_action(menu, "A folder…", partial(self._ask_for_folder, False))
        self.menu_filling.emit(menu)
        menu.addSeparator()
        collections = self._stored.get(COLLECTIONS)
        for name, kept in collections.items():
            read = partial(self._documents.latest, kept.latest)
            if self._tray.is_temporary:  # which must not bring the stored one up to date
                read = partial(self._tray.documents.attach, Path(kept.folder))
            add_action(menu, name, partial(self._tray.add, name, read))
        if self._tray.is_temporary:
            return
        add_action(menu, "Keep a folder as a collection…", partial(self._ask_for_folder, True))
        if collections:
            forgetting = menu.addMenu("Forget a collection")
            for name in collections:
                add_action(forgetting, name, partial(self._forget, name))

    def ask_for_files(self) -> None:
        for path in self._remembered(
            QFileDialog.getOpenFileNames(self, "Attach", self._start())[0]
        ):
            self._tray.add_path(path)

    def _ask_for_folder(self, keeps: bool) -> None:
        chosen = QFileDialog.getExistingDirectory(self, "Attach a folder", self._start())
        for path in self._remembered([chosen] if chosen else []):
            (self.keep if keeps else self._tray.add_path)(path)

    def _start(self) -> str:
        """Where the dialog was last used, or the nearest folder above that which is still there."""
        last = Path(self._stored.get(FOLDER) or Path.home())
        return str(next(filter(os.path.isdir, (last, *last.parents)), Path.home()))

    def _remembered(self, chosen: list[str]) -> list[Path]:
        if chosen and not self._tray.is_temporary:
            self._stored.set(FOLDER, well_formed(str(Path(chosen[0]).parent)))
        return list(map(Path, chosen))

    def keep(self, folder: Path) -> None:
        taken = {
            n for n, kept in self._stored.get(COLLECTIONS).items() if kept.folder != str(folder)
        }
        name = well_formed(str(folder) if folder.name in (*taken, "") else folder.name)
        self._tray.add(name, partial(self._documents.collect, name, folder))

    def _forget(self, name: str) -> None:
        kept = self._stored.get(COLLECTIONS).get(name)
        self._stored.put(COLLECTIONS, name, None)

        def undo() -> None:
            self._stored.put(COLLECTIONS, name, kept)

        text = f"Forgot {name}. Its folder is untouched, and chats keep the text that they had."
        self._notices.tell("collection", text, [Button("Undo", undo)])
