"""The window's model: which is wanted, how far along it is, and whether it is ready."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import QObject, Signal

from backends.cancel import CancelToken
from backends.events import Event, Listener, Notice, Progress
from backends.failure import Failure
from backends.requests import TemplateName
from desktop import settings
from desktop.host import Host, LoadedModel, LoadOptions
from desktop.models import catalogue
from desktop.models.library import Library
from desktop.models.model import Model, ModelChoice, title_of
from desktop.models.obtain import obtain
from desktop.store.settings import Settings
from desktop.worker import Worker

T = TypeVar("T")
_REMEMBERED_FILES = 8


class ModelSession(QObject):
    changed = Signal()
    progressed = Signal(object)
    noticed = Signal(object)
    failed = Signal(object, object)  # the failure, and the choice that led to it
    preparing = Signal()
    needs_choice = Signal()

    def __init__(self, parent: QObject, library: Library, stored: Settings, worker: Worker) -> None:
        super().__init__(parent)
        self.library, self._settings, self._worker = library, stored, worker
        self._host = Host()
        self.options = LoadOptions()
        self.choice: ModelChoice | None = None
        self.loaded: LoadedModel | None = None
        self._job: CancelToken | None = None
        self._held_back: Model | None = None  # fetched, but the old model is still replying
        self._borrowers = 0

    @property
    def busy(self) -> bool:
        return self._job is not None or self._held_back is not None

    @property
    def ready(self) -> bool:
        return not self.busy and self.loaded is not None and self.loaded.process.alive

    @property
    def title(self) -> str:
        if self.choice is None:
            return ""
        entry = catalogue.named(self.choice.text)
        return entry.title if entry else title_of(self.choice.text)

    @property
    def template(self) -> TemplateName | None:
        chosen = self._settings.get(settings.TEMPLATES)
        return chosen.get(self.loaded.model.name) if self.loaded else None

    def set_template(self, template: TemplateName | None) -> None:
        if self.loaded:
            chosen = self._settings.get(settings.TEMPLATES) | {self.loaded.model.name: template}
            self._settings.set(settings.TEMPLATES, {k: v for k, v in chosen.items() if v})

    def resume(self) -> None:
        """Carry on with the last model, unless it was running when something crashed."""
        if (last := self._settings.get(settings.MODEL)) is None:
            return
        if self._settings.get(settings.SUSPECT_MODEL) != last.text:
            self.select(last)
            return
        message = f"{title_of(last.text)} stopped unexpectedly last time, so it was not loaded."
        self.failed.emit(Failure("crash", message, "Try it again, or choose another model."), last)

    def select(self, choice: ModelChoice, options: LoadOptions | None = None) -> None:
        self._abandon()
        self.choice, self.options = choice, options or self.options
        self._settings.set(settings.MODEL, choice)  # now, so a download resumes after a restart
        self.preparing.emit()
        self._run(
            lambda listener, cancel: obtain(
                choice.text, choice.engine, self.library, listener, cancel
            ),
            self._load,
        )
        self.progressed.emit(Progress("find"))

    def reload(self, options: LoadOptions | None = None) -> None:
        if choice := self.choice:
            if not self._borrowers:
                self._host.unload()
            self.select(choice, options)

    def ensure_loaded(self) -> None:
        """Start the engine again if it has died."""
        if self.choice is None:
            self.needs_choice.emit()
        elif not self.busy and not self.ready:
            self.reload()

    def cancel(self) -> None:
        self._abandon()
        self._fall_back()

    def borrow(self) -> LoadedModel:
        """The ready model, which is not replaced until `give_back`."""
        assert self.loaded is not None
        self._borrowers += 1
        return self.loaded

    def give_back(self, failure: Failure | None) -> None:
        self._borrowers -= 1
        if failure and failure.kind == "crash" and self.loaded:
            self._settings.set(settings.SUSPECT_MODEL, self.loaded.model.name)
            self.changed.emit()
        if self._held_back and not self._borrowers:
            self._load(self._held_back)

    def close(self) -> None:
        self._host.unload()
        self._abandon()

    def _load(self, model: Model) -> None:
        self.choice, options = model.choice, self.options
        self._settings.set(settings.MODEL, self.choice)
        self._held_back = model if self._borrowers else None
        if self._held_back:
            self.progressed.emit(Progress("load", note="waiting for the reply to finish"))
            return
        self._settings.set(settings.SUSPECT_MODEL, model.name)
        self._run(
            lambda listener, cancel: self._host.load(model, options, listener, cancel),
            self._became_ready,
        )

    def _became_ready(self, loaded: LoadedModel) -> None:
        self.loaded = loaded
        self._settings.set(settings.SUSPECT_MODEL, None)
        if loaded.model.name == loaded.model.path:
            files = dict.fromkeys([loaded.model.path, *self._settings.get(settings.MODEL_FILES)])
            self._settings.set(settings.MODEL_FILES, list(files)[:_REMEMBERED_FILES])
        self.changed.emit()

    def _run(self, work: Callable[[Listener, CancelToken], T], then: Callable[[T], None]) -> None:
        """What a job reports after it has been abandoned is ignored."""

        def done(result: T) -> None:
            if self._job is job:
                self._job = None
                then(result)

        job = self._job = self._worker.start(
            work,
            done,
            on_event=lambda event: self._report(event) if self._job is job else None,
            on_failure=lambda failure: self._fail(failure) if self._job is job else None,
        )
        self.changed.emit()

    def _report(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.progressed.emit(event)
        elif isinstance(event, Notice):
            self.noticed.emit(event)

    def _fail(self, failure: Failure) -> None:
        choice, self._job = self.choice, None
        if failure.kind != "crash":
            self._settings.set(settings.SUSPECT_MODEL, None)
        self._fall_back(remember=failure.kind not in ("crash", "network", "disk", "memory"))
        self.failed.emit(failure, choice)

    def _abandon(self) -> None:
        if self._job:
            self._job.cancel()
            self._settings.set(settings.SUSPECT_MODEL, None)
        self._job = self._held_back = None

    def _fall_back(self, remember: bool = True) -> None:
        """Go back to the model before, if there was one. A passing fault is retried next start."""
        self.choice = self.loaded.model.choice if self.loaded else None
        if self.loaded:
            self.options = self.loaded.options
        if remember or self.loaded:
            self._settings.set(settings.MODEL, self.choice)
        self.changed.emit()
