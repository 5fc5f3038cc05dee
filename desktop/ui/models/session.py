"""The window's model: which is wanted, how far along it is, and whether it is ready."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from PySide6.QtCore import QObject, QTimer, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Notice, Progress
from backends.protocol.failure import Failure
from backends.protocol.options import LoadOptions, TemplateName
from desktop.chat import settings
from desktop.inference.runner import LoadedModel, ModelRunner
from desktop.models.catalogue import friendly_title
from desktop.models.model import Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.models.repository import NotHere
from desktop.models.resolve import resolve
from desktop.models.settings import UNLOAD_AFTER_MINUTES, ModelSettings
from desktop.ui.models.downloads import Download, Downloads
from desktop.ui.worker import Worker

T = TypeVar("T")
MINUTE_MS = 60_000


class Loan(NamedTuple):
    host: ModelRunner
    options: LoadOptions
    recalled: CancelToken  # when the chat wants the host back


class ModelSession(QObject):
    """`loaded` outlives its process, so an unloaded model keeps its sliders and its name."""

    changed = Signal()
    progressed = Signal(object)
    noticed = Signal(object)
    failed = Signal(object, object)  # the failure, and the choice that led to it
    preparing = Signal()
    needs_choice = Signal()
    became_ready = Signal(object)

    def __init__(
        self, parent: QObject, registry: ModelRegistry, downloads: Downloads, worker: Worker
    ) -> None:
        super().__init__(parent)
        self.registry, self._settings = registry, registry.settings
        self._downloads, self._worker = downloads, worker
        self._host = ModelRunner()
        self.flags = LoadOptions()  # from the command line, over each model's own settings
        self._stays_here = False
        self.choice: ModelChoice | None = None
        self.loaded: LoadedModel | None = None
        self._loaded_as: ModelChoice | None = None
        self.awaited: Download | None = None
        self.asleep = False  # unloaded on purpose, as opposed to crashed
        self._job: CancelToken | None = None
        self._held_back: Model | None = None  # fetched, but the old model is still replying
        self._borrowers = self._loans = 0
        self._recall = CancelToken()
        self.guest: Model | None = None  # what the API has loaded in place of the chat's model
        self.model: Model | None = None  # the chat's, loaded or on its way. Any thread may read it.
        self._idle = QTimer(self, singleShot=True)
        self._idle.timeout.connect(self.unload)

    @property
    def busy(self) -> bool:
        return bool(self._job or self._held_back or self.awaited)

    @property
    def ready(self) -> bool:
        alive = self.loaded is not None and self.loaded.process.alive
        return alive and not self.busy and not self.asleep

    @property
    def title(self) -> str:
        return friendly_title(self.choice.text) if self.choice else ""

    @property
    def model_settings(self) -> ModelSettings:
        return (
            self.registry.settings_for(self.loaded.model.name) if self.loaded else ModelSettings()
        )

    @property
    def template(self) -> TemplateName | None:
        return self.model_settings.template

    def is_current(self, model: Model) -> bool:
        return self.loaded is not None and self.loaded.model.path == model.path

    def change_settings(self, name: str, chosen: ModelSettings) -> None:
        """If they are the loaded model's, it loads with them before the next reply."""
        before = self.registry.settings_for(name)
        self.registry.save_settings(name, chosen)
        if self.loaded and self.loaded.model.name == name and chosen.load != before.load:
            self.flags, self._stays_here = LoadOptions(), False
            self.unload()

    def resume(self) -> None:
        """Carry on with the last model, unless it was running when something crashed."""
        if (last := self._settings.get(settings.MODEL)) is None:
            return
        if download := self._downloads.find(last):  # which stays paused, if it was
            self.choice, self.awaited = last, download
            self.changed.emit()
        elif self._settings.get(settings.SUSPECT_MODEL) != last.text:
            self.select(last)
        else:
            message = (
                f"{friendly_title(last.text)} stopped unexpectedly last time, so it was not loaded."
            )
            remedy = "Try it again, or choose another model."
            self.failed.emit(Failure("crash", message, remedy), last)

    def select(self, choice: ModelChoice, flags: LoadOptions | None = None) -> None:
        def find(listener: Listener, cancel: CancelToken) -> Model | None:
            try:
                return resolve(choice, self.registry, listener, cancel, offline=True)
            except NotHere:
                return None

        self._abandon()
        self._stays_here &= choice == self.choice
        self.choice, self.flags = choice, flags or self.flags
        self._settings.set(settings.MODEL, choice)  # now, so a download resumes after a restart
        self.preparing.emit()
        self._run(find, lambda model: self._load(model) if model else self._await(choice))
        self.progressed.emit(Progress("find"))

    def run_here(self, choice: ModelChoice | None = None) -> None:
        """Without the other computers, until another model or other settings are chosen."""
        self.choice, self._stays_here = choice or self.choice, True
        self.reload()

    def _options_for(self, model: Model) -> LoadOptions:
        options = self.flags.over(self.registry.settings_for(model.name).load)
        return LoadOptions(peers=()).over(options) if self._stays_here else options

    def take_download(self, download: Download, outcome: Model | Failure | None) -> bool:
        """Whether this was the download that was awaited. None is one that was cancelled."""
        if download is not self.awaited:
            return False
        self.awaited = None
        if isinstance(outcome, Model):
            self._load(outcome)
        elif outcome:
            self._fail(outcome)
        else:
            self._fall_back()
        return True

    def reload(self, flags: LoadOptions | None = None) -> None:
        if choice := self.choice:
            self.unload()
            self.select(choice, flags)

    def ensure_loaded(self) -> None:
        if self.choice is None:
            self.needs_choice.emit()
        elif self.awaited:
            self._downloads.resume(self.awaited)
        elif not self.busy and not self.ready:
            self.select(self.choice)

    def wake(self) -> None:
        """The person has started to type, so an unloaded model should be back by Send."""
        is_lent = self._loans and self.guest and not self.is_current(self.guest)
        if self.asleep and self.choice and not (self.busy or self._borrowers or is_lent):
            self.select(self.choice)

    def unload(self) -> None:
        """Free the model's memory, once no reply needs it."""
        if (self.loaded or self.guest) and not self._job:
            self.asleep = self.loaded is not None
            if not self._borrowers:
                self._free_host()
            self.changed.emit()

    def forget(self) -> None:
        """The loaded model is being removed."""
        self._abandon()
        self.unload()
        self.loaded = None
        self._fall_back()

    def cancel(self) -> None:
        self._abandon()
        self._fall_back()

    def borrow(self) -> LoadedModel:
        """The ready model, which is not replaced until `give_back`."""
        assert self.loaded is not None
        self._borrowers += 1
        self._idle.stop()
        return self.loaded

    def give_back(self, failure: Failure | None) -> None:
        self._borrowers -= 1
        if failure and failure.kind == "crash" and self.loaded:
            self._settings.set(settings.SUSPECT_MODEL, self.loaded.model.name)
            self.changed.emit()
        if failure and failure.kind == "peer":
            self.changed.emit()
        if self._borrowers:
            return
        if self.asleep:
            self._free_host()
        if self._held_back:
            self._load(self._held_back)
        self.restart_idle_timer()

    def lend(self, model: Model) -> Loan | None:
        """For the API, until `end_loan`. None while the chat needs the host for another model."""
        is_ours = self.is_current(model)
        if self._job or self._held_back or (self._borrowers and not (is_ours and self.ready)):
            return None
        self._loans += 1
        self._idle.stop()
        if self.loaded and is_ours and self.ready:
            return Loan(self._host, self.loaded.options, self._recall)
        self.guest, self.asleep = model, self.loaded is not None
        self.changed.emit()
        options = self.registry.settings_for(model.name).load
        return Loan(self._host, self._options_for(model) if is_ours else options, self._recall)

    def end_loan(self) -> None:
        self._loans -= 1
        self.restart_idle_timer()

    def _recall_loans(self) -> None:
        self._recall.cancel()
        self._recall, self.guest = CancelToken(), None

    def _free_host(self) -> None:
        self._recall_loans()
        self._host.unload()

    def restart_idle_timer(self) -> None:
        self._idle.stop()
        if (minutes := self._settings.get(UNLOAD_AFTER_MINUTES)) > 0 and not (
            self._borrowers or self._loans
        ):
            self._idle.start(minutes * MINUTE_MS)

    def close(self) -> None:
        self._free_host()
        self._abandon()

    def _await(self, choice: ModelChoice) -> None:
        self.awaited = self._downloads.add(choice, first=True)
        self.changed.emit()

    def _load(self, model: Model) -> None:
        self.choice = ModelChoice(model.name, self.choice.engine if self.choice else "auto")
        self._settings.set(settings.MODEL, self.choice)
        self._held_back = model if self._borrowers else None
        if self._held_back:
            self.changed.emit()
            self.progressed.emit(Progress("load", note="waiting for the reply to finish"))
            return
        options = self._options_for(model)

        def load(listener: Listener, cancel: CancelToken) -> LoadedModel:
            loaded = self._host.load(model, options, listener, cancel)
            self.registry.note_use(loaded)
            return loaded

        self._settings.set(settings.SUSPECT_MODEL, model.name)
        self.model = model
        self._recall_loans()
        self._run(load, self._become_ready)

    def _become_ready(self, loaded: LoadedModel) -> None:
        self.loaded, self._loaded_as, self.asleep = loaded, self.choice, False
        self._settings.set(settings.SUSPECT_MODEL, None)
        self.restart_idle_timer()
        self.became_ready.emit(loaded)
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
        choice, self._job, self.asleep = self.choice, None, False
        if failure.kind != "crash":
            self._settings.set(settings.SUSPECT_MODEL, None)
        self._fall_back(remember=failure.kind not in ("crash", "network", "disk", "memory", "peer"))
        self.failed.emit(failure, choice)

    def _abandon(self) -> None:
        """A download that was awaited goes on in the queue."""
        if self._job:
            self._job.cancel()
            self._settings.set(settings.SUSPECT_MODEL, None)
        self._job = self._held_back = self.awaited = None

    def _fall_back(self, remember: bool = True) -> None:
        """Go back to the model before, if there was one. A passing fault is retried next start."""
        self.choice = self._loaded_as if self.loaded else None
        self.model = self.loaded.model if self.loaded else None
        if remember or self.loaded:
            self._settings.set(settings.MODEL, self.choice)
        self.changed.emit()
