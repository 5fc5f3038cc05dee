"""What can be done to a saved chat, for the sidebar and the menus alike."""

from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMenu, QWidget

from backends.common.units import count_text
from desktop.store import layout, purging
from desktop.store.chats import Chats
from desktop.store.settings import Settings
from desktop.ui.dialogs import ask_name, confirm
from desktop.ui.history.transfers import EXPORT_FORMATS, Transfers
from desktop.ui.notices import Notices
from desktop.ui.widgets import Button, add_action
from desktop.ui.worker import Worker


def still_held_text(backups: list[layout.Backup]) -> str:
    days = "; ".join(f"{each.made_at:%d %B, %H:%M}" for each in backups)
    return f"{purging.still_held(backups)}: {days}."


class Organiser(QObject):
    changed = Signal()
    deleted = Signal(str)
    restored = Signal(str)

    def __init__(
        self, window: QWidget, chats: Chats, stored: Settings, worker: Worker, notices: Notices
    ) -> None:
        super().__init__(window)
        self._window, self._notices = window, notices
        self.chats, self.settings, self.worker = chats, stored, worker
        self.transfers = Transfers(window, chats, worker, notices)
        self.transfers.changed.connect(self.changed)

    def fill_menu(self, menu: QMenu, chat_id: str) -> None:
        if not (chat := self.chats.get(chat_id)):
            return
        add_action(menu, "Unpin" if chat.pinned else "Pin", partial(self.toggle_pin, chat_id))
        add_action(menu, "Rename…", partial(self.ask_to_rename, chat_id))
        self.fill_folder_menu(menu.addMenu("Move to"), chat_id)
        self.fill_export_menu(menu.addMenu("Export as"), chat_id)
        menu.addSeparator()
        add_action(menu, "Move to the bin", partial(self.delete, chat_id))

    def fill_folder_menu(self, menu: QMenu, chat_id: str) -> None:
        chat = self.chats.get(chat_id)
        for folder in ("", *self.chats.folders()):
            is_here = chat is not None and chat.folder == folder
            add_action(menu, folder or "No folder", partial(self._move, chat_id, folder), is_here)
        ask = partial(ask_name, self._window, "Name of the folder", partial(self._move, chat_id))
        add_action(menu, "New folder…", ask)

    def fill_export_menu(self, menu: QMenu, chat_id: str) -> None:
        for suffix, name in EXPORT_FORMATS.items():
            add_action(menu, f"{name}…", partial(self.transfers.ask_to_export, chat_id, suffix))

    def toggle_pin(self, chat_id: str) -> None:
        if chat := self.chats.get(chat_id):
            self.chats.pin(chat_id, not chat.pinned)
            self.changed.emit()

    def ask_to_rename(self, chat_id: str) -> None:
        def rename(title: str) -> None:
            self.chats.rename(chat_id, title)
            self.changed.emit()

        if chat := self.chats.get(chat_id):
            ask_name(self._window, "Title of the chat", rename, chat.title)

    def ask_to_rename_folder(self, old: str) -> None:
        ask_name(self._window, "Name of the folder", partial(self.rename_folder, old), old)

    def rename_folder(self, old: str, new: str) -> None:
        self.chats.rename_folder(old, new)
        self.changed.emit()

    def delete(self, chat_id: str) -> None:
        if chat := self.chats.get(chat_id):
            self.deleted.emit(chat_id)
            self.chats.delete(chat_id)
            self.changed.emit()
            undo = Button("Undo", partial(self.restore, chat_id))
            self._notices.post("deleted", f"Moved “{chat.title}” to the bin.", [undo])

    def restore(self, chat_id: str) -> None:
        self.chats.restore(chat_id)
        self._notices.withdraw("deleted")
        self.changed.emit()
        self.restored.emit(chat_id)

    def ask_to_empty_bin(self) -> None:
        def empty() -> None:
            self._notices.withdraw("deleted")
            self.worker.start(lambda *_: purging.empty_bin(self.chats), self._emptied)

        count = count_text(len(self.chats.binned()), "chat")
        confirm(
            self._window,
            f"Delete {count} for good? This cannot be undone.",
            "Delete for good",
            empty,
        )

    def _emptied(self, purged: purging.Purged) -> None:
        self.changed.emit()
        if purged.backups:
            remove = Button("Remove them there too", self.purge_backups)
            self._notices.post("purged", still_held_text(purged.backups), [remove])

    def purge_backups(self) -> None:
        def done(_: object) -> None:
            self._notices.post("purged", "They are in no backup now.")
            self.changed.emit()

        self.worker.start(lambda *_: purging.purge_backups(self.chats), done)

    def _move(self, chat_id: str, folder: str) -> None:
        self.chats.move(chat_id, folder)
        self.changed.emit()
