"""Shows how much of the context the open chat's next prompt takes."""

import contextlib
from collections.abc import Callable
from functools import cache, partial

from PySide6.QtCore import QTimer

from backends.common.units import tokens_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.chat import context_use
from desktop.chat.context_use import ContextUse
from desktop.chat.generation import GenerationController
from desktop.chat.history import History
from desktop.chat.session import ModelSession
from desktop.ui.chat.page import ChatPage
from desktop.ui.widgets import Bar, Frame, Label, row, set_kind, set_tip
from desktop.ui.worker import Worker

_INTERVAL_MS = 500


class ContextMeter(Frame):
    def __init__(
        self, page: ChatPage, session: ModelSession, replies: GenerationController, worker: Worker
    ) -> None:
        self.label, self._bar = Label("", "small"), Bar("Context used")
        super().__init__("", row(self.label, self._bar))
        self._page, self._session, self._replies, self._worker = page, session, replies, worker
        self.use, self._is_brief = ContextUse(), False
        self._history: Callable[[], History] | None = None
        self._job: CancelToken | None = None
        self._is_stale = False
        self._timer = QTimer(self, singleShot=True, interval=_INTERVAL_MS)
        self._timer.timeout.connect(self._count)
        page.opened.connect(self._start_afresh)
        for signal in (
            page.refreshed,
            page.options_changed,
            page.prompt_changed,
            page.project_changed,
        ):
            signal.connect(self._chat_changed)
        page.composer.edit.textChanged.connect(self._soon)
        page.tray.changed.connect(self._soon)
        session.changed.connect(self._soon)
        replies.changed.connect(
            lambda reply: self._soon() if reply.chat_id == page.chat_id else None
        )
        replies.ended.connect(lambda _: self._chat_changed())
        self._show()

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or self._job is not None

    @property
    def _context(self) -> int:
        return runner.info.context if (runner := self._session.runner) else 0

    def set_brief(self, is_brief: bool) -> None:
        self._is_brief = is_brief
        self._show()

    def _start_afresh(self) -> None:
        """The last chat's figure must not stand for this one's."""
        if self._job:
            self._job.cancel()
        self._job, self._history = None, None
        self._timer.start(0 if self.isVisible() else _INTERVAL_MS)

    def _chat_changed(self) -> None:
        self._history = None
        self._soon()

    def _soon(self) -> None:
        if not self._timer.isActive():  # not restarted, or a stream would never be counted
            self._timer.start(_INTERVAL_MS)

    def _count(self) -> None:
        self._is_stale = self._job is not None
        if self._job:
            return

        def ended(use: object = None) -> None:
            if self._job is job:
                self._job = None
                self.use = use if isinstance(use, ContextUse) else self.use
                self._show()
                if self._is_stale:
                    self._soon()

        count = self._way_to_count()
        # What cannot be counted cannot be sent, and is reported then.
        job = self._job = self._worker.start(
            lambda _, cancel: count(cancel), ended, on_failure=ended, on_cancelled=ended
        )

    def _way_to_count(self) -> Callable[[CancelToken], ContextUse]:
        page, runner = self._page, self._session.runner if self._session.ready else None
        service, options, context = page.service, page.options, self._context
        draft, attached = page.composer.text, page.tray.parts
        for reply in self._replies.active_in(page.chat_id)[:1]:
            if runner and (writer := reply.turn.writer) and writer.details.prompt_tokens:
                added = reply.reasoning + reply.text + draft
                return partial(
                    context_use.during_reply, runner, writer.details.prompt_tokens, added
                )
        chat = list(page.transcript.branch), page.system_prompt, page.project, options
        # Read once for all the typing that follows, and on a job's thread.
        history = self._history = self._history or cache(partial(service.history_of, *chat))

        def count(cancel: CancelToken) -> ContextUse:
            asking = history().asking(draft, attached)
            if runner:
                with contextlib.suppress(HomespunError):  # it has just been unloaded, say
                    return context_use.counted(service, runner, asking, options, cancel)
            known = asking if draft or attached else history()
            return context_use.estimated(service, known, context)

        return count

    def _show(self) -> None:
        (tokens, is_exact), context = self.use, self._context
        figure = f"{'' if is_exact else '~'}{tokens_text(tokens)}"
        figure += f" of {tokens_text(context)}" if context else " tokens"
        self.label.setText(figure if self._is_brief else f"Context {figure}")
        set_kind(self.label, "caution" if 0 < context < tokens else "small")
        self._bar.setFixedWidth(32 if self._is_brief else 64)
        self._bar.setVisible(bool(context))
        self._bar.show_share(tokens, context or 1)
        tip = f"The next prompt takes {'' if is_exact else 'about '}{tokens:,} tokens."
        if not self._session.ready:
            tip += "\nIt is counted exactly once the model is loaded."
        if 0 < context < tokens:
            tip += "\nThat is more than fits, so the oldest turns are summarised or left out."
        set_tip(self, tip)
        self._bar.setAccessibleDescription(tip)
        self.setVisible(bool(tokens))
