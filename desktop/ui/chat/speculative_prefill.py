"""Work ahead for the open chat or project: speculative prefill, and a summary that is due."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from PySide6.QtCore import QObject, QTimer, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import AttachmentPart
from desktop.chat import settings
from desktop.chat.generation import GenerationController
from desktop.chat.history import History
from desktop.chat.live_reply import LiveReply
from desktop.chat.prefill import prefill_draft, summarise_ahead, warm_project
from desktop.chat.service import ChatService
from desktop.chat.session import ModelSession
from desktop.common import power
from desktop.common.text_input import MAX_INPUT_BYTES
from desktop.inference.chat_runner import ChatRunner
from desktop.models.settings import SPECULATIVE_PREFILL
from desktop.store.records import Project
from desktop.store.settings import Settings
from desktop.ui.chat.page import ChatPage

_INTERVAL_MS = 100
_Work = Callable[[ChatRunner, CancelToken], Sequence[AttachmentPart] | None]


class SpeculativePrefill(QObject):
    needs_search = Signal(object)  # a project's files that are too long to go in whole

    def __init__(
        self,
        page: ChatPage,
        service: ChatService,
        replies: GenerationController,
        session: ModelSession,
        stored: Settings,
    ) -> None:
        """`service` has the projects. The open chat's own is the page's."""
        super().__init__(page)
        self._page, self._service, self._replies = page, service, replies
        self._session, self._stored = session, stored
        self._job: CancelToken | None = None
        self._summarising: CancelToken | None = None
        self._history: Callable[[], History] | None = None
        self._shown_project = ""
        self._timer = QTimer(self, singleShot=True, interval=_INTERVAL_MS)
        self._timer.timeout.connect(self._prefill)
        page.opened.connect(self._chat_opened)
        for changed in (
            page.refreshed,
            page.options_changed,
            page.prompt_changed,
            page.project_changed,
        ):
            changed.connect(self._chat_changed)
        page.composer.edit.typed.connect(partial(self.warm, ""))
        for changed in (page.composer.edit.textChanged, page.tray.changed):
            changed.connect(self._soon)
        session.changed.connect(self._soon)
        replies.ended.connect(self._reply_ended)

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or bool(self._job or self._summarising)

    def warm(self, project_name: str) -> None:
        """For a project that is on show or was edited. It comes first until a chat is taken up."""
        self._shown_project = project_name
        if project_name:
            self._history = None
        self._soon()

    def _chat_opened(self) -> None:
        if self._summarising:
            self._summarising.cancel()
        self.warm("")

    def _chat_changed(self) -> None:
        self._history = None
        self._soon()

    def _soon(self) -> None:
        if not self._timer.isActive():  # not restarted, or steady typing would never be prefilled
            self._timer.start()

    def _read_later(self) -> Callable[[], History]:
        """The open chat's history is read once, and on a job's thread."""
        page = self._page
        chat = list(page.transcript.branch), page.system_prompt, page.project, page.options
        return cache(partial(page.service.history_of, *chat))

    def _prefill(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None
        if self._replies.live or self._summarising or not self._session.ready:
            return
        if not (work := self._work()):
            return

        def ended(searched: Sequence[AttachmentPart] | None) -> None:
            """A draft that is too long, say, is reported if it is sent."""
            if self._job is job:
                self._job = None
                if searched:
                    self.needs_search.emit(searched)

        # After an interruption the draft may have been sent, and would rewind the KV cache.
        job = self._job = self._session.run_when_idle(_on_power(work), ended, retries=False)

    def _work(self) -> _Work | None:
        page, draft = self._page, self._page.composer.text
        if project := self._service.chats.projects.get(self._shown_project):
            return self._warming(project)
        if page.is_binned:
            return None
        service, chat_id, options, attached = (
            page.service,
            page.chat_id,
            page.options,
            page.tray.parts,
        )
        is_wanted = self._stored.get(SPECULATIVE_PREFILL) and len(draft) <= MAX_INPUT_BYTES
        has_own = bool(draft.strip() or attached or chat_id)
        if not (is_wanted and has_own) and not chat_id and (project := page.project):
            return partial(warm_project, service, project, page.system_prompt, options)
        if not (is_wanted and (has_own or page.system_prompt)):
            return None
        history = self._history = self._history or self._read_later()
        return lambda runner, cancel: prefill_draft(
            service, runner, chat_id, history().asking(draft, attached), options, cancel
        )

    def _warming(self, project: Project) -> _Work | None:
        """Idle work never loads a model, so one that has another waits for its first chat."""
        runner = self._session.runner
        if not runner or project.model not in ("", runner.model.name):
            return None
        options = project.options or self._stored.get(settings.REPLY_OPTIONS)
        return partial(warm_project, self._service, project, "", options)

    def _reply_ended(self, reply: LiveReply) -> None:
        self._chat_changed()
        if reply.done and not reply.stopped and self._stored.get(SPECULATIVE_PREFILL):
            # Once the page has shown it, and has sent whatever was queued.
            QTimer.singleShot(0, self, partial(self._summarise, reply.chat_id))

    def _summarise(self, chat_id: str) -> None:
        page = self._page
        is_idle = self._session.ready and not (self._replies.live or self._summarising)
        if not is_idle or chat_id != page.chat_id or page.is_binned:
            return
        service, branch, history = page.service, list(page.transcript.branch), self._read_later()
        options, before = page.options, service.summary_for(branch)

        def work(runner: ChatRunner, cancel: CancelToken) -> None:
            summarise_ahead(service, runner, chat_id, branch, history(), options, cancel)

        def ended(_: object) -> None:
            self._summarising = None
            if page.chat_id == chat_id and service.summary_for(branch) != before:
                page.refresh()
            self._soon()

        self._summarising = self._session.run_when_idle(_on_power(work), ended, retries=False)


def _on_power(work: _Work) -> _Work:
    return lambda runner, cancel: None if power.battery_is_low() else work(runner, cancel)
