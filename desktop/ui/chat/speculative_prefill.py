"""Starts speculative prefill whenever the open chat or its draft changes."""

from collections.abc import Callable
from functools import cache

from PySide6.QtCore import QObject, QTimer

from backends.protocol.cancel import CancelToken
from desktop.chat.generation import GenerationController
from desktop.chat.prefill import prefill_draft
from desktop.chat.service import ChatService, as_history
from desktop.chat.session import ModelSession
from desktop.common import power
from desktop.common.text_input import MAX_INPUT_BYTES
from desktop.inference.chat_runner import ChatRunner
from desktop.models.settings import SPECULATIVE_PREFILL
from desktop.store.records import SavedMessage
from desktop.store.settings import Settings
from desktop.ui.chat.page import ChatPage

_INTERVAL_MS = 100


class SpeculativePrefill(QObject):
    def __init__(
        self,
        page: ChatPage,
        service: ChatService,
        replies: GenerationController,
        session: ModelSession,
        stored: Settings,
    ) -> None:
        super().__init__(page)
        self._page, self._service, self._replies = page, service, replies
        self._session, self._stored = session, stored
        self._job: CancelToken | None = None
        self._saved: Callable[[], list[SavedMessage]] = list
        self._timer = QTimer(self, singleShot=True, interval=_INTERVAL_MS)
        self._timer.timeout.connect(self._prefill)
        page.refreshed.connect(self._chat_changed)
        for changed in (page.composer.edit.textChanged, page.options_changed, page.tray.changed):
            changed.connect(self._soon)
        session.changed.connect(self._soon)
        replies.ended.connect(lambda _: self._soon())

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or self._job is not None

    def _chat_changed(self) -> None:
        branch = list(self._page.transcript.branch)
        # Read once, and on a job's thread.
        self._saved = cache(lambda: self._service.chats.messages(branch))
        self._soon()

    def _soon(self) -> None:
        if not self._timer.isActive():  # not restarted, or steady typing would never be prefilled
            self._timer.start()

    def _prefill(self) -> None:
        if self._job:
            self._job.cancel()
        self._job, page, draft = None, self._page, self._page.composer.text
        if self._replies.live or not (
            self._session.ready and self._stored.get(SPECULATIVE_PREFILL)
        ):
            return
        saved, chat_id, options = self._saved, page.chat_id, page.options
        attached, system_prompt = page.tray.parts, page.system_prompt
        if (
            not (draft.strip() or attached or chat_id or system_prompt)
            or len(draft) > MAX_INPUT_BYTES
        ):
            return

        def work(runner: ChatRunner, cancel: CancelToken) -> None:
            if not power.battery_is_low():
                history = as_history(system_prompt, saved())
                prefill_draft(
                    self._service, runner, chat_id, history, draft, attached, options, cancel
                )

        def ended(_: None) -> None:
            """A draft that is too long, say, is reported if it is sent."""
            if self._job is job:
                self._job = None

        # After an interruption the draft may have been sent, and would rewind the KV cache.
        job = self._job = self._session.run_when_idle(work, ended, retries=False)
