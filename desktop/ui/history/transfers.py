"""Import, export and backups, run in the background and reported on a card."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from backends.common.files import replacing
from backends.common.units import count_text
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Progress
from backends.protocol.failure import Failure
from desktop.documents.wording import missing
from desktop.store.chats import Chats
from desktop.store.records import Chat
from desktop.ui.dialogs import ask_where_to_save, documents_folder, file_name_for
from desktop.ui.locking.actions import LockActions
from desktop.ui.notices import Notices
from desktop.ui.reveal import show_in_folder
from desktop.ui.widgets import Button
from desktop.ui.worker import Worker

if TYPE_CHECKING:
    from desktop.chat.transfer.exporter import Exporter
    from desktop.store.keys import Key

EXPORT_FORMATS = {
    "md": "Markdown",
    "html": "Web page",
    "pdf": "PDF",
    "json": "JSON, with every branch",
}
_PROBLEMS_SHOWN = 20


def _write_whole(path: Path, pieces: Iterable[bytes], cancel: CancelToken) -> None:
    """A file that is there already is replaced only by a finished one."""
    with replacing(path) as draft, draft.open("wb") as file:
        for piece in pieces:
            cancel.check()
            file.write(piece)


def _free_path(folder: Path, name: str, suffix: str) -> Path:
    paths = (folder / f"{name}{f' {n}' * (n > 1)}.{suffix}" for n in count(1))
    return next(path for path in paths if not path.exists())


def _exported(exporter: "Exporter", chat: Chat, suffix: str) -> bytes:
    if suffix != "pdf":
        return exporter.text(chat, suffix).encode()
    from desktop.ui.history.pdf import as_pdf

    return exporter.written(chat, as_pdf)


class _Warning(str):
    """An outcome that must not pass unread."""


class Transfers(QObject):
    changed = Signal()

    def __init__(self, window: QWidget, chats: Chats, worker: Worker, notices: Notices) -> None:
        super().__init__(window)
        self._window, self._chats, self._worker, self._notices = window, chats, worker, notices
        self.lock = LockActions(window, chats, worker, notices)

    def ask_to_import(self, folder: bool = False) -> None:
        if folder:
            path = QFileDialog.getExistingDirectory(
                self._window, "Import a folder of chats", str(Path.home())
            )
        else:
            apps = "Homespun, ChatGPT, Claude, LM Studio or Jan"
            kinds = f"Chats from {apps} (*.zip *.json *.jsonl);;All files (*)"
            path, _ = QFileDialog.getOpenFileName(
                self._window, "Import chats", str(Path.home()), kinds
            )
        if path:
            self.import_from(Path(path))

    def import_from(self, path: Path) -> None:
        def work(listener: Listener, cancel: CancelToken) -> str | Failure:
            from desktop.chat.transfer.importer import import_chats

            report = import_chats(self._chats, path, listener, cancel)
            if not report.problems:
                return str(report)
            message = f"{report} Not everything could be read."
            shown = " ".join(report.problems[:_PROBLEMS_SHOWN])
            return Failure("input", message, shown, "\n".join(report.problems))

        self._run(f"Importing {path.name}…", work)

    def ask_to_export(self, chat_id: str | None, suffix: str) -> None:
        """With no chat, all of them."""
        chat = self._chats.get(chat_id) if chat_id else None
        start = (
            documents_folder()
            / f"{file_name_for(chat.title) if chat else 'Homespun chats'}.{suffix}"
        )
        export = partial(self.export_to, chat_id=chat_id, suffix=suffix)
        ask_where_to_save(self._window, "Export", start, export)

    def ask_to_export_each(self, chat_ids: Sequence[str], suffix: str) -> None:
        title = f"Export {count_text(len(chat_ids), 'chat')} to a folder"
        if folder := QFileDialog.getExistingDirectory(self._window, title, str(documents_folder())):
            self.export_each_to(Path(folder), chat_ids, suffix)

    def export_to(self, path: Path, chat_id: str | None, suffix: str) -> None:
        def write(exporter: "Exporter", cancel: CancelToken) -> str:
            if chat_id is None:
                pieces: Iterable[bytes] = map(str.encode, exporter.everything())
            else:
                pieces = [_exported(exporter, self._chats.require(chat_id), suffix)]
            _write_whole(path, pieces, cancel)
            return f"Exported to {path.name}."

        self._export(write, path)

    def export_each_to(self, folder: Path, chat_ids: Sequence[str], suffix: str) -> None:
        """A file for each chat, and none in the place of one that is there."""

        def write(exporter: "Exporter", cancel: CancelToken) -> str:
            for chat in map(self._chats.require, chat_ids):
                path = _free_path(folder, file_name_for(chat.title), suffix)
                _write_whole(path, [_exported(exporter, chat, suffix)], cancel)
            return f"Exported {count_text(len(chat_ids), 'chat')} to {folder.name or folder}."

        self._export(write, folder)

    def _export(self, write: Callable[["Exporter", CancelToken], str], made: Path) -> None:
        def work(_: Listener, cancel: CancelToken) -> str:
            from desktop.chat.transfer.exporter import Exporter

            news = write(exporter := Exporter(self._chats), cancel)
            return _Warning(f"{news} {missing(exporter.missing)}") if exporter.missing else news

        self._run("Exporting…", work, made)

    def back_up(self) -> None:
        from desktop.store import backups

        self._run("Backing up…", lambda *_: f"Backed up to {backups.back_up(self._chats)}.")

    def restore(self, backup: Path) -> None:
        from desktop.store import restore

        def start(key: "Key | None") -> None:
            chats = self._chats
            self._run(
                "Restoring…", lambda _, cancel: str(restore.restore(chats, backup, cancel, key))
            )

        self.lock.open_backup(backup, start)

    def report_damage(self, text: str) -> None:
        database = self._chats.database
        backup, database.offered_backup = database.offered_backup, None
        offer = [Button("Restore it", partial(self.restore, backup))] if backup else []
        self._notices.post(text, text, offer)
        self.changed.emit()

    def tidy(self) -> None:
        """The daily chores."""

        def work(*_: object) -> int:
            from desktop.store import temporary, upkeep

            temporary.sweep()
            upkeep.upgrade(self._chats)
            return upkeep.do_chores(self._chats)

        self._worker.start(work, lambda emptied: self.changed.emit() if emptied else None)

    def _run(
        self,
        doing: str,
        work: Callable[[Listener, CancelToken], str | Failure],
        made: Path | None = None,
    ) -> None:
        def follow(event: Event) -> None:
            if isinstance(event, Progress) and (card := self._notices.cards.get("transfer")):
                card.message.show_plain(f"{doing} {event.note}")

        def end(outcome: str | Failure = "Stopped. What had been done is kept.") -> None:
            show = [Button("Show", partial(show_in_folder, made))] if made and made.exists() else []
            say = self._notices.post if isinstance(outcome, _Warning) else self._notices.tell
            say("transfer", outcome, show)
            self.changed.emit()

        job = self._worker.start(work, end, follow, end, end)
        self._notices.post(
            "transfer", doing, [Button("Cancel", job.cancel, name="Cancel the transfer")]
        )
