"""What the Models page shows, and its actions that need several parts."""

import contextlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import Failure, HomespunError
from desktop.chat.session import ModelSession
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.pool import ModelPool
from desktop.models.catalogue import friendly_title
from desktop.models.download_queue import Download, DownloadQueue
from desktop.models.model import Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.ui.models.installed import Installed
from desktop.ui.models.machine import Machine
from desktop.ui.notices import UNDO_MS, Notices
from desktop.ui.widgets import Button
from desktop.ui.worker import Worker


class ModelManager(QObject):
    chat_requested = Signal()
    list_requested = Signal()

    def __init__(
        self,
        parent: QObject,
        registry: ModelRegistry,
        pool: ModelPool,
        machine: Machine,
        worker: Worker,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self.registry, self.worker, self.notices = registry, worker, notices
        self.pool, self.machine = pool, machine
        self.downloads = DownloadQueue(registry, worker)
        self.installed = Installed(self, registry, worker)
        self.session = ModelSession(registry, pool, self.downloads, worker)
        self._removals: dict[str, Callable[[], object]] = {}
        self.downloads.finished.connect(self._downloaded)
        self.downloads.dropped.connect(self._dropped)
        self.downloads.resumed.connect(self._resumed)
        self.downloads.halted.connect(self._halted)
        self.downloads.noticed.connect(self._tell)
        self.session.became_ready.connect(self._list_loaded)

    def start(self, choice: ModelChoice | None) -> None:
        self.downloads.restore()
        if choice:
            self.session.select(choice)
        else:
            self.session.resume()

    def usable_models(self) -> list[Model]:
        """The one that was used last comes first."""
        uses = self.registry.uses()
        usable = [model for model in self.installed.models if not model.problem]
        return sorted(usable, key=lambda model: -uses[model.name].at if model.name in uses else 0)

    def chat_with(self, choice: ModelChoice) -> None:
        self.session.select(choice)
        self.chat_requested.emit()

    def download(self, choice: ModelChoice) -> None:
        """The chat goes on with its model meanwhile. With none, it waits for this one."""
        self.notices.withdraw("download")
        if self.session.choice is None:
            self.chat_with(choice)
        else:
            self.downloads.add(choice)

    def unload(self, model: Model | None = None) -> None:
        """One model, or all. Replies finish first, and the chat's own load is called off."""
        session = self.session
        if (
            session.is_loading
            and session.model
            and (model or session.model).path == session.model.path
        ):
            session.cancel()
        self.pool.unload(model.path if model else None)

    def add_path(self, path: Path) -> None:
        """A single model is opened; a folder of several is listed."""

        def added(found: list[Model]) -> None:
            self.installed.refresh()
            if len(found) == 1:
                self.chat_with(found[0].choice)
            else:
                self.list_requested.emit()

        self.notices.withdraw("add")
        self.worker.start(
            lambda *_: self.registry.link(path), added, on_failure=partial(self.notices.post, "add")
        )

    def remove(self, model: Model) -> None:
        """It leaves the list at once, and the disk when the chance to undo has passed."""
        link = self.registry.link_of(model)
        path, topic = link or model.path, f"removed {model.name}"
        removal = self._removals[path] = partial(self.registry.remove, link or model.name)

        def undo() -> None:
            del self._removals[path]
            self.installed.hide(path, False)
            if was_chosen and self.session.choice is None:
                self.session.select(model.choice)

        def delete(_: Listener, cancel: CancelToken) -> None:
            self.pool.drain(model.path, cancel)  # Windows cannot remove a file that is open
            removal()

        def ended(failure: Failure | None) -> None:
            self._removals.pop(path, None)
            if failure:
                self.installed.hide(path, False)
                self.notices.post(topic, failure)
            else:
                self.installed.forget(path)

        def carry_out() -> None:
            if self._removals.get(path) is removal:
                self.notices.withdraw(topic)
                self.worker.start(delete, ended, on_failure=ended)

        was_chosen = self.session.forget(model)
        self.pool.unload(model.path)
        self.installed.hide(path, True)
        ours = not link and self.registry.library.owns(model)
        text = f"Deleted {model.title}." if ours else f"Removed {path} from the list."
        self.notices.post(topic, text, [Button("Undo", undo)])
        QTimer.singleShot(UNDO_MS, self, carry_out)

    def close(self) -> None:
        """Call once the worker has stopped."""
        for step in (
            self.session.close,
            self.pool.close,
            self.downloads.close,
            *self._removals.values(),
        ):
            with contextlib.suppress(HomespunError, OSError):  # nothing may keep the window open
                step()

    def _downloaded(self, download: Download, model: Model) -> None:
        self.installed.refresh()
        if self.session.take_download(download, model):
            return
        if model.kind == "embedding":
            self.notices.tell("downloaded", "Long attachments are now searched by meaning too.")
        elif model.kind == "reranking":
            self.notices.tell("downloaded", "What a search finds is now reranked.")
        elif model.kind == "speech":
            self.notices.tell("downloaded", "You can now dictate, and attach recordings.")
        elif self.session.choice is None:
            self.session.select(model.choice)
        else:
            use = Button("Chat with it", partial(self.chat_with, model.choice))
            self.notices.tell("downloaded", f"{friendly_title(model.name)} is ready.", [use])

    def _dropped(self, download: Download, failure: Failure | None) -> None:
        if not self.session.take_download(download, failure) and failure:
            again = Button("Try again", partial(self.download, download.choice))
            self.notices.post("download", failure, [again])

    def _resumed(self, download: Download) -> None:
        self.notices.withdraw("download")
        if self.session.choice is None:
            self.session.select(download.choice)

    def _halted(self, download: Download) -> None:
        resume = Button("Resume", partial(self.downloads.resume, download), name="Resume now")
        self.notices.post("download", download.failure or "", [resume])

    def _tell(self, notice: Notice) -> None:
        self.notices.tell("download notice", notice.text)

    def _list_loaded(self, runner: ChatRunner) -> None:
        """A file that was opened by its path stays within reach."""
        path = runner.model.path

        def link(*_: object) -> None:
            listed = {os.path.realpath(model.path) for model in self.registry.models()}
            with contextlib.suppress(HomespunError):
                if os.path.realpath(path) not in listed:
                    self.registry.link(Path(path))

        if runner.model.name == path:
            self.worker.start(link, lambda _: self.installed.refresh())
        else:
            self.installed.refresh()
