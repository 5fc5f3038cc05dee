"""The Settings rows for backups and for the history's lock."""

from functools import partial
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFileDialog, QLayout, QMenu, QWidget

from desktop.common import paths
from desktop.store import backups, keychain, layout, purging, unlocking
from desktop.ui.fields import ChoiceButton, setting_row
from desktop.ui.history.organiser import Organiser, still_held_text
from desktop.ui.reveal import show_in_folder
from desktop.ui.widgets import Button, Frame, Label, MenuButton, add_action, column


class HistoryOptions(QWidget):
    def __init__(self, organiser: Organiser) -> None:
        super().__init__()
        self._transfers, self._worker = organiser.transfers, organiser.worker
        self._lock = organiser.transfers.lock
        self._remembered = ChoiceButton(
            "Passphrase at start", {False: "Ask for it", True: "Remember it"}, self._remember
        )
        meaning = "A remembered one is in this computer's keychain. Lock now forgets it."
        self._keychain_row = Frame("", setting_row("At start", meaning, self._remembered))
        self._keychain_row.hide()
        self._held = Label("", "small", wraps=True)
        purge = Button(
            "Remove them", organiser.purge_backups, name="Remove deleted chats from backups"
        )
        self._held_row = Frame("", setting_row("Deleted chats", self._held, purge))
        self._held_row.hide()
        self._chats = organiser.chats
        organiser.changed.connect(self._look_in_backups)
        backups_row = setting_row(
            "Backups",
            f"One a day, with attachments and settings; the last {backups.KEPT} are kept. "
            "Restoring only ever adds.",
            Button("Back up now", self._transfers.back_up),
            MenuButton("Restore", self._fill_backups),
        )
        self.setLayout(
            column(backups_row, self._held_row, self._lock_row(), self._keychain_row, spacing=16)
        )

    def _lock_row(self) -> QLayout:
        if not (lock := self._lock).key:
            meaning = "Encrypts your chats, their files and their backups with a passphrase."
            return setting_row("Lock", meaning, Button("Lock the history…", lock.ask_to_encrypt))
        return setting_row(
            "Lock",
            "Your chats, their files and their backups are encrypted.",
            Button("Lock now", lock.lock_now),
            Button("Change the passphrase…", lock.ask_for_new_passphrase),
            Button("Remove the lock…", lock.ask_to_decrypt),
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._look_in_backups()
        if self._lock.key:
            self._worker.start(lambda *_: self._look_in_keychain(), self._show_remembered)

    def _look_in_backups(self) -> None:
        def show(holding: list[layout.Backup]) -> None:
            self._held.setText(still_held_text(holding))
            self._held_row.setVisible(bool(holding))

        if self.isVisible():
            self._worker.start(lambda *_: purging.backups_holding(self._chats), show)

    def _look_in_keychain(self) -> bool | None:
        return bool(unlocking.remembered(paths.home())) if keychain.is_available() else None

    def _show_remembered(self, is_remembered: bool | None) -> None:
        self._keychain_row.setVisible(is_remembered is not None)
        self._remembered.show_value(bool(is_remembered))

    def _remember(self, is_wanted: bool) -> None:
        if key := self._lock.key:
            self._remembered.show_value(not is_wanted)  # until the keychain has agreed
            done = partial(self._show_remembered, is_wanted)
            self._worker.start(
                lambda *_: unlocking.set_remembered(key, is_wanted), lambda _: done()
            )

    def _fill_backups(self, menu: QMenu) -> None:
        found = layout.backups_in(paths.home())
        for _, made_at, path in found:
            add_action(menu, f"{made_at:%d %B %Y, %H:%M}", partial(self._transfers.restore, path))
        if not found:
            add_action(menu, "No backups yet", lambda: None).setEnabled(False)
        menu.addSeparator()
        add_action(menu, "From another folder…", self._ask_for_backup)
        if found:
            add_action(menu, "Show the backups", partial(show_in_folder, found[0].path.parent))

    def _ask_for_backup(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Restore a backup", str(Path.home())):
            self._transfers.restore(Path(path))
