"""The open chat's model: which is wanted, how far along it is, and whether it is ready."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Notice, Progress
from backends.protocol.failure import Failure, HomespunError
from backends.protocol.options import LoadOptions, TemplateName
from backends.protocol.requests import Priority
from desktop.chat import settings
from desktop.common import log
from desktop.common.hooks import Hook
from desktop.common.jobs import JobRunner
from desktop.common.progress_text import STAGE_NAMES
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.lease import Lease
from desktop.inference.pool import ModelPool
from desktop.inference.usage import note_use
from desktop.models.catalogue import friendly_title
from desktop.models.download_queue import Download, DownloadQueue
from desktop.models.model import EngineChoice, Model, ModelChoice
from desktop.models.registry import ModelRegistry
from desktop.models.settings import ModelSettings

T = TypeVar("T")
_HELD_DOWNLOADS = {
    "queued": "{} is next to download.",
    "paused": "The download of {} is paused.",
    "retrying": "The download of {} has lost the network, and will try again.",
}


class ModelSession:
    """It lives on the event loop's thread.

    `runner` outlives its process, so an unloaded model keeps its sliders and its name. `select` is
    the person's choice, which new chats then start with. `follow` is a chat's own model, which is
    loaded only when it is needed, and never downloaded unasked.
    """

    def __init__(
        self, registry: ModelRegistry, pool: ModelPool, downloads: DownloadQueue, jobs: JobRunner
    ) -> None:
        self._registry, self._settings, self._pool = registry, registry.settings, pool
        self._downloads, self._jobs = downloads, jobs
        self.flags = LoadOptions()  # from the command line, over each model's own settings
        self.choice: ModelChoice | None = None
        self.model: Model | None = None  # loaded or on its way. Any thread may read it.
        self.runner: ChatRunner | None = None
        self.awaited: Download | None = None
        self.is_missing = False  # the chat's own model is not on this computer
        self._loaded_as: ModelChoice | None = None
        self._followed: ModelChoice | None = None  # what a failed `select` goes back to
        self._is_chats_own = False
        self._usual: Model | None = None  # the `model` from before a chat's own was followed
        self._engines: dict[str, EngineChoice] = {}  # chats save only a model's name
        self._looking = CancelToken()
        self._stays_here = self._has_failed = False
        self._job: CancelToken | None = None
        self._progress, self._told_status = Progress("find"), ""
        self._loading: Lease[ChatRunner] | None = None
        self.changed, self.preparing = Hook[[]](), Hook[[]]()
        self.progressed, self.noticed = Hook[Progress](), Hook[Notice]()
        self.failed, self.became_ready = Hook[Failure, ModelChoice](), Hook[ChatRunner]()
        self.closed, self.leaving = Hook[[]](), Hook[ModelChoice]()
        pool.changed.connect(lambda: jobs.post(self._follow_pool))
        downloads.changed.connect(self._tell_status)
        downloads.progressed.connect(lambda _: self._tell_status())
        downloads.finished.connect(lambda *_: jobs.post(self._download_ended))
        downloads.dropped.connect(lambda *_: jobs.post(self._download_ended))

    @property
    def busy(self) -> bool:
        return bool(self._job or self.awaited)

    @property
    def is_loading(self) -> bool:
        return bool(self._job and self._loading)

    @property
    def ready(self) -> bool:
        return not self.busy and self.runner in self._pool.loaded(ChatRunner)

    @property
    def asleep(self) -> bool:
        """Unloaded on purpose, evicted or not needed yet, as opposed to crashed."""
        is_unloaded = self.runner.is_retired if self.runner else self.choice is not None
        return is_unloaded and not (self.busy or self._has_failed or self.is_missing)

    @property
    def title(self) -> str:
        return friendly_title(self.choice.text) if self.choice else ""

    @property
    def status(self) -> str:
        """Why the model is not ready, in a sentence."""
        if self.choice is None:
            return "No model is chosen yet."
        if self.is_missing:
            return f"{self.title} is not on this computer."
        if not self.busy:
            return "" if self.ready else f"{self.title} is not loaded."
        if self.awaited and self.awaited.state in _HELD_DOWNLOADS:
            return _HELD_DOWNLOADS[self.awaited.state].format(self.title)
        now = self.awaited.progress if self.awaited else self._progress
        note = f": {now.note}" if now.note and not self.awaited else ""
        return f"{STAGE_NAMES[now.stage]} {self.title}{note}."

    @property
    def is_outdated(self) -> bool:
        """Loaded with settings that have been changed since."""
        runner = self.runner
        return bool(runner and self.ready and runner.options != self.options_for(runner.model))

    @property
    def model_settings(self) -> ModelSettings:
        return (
            self._registry.settings_for(self.runner.model.name) if self.runner else ModelSettings()
        )

    @property
    def template(self) -> TemplateName | None:
        return self.model_settings.template

    def default_models(self) -> dict[str, Model]:
        """What a program gets if it names none. Any thread may call it."""
        return {model.name: model} if (model := self._usual or self.model) else {}

    def is_chosen(self, name: str) -> bool:
        return self.choice is not None and self.choice.text == name

    def choice_named(self, name: str) -> ModelChoice:
        usual = self._settings.get(settings.MODEL)
        if usual and usual.text == name:
            return usual
        return ModelChoice(name, self._engines.get(name, "auto"))

    def is_downloading(self, choice: ModelChoice) -> bool:
        download = self._downloads.find(choice)
        return download is not None and download.state != "cancelled"

    def is_current(self, model: Model) -> bool:
        return self.runner is not None and self.runner.model.identity == model.identity

    def is_loaded(self, model: Model) -> bool:
        """Whoever loaded it."""
        return any(each.model.identity == model.identity for each in self._pool.loaded(ChatRunner))

    def change_settings(self, name: str, chosen: ModelSettings) -> None:
        """A loaded model runs on as it is, and loads with them before the next reply."""
        before = self._registry.settings_for(name)
        self._registry.save_settings(name, chosen)
        if self.model and self.model.name == name and chosen.load != before.load:
            self.flags, self._stays_here = LoadOptions(), False
            if self.is_loading and self.choice:  # with the old ones
                self._bring(self.choice)
            self.changed.emit()

    def resume(self) -> None:
        """Carry on with the last model, unless it was running when something crashed."""
        if (last := self.choice or self._settings.get(settings.MODEL)) is None:
            return
        if download := self._downloads.find(last):  # which stays paused, if it was
            self._abandon()
            self.choice, self.awaited = last, download
            self.changed.emit()
        elif self._settings.get(settings.SUSPECT_MODEL) != last.text:
            self._bring(last)
        else:
            self._abandon()
            self.choice = self._followed = None
            self.changed.emit()
            message = (
                f"{friendly_title(last.text)} stopped unexpectedly last time, so it was not loaded."
            )
            remedy = "Try it again, or choose another model."
            self.failed.emit(Failure("crash", message, remedy), last)

    def select(self, choice: ModelChoice, flags: LoadOptions | None = None) -> None:
        self._is_chats_own, self._usual = False, None
        self._bring(choice, flags)

    def follow(self, name: str) -> None:
        """Take on the model of the chat that is being opened. With no name, the one last chosen."""
        usual = self._settings.get(settings.MODEL) or self._loaded_as
        choice = self.choice_named(name) if name else usual
        if choice == self.choice:
            return
        if self.choice:
            self.leaving.emit(self.choice)
        self._abandon()
        self._usual = self._usual or self.model
        self.choice = self._followed = choice
        is_still_to_come = choice == usual and name not in self._registry.uses()
        self._is_chats_own, self.runner = bool(name) and not is_still_to_come, None
        self._stays_here = self._has_failed = False
        self.preparing.emit()
        if choice and self.is_downloading(choice):
            self.awaited = self._downloads.find(choice)
        elif choice and not self._adopt(lambda model: model.name == choice.text):
            self._look_for(choice)
        self.changed.emit()

    def _find(self, choice: ModelChoice, listener: Listener, cancel: CancelToken) -> Model | None:
        from desktop.models.repository import NotHere
        from desktop.models.resolve import resolve

        try:
            return resolve(choice, self._registry, listener, cancel, offline=True)
        except NotHere:
            return None

    def _find_own(
        self, choice: ModelChoice, listener: Listener, cancel: CancelToken
    ) -> Model | None:
        """It was here once, so a name that now makes no sense is one that has gone."""
        try:
            return self._find(choice, listener, cancel)
        except HomespunError as error:
            if error.failure.kind not in ("not_found", "usage"):
                raise
            return None

    def _look_for(self, choice: ModelChoice) -> None:
        def found(model: Model | None) -> None:
            if not job.cancelled:
                self.is_missing = model is None
                self.changed.emit()

        if self._is_chats_own:
            job = self._looking = self._jobs.start(
                partial(self._find_own, choice), found, on_failure=lambda _: None
            )

    def _bring(self, choice: ModelChoice, flags: LoadOptions | None = None) -> None:
        def found(model: Model | None) -> None:
            if model:
                self._load(model)
            elif self._is_chats_own and not self.is_downloading(choice):
                self.is_missing, self.runner = True, None
                self.changed.emit()
            else:
                self._await(choice)

        self._abandon()
        self._stays_here &= choice == self.choice
        self.choice, self.flags = choice, flags or self.flags
        self._remember()  # now, so a download resumes after a restart
        self._progress = Progress("find")
        self.preparing.emit()
        self._run(partial(self._find_own if self._is_chats_own else self._find, choice), found)
        self.progressed.emit(self._progress)

    def _remember(self) -> None:
        if not self._is_chats_own:
            self._settings.set(settings.MODEL, self.choice)

    def run_here(self, choice: ModelChoice | None = None) -> None:
        """Without the other computers, until another model or other settings are chosen."""
        self.choice, self._stays_here = choice or self.choice, True
        self.reload()

    def options_for(self, model: Model) -> LoadOptions:
        """Any thread may call it."""
        options = self._registry.settings_for(model.name).load
        if any(each and each.path == model.path for each in (self.model, self._usual)):
            options = self.flags.over(options)
            return LoadOptions(peers=()).over(options) if self._stays_here else options
        return options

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
            self._bring(choice, flags)

    def ensure_loaded(self) -> None:
        if self.awaited:
            self._downloads.resume(self.awaited)
        elif self.is_outdated:
            self.reload()
        elif self.choice and not self.busy and not self.ready:
            self._bring(self.choice)

    def wake(self) -> None:
        """The person has started to type, so an unloaded model should be back by Send."""
        is_due = self.asleep or self.is_outdated
        if is_due and self.choice and not self._pool.idle.is_busy:  # typing preempts nobody
            self.ensure_loaded()

    def unload(self) -> None:
        """Free the model's memory, once no reply needs it."""
        if self.runner and not self._job:
            self._pool.unload(self.runner.model.path)
            self.changed.emit()

    def forget(self, model: Model) -> bool:
        """For one that is being removed. Returns whether it was the chosen one."""
        is_chosen = bool(self.choice and self.choice.text == model.name)
        if self.model and self.model.path == model.path:
            is_chosen |= not self.busy or self.is_loading  # else another is being fetched
            self.model = None
        if self.is_current(model):
            self.runner = None
        if self._usual and self._usual.path == model.path:
            self._usual = None
        if self._followed and self._followed.text == model.name:
            self._followed = None
        if self._loaded_as and self._loaded_as.text == model.name:
            self._loaded_as = None
        if (usual := self._settings.get(settings.MODEL)) and usual.text == model.name:
            self._settings.set(settings.MODEL, None)  # or the next start would download it
        if is_chosen:
            self.cancel()
        return is_chosen

    def cancel(self) -> None:
        self._abandon()
        self._fall_back()

    def lease(self) -> Lease[ChatRunner]:
        assert self.runner is not None
        model, options = self.runner.model, self.runner.options
        return self._pool.request(ChatRunner, model, options, Priority.WINDOW)

    def lease_other(
        self, other: ModelChoice, listener: Listener, cancel: CancelToken
    ) -> Lease[ChatRunner]:
        """For a job's thread, because a model in the hub's cache may need converting."""
        if not (model := self._find_own(other, listener, cancel)):
            message = f"{friendly_title(other.text)} is not on this computer."
            raise HomespunError("not_found", message, "Get it again, or choose another model.")
        return self._pool.request(ChatRunner, model, self.options_for(model), Priority.WINDOW)

    def run_when_idle(
        self,
        work: Callable[[ChatRunner, CancelToken], T],
        then: Callable[[T | None], object],
        retries: bool = True,
    ) -> CancelToken:
        """Background work on the loaded model. `then` gets None if it did not finish."""
        runner = self.runner
        assert runner is not None

        def attempt(cancel: CancelToken) -> T:
            with self._pool.acquire(
                ChatRunner, runner.model, runner.options, Priority.IDLE, lambda _: None, cancel
            ) as leased:
                return work(leased, cancel)

        def failed(failure: Failure) -> None:
            if failure.kind == "bug":
                log.failure(failure)
            then(None)

        return self._jobs.start(
            lambda _, cancel: self._pool.idle.run(attempt, cancel, retries),
            then,
            on_failure=failed,
            on_cancelled=lambda: then(None),
        )

    def note_failure(self, failure: Failure) -> None:
        """Of a reply."""
        if failure.kind == "crash" and self.runner:
            self._settings.set(settings.SUSPECT_MODEL, self.runner.model.name)

    def close(self) -> None:
        self._abandon()
        self.closed.emit()

    def _follow_pool(self) -> None:
        """A program's request, or a reply in another chat, may have loaded this model."""
        if (choice := self.choice) and not self.busy and not self.ready:
            runner = self.runner
            self._adopt(
                lambda model: (
                    model.identity == runner.model.identity if runner else model.name == choice.text
                )
            )
        self.changed.emit()

    def _adopt(self, is_wanted: Callable[[Model], bool]) -> bool:
        for runner in self._pool.loaded(ChatRunner):
            if is_wanted(runner.model) and runner.options == self.options_for(runner.model):
                self.runner, self.model, self._loaded_as = runner, runner.model, self.choice
                self._has_failed = self.is_missing = False
                self.became_ready.emit(runner)
                return True
        return False

    def _download_ended(self) -> None:
        if self.is_missing and self.choice:
            self._look_for(self.choice)
        self.changed.emit()

    def _tell_status(self) -> None:
        if self.busy and self.status != self._told_status:
            self._told_status = self.status
            self.changed.emit()

    def _await(self, choice: ModelChoice) -> None:
        self.awaited = self._downloads.add(choice, first=True)
        self.changed.emit()

    def _load(self, model: Model) -> None:
        self.choice = ModelChoice(model.name, self.choice.engine if self.choice else "auto")
        self._engines[model.name] = self.choice.engine
        self._remember()
        self._settings.set(settings.SUSPECT_MODEL, model.name)
        self.model, self._progress = model, Progress("load")
        options = self.options_for(model)
        lease = self._loading = self._pool.request(ChatRunner, model, options, Priority.WINDOW)
        lease.generates = False

        def load(listener: Listener, cancel: CancelToken) -> ChatRunner:
            note_use(self._registry, runner := lease.wait(listener, cancel))
            return runner

        def become_ready(runner: ChatRunner) -> None:
            # Held until the replies that waited have leases of their own, or it could be evicted.
            with lease:
                self.runner, self._loaded_as, self._has_failed = runner, self.choice, False
                self._settings.set(settings.SUSPECT_MODEL, None)
                self.became_ready.emit(runner)
                self.changed.emit()

        self._run(load, become_ready)

    def _run(self, work: Callable[[Listener, CancelToken], T], then: Callable[[T], None]) -> None:
        """What a job reports after it has been abandoned is ignored."""

        def done(result: T) -> None:
            if self._job is job:
                self._job = None
                then(result)

        job = self._job = self._jobs.start(
            work,
            done,
            on_event=lambda event: self._report(event) if self._job is job else None,
            on_failure=lambda failure: self._fail(failure) if self._job is job else None,
        )
        self.changed.emit()

    def _report(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._progress = event
            self.progressed.emit(event)
            self._tell_status()
        elif isinstance(event, Notice):
            self.noticed.emit(event)

    def _fail(self, failure: Failure) -> None:
        choice, self._job, self._has_failed = self.choice, None, True
        self._abandon()
        if failure.kind != "crash":
            self._settings.set(settings.SUSPECT_MODEL, None)
        self._fall_back(remember=failure.kind not in ("crash", "network", "disk", "memory", "peer"))
        if choice:
            self.failed.emit(failure, choice)

    def _abandon(self) -> None:
        """A download that was awaited goes on in the queue."""
        if self._job:
            self._job.cancel()
            self._settings.set(settings.SUSPECT_MODEL, None)
        if self._loading:
            self._loading.release()
        self._job = self._loading = self.awaited = None
        self._looking.cancel()
        self._told_status, self.is_missing = "", False

    def _fall_back(self, remember: bool = True) -> None:
        """Go back to the model before, if there was one. A passing fault is retried next start."""
        followed = None if self._followed == self.choice else self._followed
        self.choice = self._loaded_as if self.runner else followed
        self.model = self.runner.model if self.runner else None
        if remember or self.runner:
            self._remember()
        if self.choice and not self.runner:
            self._is_chats_own, self._has_failed = True, False
            self._look_for(self.choice)
        self.changed.emit()
