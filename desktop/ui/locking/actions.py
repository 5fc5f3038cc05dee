"""What can be done to the history's lock, from Settings and from the menu."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError
from desktop.app import App
from desktop.store import unlocking
from desktop.store.chats import Chats
from desktop.ui.notices import Notices
from desktop.ui.worker import Worker

if TYPE_CHECKING:
    from desktop.store.keys import Key

Conversion = Callable[[Listener, CancelToken], str]  # gives what to tell the person


class LockActions(QObject):
    """Locking and converting need the window closed, and so are asked of whoever owns it."""

    lock_requested = Signal()
    conversion_requested = Signal(object, object)  # the work, and the key if it ends up locked

    def __init__(self, window: QWidget, chats: Chats, worker: Worker, notices: Notices) -> None:
        super().__init__(window)
        self._window, self._chats, self._worker, self._notices = window, chats, worker, notices
        self._home, self.key = chats.database.home, chats.database.key

    def ask_to_encrypt(self) -> None:
        from desktop.store import encryption
        from desktop.store.keys import Key, KeyFile
        from desktop.ui.locking import forms

        def submit() -> None:
            if new.problem:
                form.refuse(new.problem)
            else:
                make = partial(KeyFile.of, key, new.text)
                form.attempt(self._worker, make, partial(give_key, remember.isChecked()))

        def give_key(remembers: bool, key_file: KeyFile) -> None:
            work = partial(encrypt, remembers, key_file)
            start = partial(self.conversion_requested.emit, work, key)
            forms.give_recovery_key(self._window, key.recovery_key, start)

        def encrypt(remembers: bool, file: KeyFile, listener: Listener, cancel: CancelToken) -> str:
            encryption.encrypt(self._home, key, file, listener, cancel)
            try:
                if remembers:
                    unlocking.set_remembered(key, True)
            except HomespunError as error:
                listener(Notice(str(error)))
            return "Your chats, their files and their backups are now locked."

        key, new, remember = Key(), forms.NewPassphrase(), forms.remember_box(self._worker)
        text = (
            "Your chats, their files and their backups are encrypted on this disk, and Homespun "
            "asks for the passphrase when it starts."
        )
        form = forms.Form(
            self._window, "Lock the history", text, "Next", submit, *new.items, remember
        )

    def ask_to_decrypt(self) -> None:
        from desktop.store import encryption

        def decrypt(key: "Key", listener: Listener, cancel: CancelToken) -> str:
            encryption.decrypt(self._home, key, listener, cancel)
            return "The history is no longer locked."

        self._ask_for_key(
            self._home,
            "Remove the lock",
            "Anyone who can read this disk will be able to read your chats and their backups.",
            lambda key: self.conversion_requested.emit(partial(decrypt, key), key),
        )

    def ask_for_new_passphrase(self) -> None:
        from desktop.store import encryption
        from desktop.ui.locking import forms

        def submit() -> None:
            if new.problem:
                form.refuse(new.problem)
            else:
                said = partial(self._notices.tell, "lock")
                form.attempt(self._worker, partial(change, old.text(), new.text), said)

        def change(typed: str, passphrase: str) -> str:
            encryption.change_passphrase(
                self._home, unlocking.unlock(self._home, typed), passphrase
            )
            return "The passphrase is changed. The recovery key is the same."

        old, new = forms.passphrase_field(forms.OLD_PASSPHRASE), forms.NewPassphrase()
        text = "Backups in the data folder take the new one too."
        form = forms.Form(
            self._window, "Change the passphrase", text, "Change", submit, old, *new.items
        )

    def lock_now(self) -> None:
        if self.key:
            self.lock_requested.emit()

    def open_backup(self, backup: Path, then: Callable[["Key | None"], object]) -> None:
        """`then` restores it, unless this history is empty and can take on the backup's lock."""
        from desktop.store import restore

        def go_on(key: "Key") -> None:
            from desktop.store import encryption

            def lock_and_restore(listener: Listener, cancel: CancelToken) -> str:
                encryption.inherit_lock(self._home, folder, key, listener)
                with contextlib.closing(App(lambda text: listener(Notice(text)), key=key)) as app:
                    restored = restore.restore(app.chats, backup, cancel)
                return f"{restored} This history is now locked with that backup's passphrase."

            if encryption.can_inherit_lock(self._chats):
                self.conversion_requested.emit(lock_and_restore, key)
            else:
                then(key)

        folder, text = restore.folder_of(backup), "That backup is locked."
        if not restore.needs_its_own_key(backup, self.key):
            then(None)
            return
        if not self.key and self._chats.recent(1):
            text += " This history is not, so what is restored will not be either."
        self._ask_for_key(folder, "Restore", text, go_on)

    def _ask_for_key(
        self, folder: Path, verb: str, text: str, then: Callable[["Key"], object]
    ) -> None:
        from desktop.ui.locking import forms

        def submit() -> None:
            form.attempt(self._worker, partial(unlocking.unlock, folder, field.text()), then)

        field = forms.passphrase_field(forms.OLD_PASSPHRASE)
        form = forms.Form(self._window, verb, text, verb, submit, field)
