"""What can be done to saved chats and to projects, for the sidebar, the pages and the menus."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QMenu, QWidget

from backends.common.units import count_text
from backends.protocol.failure import Failure, HomespunError
from desktop.store import layout, listing, purging
from desktop.store.chats import Chats
from desktop.store.listing import ListedChat
from desktop.store.records import Chat
from desktop.store.settings import Settings
from desktop.ui.dialogs import ask_name, ask_to_choose, confirm
from desktop.ui.history.outline import Place
from desktop.ui.history.transfers import EXPORT_FORMATS, Transfers
from desktop.ui.notices import Notices
from desktop.ui.widgets import Button, add_action
from desktop.ui.worker import Worker

_UNDO = "deleted"  # one topic, so that only the last change can be undone
_PROJECTS_IN_MENU = 8
# Long, as a project's instructions and files go to no bin, but over before the chores erase them.
_PROJECT_UNDO_MS = 30 * 60_000
_NO_PROJECT, _PROJECT_NAME = "No project", "Name of the project"


def still_held_text(backups: list[layout.Backup]) -> str:
    days = "; ".join(f"{each.made_at:%d %B, %H:%M}" for each in backups)
    return f"{purging.still_held(backups)}: {days}."


def _named(chats: Sequence[ListedChat]) -> str:
    return f"“{chats[0].title}”" if len(chats) == 1 else count_text(len(chats), "chat")


class Organiser(QObject):
    """An id that is not in the history, such as a temporary chat's, is passed over."""

    changed = Signal()
    moved = Signal()  # some chats are in another project now
    deleted = Signal(str)  # just before it goes to the bin, or from there for good
    restored = Signal(str)  # only the chat that is open, or was when it was deleted
    duplicated = Signal(str)  # the copy
    project_made = Signal(str)
    project_changing = Signal()  # just before one is renamed or removed
    project_renamed = Signal(str, str)
    project_removed = Signal(str)

    def __init__(
        self, window: QWidget, chats: Chats, stored: Settings, worker: Worker, notices: Notices
    ) -> None:
        super().__init__(window)
        self._window, self._notices = window, notices
        self.chats, self.settings, self.worker = chats, stored, worker
        self.open_chat: str | None = None
        self.transfers = Transfers(window, chats, worker, notices)
        self.transfers.changed.connect(self.changed)
        self.moved.connect(self.changed)

    def fill_menu(self, menu: QMenu, *ids: str) -> None:
        counted = f" {len(ids):,} chats" * (len(ids) > 1)
        if not (chats := listing.among(self.chats, ids)):
            if listing.among(self.chats, ids, binned=True):
                add_action(menu, f"Restore{counted}", partial(self.restore, *ids))
            return
        verb = "Unpin" if all(chat.pinned for chat in chats) else "Pin"
        add_action(menu, verb + counted, partial(self.toggle_pin, *ids))
        if len(ids) == 1:
            add_action(menu, "Rename…", partial(self.ask_to_rename, *ids))
            add_action(menu, "Duplicate", partial(self.duplicate, *ids))
        self.fill_move_menu(menu.addMenu("Move to"), *ids)
        self.fill_export_menu(menu.addMenu("Export as"), *ids)
        menu.addSeparator()
        add_action(menu, f"Move{counted} to the bin", partial(self.delete, *ids))

    def fill_move_menu(self, menu: QMenu, *ids: str) -> None:
        """The projects that were used last. The others are a search away."""
        names = listing.projects(self.chats)
        homes = {chat.project for chat in listing.among(self.chats, ids)}
        shown = {"", *names[:_PROJECTS_IN_MENU], *(homes if len(homes) == 1 else ())}
        for name in sorted(shown, key=str.casefold):
            label = menu.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, 320)
            add_action(menu, label or _NO_PROJECT, partial(self.move, ids, name), homes == {name})
        menu.addSeparator()
        if len(shown) <= len(names):
            add_action(menu, "Another project…", partial(self.ask_to_move, *ids))
        add_action(menu, "New project…", partial(self.ask_for_project, *ids))

    def fill_export_menu(self, menu: QMenu, *ids: str) -> None:
        for suffix, name in EXPORT_FORMATS.items():
            add_action(menu, f"{name}…", partial(self._ask_to_export, ids, suffix))

    def _ask_to_export(self, ids: Sequence[str], suffix: str) -> None:
        if len(kept := [chat.id for chat in listing.among(self.chats, ids)]) > 1:
            self.transfers.ask_to_export_each(kept, suffix)
        elif kept:
            self.transfers.ask_to_export(kept[0], suffix)

    def ask_to_rename(self, chat_id: str) -> None:
        def rename(title: str) -> None:
            self.chats.rename(chat_id, title)
            self.changed.emit()

        if chat := self.chats.get(chat_id):
            ask_name(self._window, "Title of the chat", rename, chat.title)

    def duplicate(self, chat_id: str) -> None:
        from desktop.store import copying

        def done(copy: Chat) -> None:
            self.changed.emit()
            self.duplicated.emit(copy.id)

        if self.chats.get(chat_id):
            self.worker.start(lambda *_: copying.duplicate(self.chats, chat_id), done)

    def toggle_pin(self, *ids: str) -> None:
        """Of a mixture, all are pinned."""
        chats = listing.among(self.chats, ids)
        pins = not all(chat.pinned for chat in chats)
        self._rearrange(chats, lambda chat: Place(chat.project, pins))

    def ask_to_move(self, *ids: str) -> None:
        places = {_NO_PROJECT: ""} | {name: name for name in listing.projects(self.chats)}
        if chats := listing.among(self.chats, ids):
            question = f"Move {_named(chats)} to"
            ask_to_choose(self._window, question, [*places], lambda to: self.move(ids, places[to]))

    def move(self, ids: Sequence[str], project: str) -> None:
        chats = listing.among(self.chats, ids)
        self._rearrange(chats, lambda chat: Place(project, chat.pinned))

    def put(self, ids: Sequence[str], place: Place) -> None:
        """So that they are listed there."""
        chats = listing.among(self.chats, ids)
        self._rearrange(chats, lambda chat: Place(chat.project, True) if place.pinned else place)

    def _rearrange(self, chats: list[ListedChat], place_for: Callable[[ListedChat], Place]) -> None:
        before = {chat.id: Place(chat.project, chat.pinned) for chat in chats}
        if not (chats := [chat for chat in chats if place_for(chat) != before[chat.id]]):
            return
        self._place({chat.id: place_for(chat) for chat in chats})
        if moved := [chat for chat in chats if place_for(chat).project != chat.project]:
            project = place_for(moved[0]).project
            where = (
                f"to “{project}”"
                if project
                else f"out of {'their' if moved[1:] else 'its'} project"
            )
            news = f"Moved {_named(moved)} {where}."
        elif len(before) > 1:
            news = f"{'Unpinned' if chats[0].pinned else 'Pinned'} {_named(chats)}."
        else:  # which shows, and is as soon undone by hand
            self._notices.withdraw(_UNDO)
            return
        self._offer_undo(news, partial(self._place, {chat.id: before[chat.id] for chat in chats}))

    def _place(self, places: dict[str, Place]) -> None:
        self.chats.move_all({chat_id: place.project for chat_id, place in places.items()})
        for pins in {place.pinned for place in places.values()}:
            self.chats.pin_all([each for each in places if places[each].pinned == pins], pins)
        self.moved.emit()

    def delete(self, *ids: str) -> None:
        if not (chats := listing.among(self.chats, ids)):
            return
        was_open, ids = self.open_chat, tuple(chat.id for chat in chats)
        for chat_id in ids:
            self.deleted.emit(chat_id)
        self.chats.delete_all(ids)
        self.changed.emit()
        undo = partial(self._restore, ids, was_open)
        self._offer_undo(f"Moved {_named(chats)} to the bin.", undo)

    def restore(self, *ids: str) -> None:
        if chats := listing.among(self.chats, ids, binned=True):
            self._restore(kept := [chat.id for chat in chats], self.open_chat)
            if len(chats) > 1 or self.open_chat not in kept:
                self._offer_undo(f"Restored {_named(chats)}.", lambda: self.delete(*kept))

    def _restore(self, ids: Sequence[str], to_open: str | None) -> None:
        self.chats.restore_all(ids)
        self._notices.withdraw(_UNDO)
        self.changed.emit()
        if to_open in ids:
            self.restored.emit(to_open)

    def _offer_undo(self, news: str, undo: Callable[[], object]) -> None:
        self._notices.tell(_UNDO, news, [Button("Undo", undo)])

    def ask_for_project(self, *ids: str) -> None:
        """Those chats are moved into it. With none, its page opens."""

        def create(name: str) -> None:
            self.chats.projects.create(name)
            self.changed.emit()
            if ids:
                self.move(ids, name)
            else:
                self.project_made.emit(name)

        ask_name(self._window, _PROJECT_NAME, create)

    def ask_to_rename_project(self, old: str) -> None:
        ask_name(self._window, _PROJECT_NAME, partial(self.rename_project, old), old)

    def rename_project(self, old: str, new: str) -> None:
        self.project_changing.emit()
        if new != old and (project := self.chats.projects.get(old)):
            self.chats.projects.rename(project, new)
            self._notices.withdraw(_UNDO)  # which could move chats back to the old name
            self.project_renamed.emit(old, new)
            self.moved.emit()

    def remove_project(self, name: str) -> None:
        """Its chats stay."""
        self.project_changing.emit()
        if not (project := self.chats.projects.get(name)):
            return
        chat_ids = self.chats.projects.remove(project)
        self._notices.withdraw(_UNDO)
        self.project_removed.emit(name)
        self.moved.emit()

        def offer(news: str | Failure) -> None:
            topic, button = f"project {project.id}", Button("Undo", undo)
            if project.system_prompt or project.files or isinstance(news, Failure):
                self._notices.post(topic, news, [button])
                QTimer.singleShot(_PROJECT_UNDO_MS, button, lambda: self._notices.withdraw(topic))
            else:
                self._notices.tell(topic, news, [button])

        def undo() -> None:
            try:
                self.chats.projects.put_back(project, chat_ids)
            except HomespunError as error:  # such as that its name has been taken since
                offer(error.failure)
            self.moved.emit()

        offer(f"Removed the project “{name}”." + " Its chats are kept." * bool(chat_ids))

    def ask_to_empty_bin(self) -> None:
        def empty() -> None:
            self._notices.withdraw(_UNDO)
            for chat in listing.binned(self.chats):
                self.deleted.emit(chat.id)
            self.worker.start(lambda *_: purging.empty_bin(self.chats), self._emptied)

        count = count_text(len(listing.binned(self.chats)), "chat")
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
            self._notices.tell("purged", "They are in no backup now.")
            self.changed.emit()

        self.worker.start(lambda *_: purging.purge_backups(self.chats), done)
