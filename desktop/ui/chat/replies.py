"""Replies that are waiting or running, whichever chat is open."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from backends.cancel import CancelToken
from backends.events import Delta, Event, Listener, Progress
from backends.failure import Failure
from desktop.conversation import EMPTY_REPLY, ReplyOptions, ReplyWriter, history, make_request
from desktop.store.chats import Chats
from desktop.store.records import ReplyDetails, SavedMessage
from desktop.ui.models.session import ModelSession
from desktop.worker import Worker


@dataclass(eq=False)
class LiveReply:
    chat_id: str
    id: str
    options: ReplyOptions
    question: SavedMessage | None  # if it was just typed, and can go back to the composer
    text: str = ""
    reasoning: str = ""
    progress: Progress | None = None
    cancel: CancelToken | None = None  # None while it waits for the model
    failure: Failure | None = None

    @property
    def stopped(self) -> bool:
        return self.cancel is not None and self.cancel.cancelled


class Replies(QObject):
    changed = Signal(object)
    ended = Signal(object)

    def __init__(self, parent: QObject, chats: Chats, models: ModelSession, worker: Worker) -> None:
        super().__init__(parent)
        self._chats, self._models, self._worker = chats, models, worker
        self.live: dict[str, LiveReply] = {}
        models.changed.connect(self._start_ready)

    def active_in(self, chat_id: str | None) -> LiveReply | None:
        active = (r for r in self.live.values() if r.chat_id == chat_id and not r.stopped)
        return next(active, None)

    def add(self, reply: LiveReply) -> None:
        self.live[reply.id] = reply
        self._models.ensure_loaded()
        self._start_ready()

    def stop(self, chat_id: str | None) -> None:
        if not (reply := self.active_in(chat_id)):
            return
        if reply.cancel:
            reply.cancel.cancel()
            self.changed.emit(reply)
        else:
            self._chats.update_reply(reply.id, EMPTY_REPLY, ReplyDetails(finish_reason="cancelled"))
            self._end(reply)

    def _start_ready(self) -> None:
        # A stopped reply saves its last words before the next one in its chat reads the history.
        busy = {reply.chat_id for reply in self.live.values() if reply.cancel}
        for reply in list(self.live.values()):
            if not reply.cancel:
                if self._models.ready and reply.chat_id not in busy:
                    self._start(reply)
                self.changed.emit(reply)

    def _start(self, reply: LiveReply) -> None:
        loaded, template, chats = self._models.borrow(), self._models.template, self._chats
        shelf = self._models.shelf

        def write(listener: Listener, cancel: CancelToken) -> None:
            messages = history(chats, reply.chat_id, reply.id)
            request = make_request(loaded, messages, reply.options, template)
            done = ReplyWriter(loaded, request, (chats, reply.id)).run(listener, cancel)
            shelf.note_use(loaded, done)

        reply.cancel = self._worker.start(
            write,
            on_done=lambda _: self._end(reply),
            on_event=lambda event: self._follow(reply, event),
            on_failure=lambda failure: self._end(reply, failure),
            on_cancelled=lambda: self._end(reply),
        )

    def _follow(self, reply: LiveReply, event: Event) -> None:
        if isinstance(event, Delta):
            reply.text += event.text
            reply.reasoning += event.reasoning
        reply.progress = event if isinstance(event, Progress) else None
        self.changed.emit(reply)

    def _end(self, reply: LiveReply, failure: Failure | None = None) -> None:
        reply.failure = failure
        del self.live[reply.id]
        if reply.cancel:
            self._models.give_back(failure)
        self.ended.emit(reply)
        self._start_ready()
