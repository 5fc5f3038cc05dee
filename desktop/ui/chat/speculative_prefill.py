"""Has the engine read the open chat and its draft while the person is still typing."""

from collections.abc import Callable
from functools import cache

from PySide6.QtCore import QObject, QTimer

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from backends.protocol.messages import Message
from backends.protocol.requests import PrefillOnly
from desktop.chat.conversation import (
    as_the_model_sees,
    make_request,
    with_chat_options,
    with_shortcuts,
)
from desktop.common import log, power
from desktop.common.text_input import MAX_INPUT_BYTES
from desktop.models.settings import SPECULATIVE_PREFILL
from desktop.store.chats import Chats
from desktop.store.records import SavedMessage
from desktop.ui.chat.page import ChatPage
from desktop.ui.chat.replies import Replies
from desktop.ui.models.manager import ModelManager

_INTERVAL_MS = 100


class ReadAhead(QObject):
    def __init__(
        self, page: ChatPage, chats: Chats, replies: Replies, manager: ModelManager
    ) -> None:
        super().__init__(page)
        self._page, self._chats, self._replies, self._manager = page, chats, replies, manager
        self._job: CancelToken | None = None
        self._saved: Callable[[], list[SavedMessage]] = list
        self._timer = QTimer(self, singleShot=True, interval=_INTERVAL_MS)
        self._timer.timeout.connect(self._read)
        page.refreshed.connect(self._chat_changed)
        for changed in (
            page.composer.edit.textChanged,
            page.options_changed,
            page.tray.changed,
            manager.session.changed,
        ):
            changed.connect(self._soon)
        replies.ended.connect(self._soon)
        replies.starting.connect(self._give_way)

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or self._job is not None

    def _chat_changed(self) -> None:
        branch = list(self._page.transcript.branch)
        # Read once, and on a worker's thread.
        self._saved = cache(lambda: self._chats.messages(branch))
        self._soon()

    def _soon(self) -> None:
        if not self._timer.isActive():  # not restarted, or steady typing would never be read
            self._timer.start()

    def _give_way(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None

    def _read(self) -> None:
        self._give_way()
        page, session, stored = self._page, self._manager.session, self._manager.registry.settings
        loaded, draft = session.loaded, page.composer.text
        if not (loaded and session.ready and stored.get(SPECULATIVE_PREFILL)) or self._replies.live:
            return
        is_blank = not (draft.strip() or page.tray.parts or page.chat_id or page.system_prompt)
        if is_blank or len(draft) > MAX_INPUT_BYTES:
            return
        saved, chat_id, options = self._saved, page.chat_id, page.options
        attached, documents = page.tray.parts, self._replies.documents
        system_prompt, template = page.system_prompt, session.template

        def work(listener: Listener, cancel: CancelToken) -> None:
            if power.battery_is_low():
                return
            # A template may leave out an empty message, and with it the header to be read.
            question = Message.of("user", draft if draft.strip() else "…", after=attached)
            messages = [*as_the_model_sees(system_prompt, saved()), question]
            messages = documents.brief(messages, loaded, cancel)
            request = with_shortcuts(
                make_request(loaded, messages, options, template), stored, chat_id
            )
            loaded.process.run(
                PrefillOnly(with_chat_options(request, stored, options)), listener, cancel
            )

        def ended(outcome: Failure | None = None) -> None:
            """A draft that is too long, say, is reported if it is sent."""
            if outcome and outcome.kind in ("crash", "bug"):
                log.failure(outcome)
            if self._job is job:
                self._job = None

        job = self._job = self._manager.worker.start(
            work, ended, on_failure=ended, on_cancelled=ended
        )
