"""Runs the window's turns as jobs, whichever chat is open. It lives on the event loop's thread."""

import contextlib
import queue
from collections.abc import Iterator
from functools import partial

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event, Listener, Notice, Progress
from backends.protocol.failure import Cancelled, Failure, HomespunError
from backends.protocol.messages import CallPart, Part
from backends.protocol.results import Completion
from desktop.chat.live_reply import ApprovalRequest, LiveReply
from desktop.chat.locks import Lock, chat_lock
from desktop.chat.repetition import is_looping
from desktop.chat.service import ChatService
from desktop.chat.session import ModelSession
from desktop.chat.tool_loop import Decision
from desktop.common.hooks import Hook
from desktop.common.jobs import JobRunner
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.lease import Lease
from desktop.models.model import ModelChoice
from desktop.store.records import Chat


class GenerationController:
    def __init__(self, service: ChatService, session: ModelSession, jobs: JobRunner) -> None:
        self._service, self._session, self._jobs = service, session, jobs
        self.live: dict[str, LiveReply] = {}
        self.unsaved: dict[str, LiveReply] = {}  # ended on a full disk, and now only in memory
        self.starting, self.stopping = Hook[[]](), Hook[str]()
        self.changed, self.asked = Hook[LiveReply](), Hook[LiveReply]()
        self.ended, self.noticed = Hook[LiveReply](), Hook[Notice]()
        self._locks: dict[str, Lock] = {}
        self._changing: list[str] = []
        session.leaving.connect(self._keep_models)
        session.changed.connect(self._start_ready)
        session.closed.connect(lambda: self._release_locks(keep=set()))

    @contextlib.contextmanager
    def changing(self, chat_id: str) -> Iterator[bool]:
        """Whether no other process is adding to the chat. If so, none can until the block and
        the chat's replies have ended."""
        lock = self._locks.setdefault(chat_id, chat_lock(chat_id))
        self._changing.append(chat_id)
        try:
            yield lock.acquire(blocking=False)
        finally:
            self._changing.remove(chat_id)
            self._release_unused_locks()

    def is_busy_elsewhere(self, chat_id: str) -> bool:
        return self._locks.get(chat_id, chat_lock(chat_id)).is_held_elsewhere()

    def _release_unused_locks(self) -> None:
        self._release_locks({*self._changing, *(reply.chat_id for reply in self.live.values())})

    def _release_locks(self, keep: set[str]) -> None:
        for chat_id in self._locks.keys() - keep:
            self._locks.pop(chat_id).release()

    def active_in(self, chat_id: str | None) -> list[LiveReply]:
        return [r for r in self.live.values() if r.chat_id == chat_id and not r.stopped]

    @property
    def waiting(self) -> list[LiveReply]:
        return [reply for reply in self.live.values() if not reply.cancel]

    def model_unless_chosen(self, chat: Chat) -> ModelChoice | None:
        """The `own_model` of a reply in a chat that may not be the open one."""
        is_other = chat.model and not self._session.is_chosen(chat.model)
        return self._session.choice_named(chat.model) if is_other else None

    def add(self, *replies: LiveReply, loads: bool = True) -> None:
        """Without `loads`, they wait for a model that something else brings."""
        self.starting.emit()
        loads &= any(not reply.own_model for reply in replies)
        if loads:  # first, or they could start on a model whose settings have changed
            self._session.ensure_loaded()
        self.live |= {reply.id: reply for reply in replies}
        self._start_ready()

    def stop(self, chat_id: str | None) -> None:
        if chat_id and self.active_in(chat_id):
            self.stopping.emit(chat_id)
        for reply in reversed(self.active_in(chat_id)):
            if reply.cancel:
                reply.cancel.cancel()
                self.changed.emit(reply)
            else:
                self.service_of(reply).leave_unanswered(reply.turn)
                self._end(reply)

    def save_again(self, reply_id: str) -> None:
        if writer := self.unsaved[reply_id].turn.writer:
            writer.save()
        self.ended.emit(self.unsaved.pop(reply_id))

    def follow(self, reply: LiveReply, event: Event) -> None:
        if isinstance(event, Delta):
            reply.text += event.text
            reply.reasoning += event.reasoning
            reply.calling = event.calling
            reply.looping = reply.looping or is_looping(reply.text or reply.reasoning)
        elif isinstance(event, Notice):
            self.noticed.emit(event)
        reply.progress = event if isinstance(event, Progress) else None
        self.changed.emit(reply)

    def service_of(self, reply: LiveReply) -> ChatService:
        return reply.service or self._service

    def _keep_models(self, choice: ModelChoice) -> None:
        for reply in self.waiting:
            reply.own_model = reply.own_model or choice

    def _start_ready(self) -> None:
        # A stopped reply saves its last words before the next one in its chat reads the history.
        stopping = {reply.chat_id for reply in self.live.values() if reply.stopped}
        session = self._session
        for reply in list(self.live.values()):
            if not reply.cancel and reply.id in self.live:
                own = reply.own_model
                if own and session.is_chosen(own.text) and not session.asleep:
                    own = reply.own_model = None  # so that it follows the picker again
                can_start = not session.is_downloading(own) if own else session.ready
                if can_start and reply.chat_id not in stopping:
                    self._start(reply)
                reply.held_up_by = "" if own else session.status
                self.changed.emit(reply)

    def _start(self, reply: LiveReply) -> None:
        other = reply.other_model.choice if reply.other_model else reply.own_model
        # Asked for here, so that replies keep their order when their models must take turns.
        lease = None if other else self._session.lease()
        if lease and (choice := self._session.choice):
            self._note_model(reply, choice.text)

        def write(listener: Listener, cancel: CancelToken) -> Completion:
            with lease or self._lease_other(reply, other, listener, cancel) as held:
                return self.service_of(reply).run_turn(
                    reply.turn,
                    held,
                    listener,
                    cancel,
                    partial(self._ask, reply),
                    lambda parts: self._jobs.post(partial(self._settle, reply, parts)),
                )

        end = partial(self._end, reply)
        reply.cancel = self._jobs.start(write, end, partial(self.follow, reply), end, end)

    def _note_model(self, reply: LiveReply, name: str) -> None:
        chats = self.service_of(reply).chats
        with contextlib.suppress(HomespunError):  # the reply will say that the disk is full
            if (chat := chats.get(reply.chat_id)) and chat.model != name:
                chats.set_model(chat.id, name)

    def _lease_other(
        self, reply: LiveReply, other: ModelChoice | None, listener: Listener, cancel: CancelToken
    ) -> Lease[ChatRunner]:
        assert other is not None
        with self.service_of(reply).beginning(reply.turn):
            return self._session.lease_other(other, listener, cancel)

    def _ask(self, reply: LiveReply, call: CallPart, cancel: CancelToken) -> Decision:
        """Runs on the job's thread."""
        answers: queue.SimpleQueue[Decision | None] = queue.SimpleQueue()

        def decide(decision: Decision) -> None:
            reply.asking = None
            self.changed.emit(reply)
            self.asked.emit(reply)
            answers.put(decision)

        def show() -> None:
            reply.asking = ApprovalRequest(call, decide)
            self.changed.emit(reply)
            self.asked.emit(reply)

        self._jobs.post(show)
        with cancel.on_cancel(lambda: answers.put(None)):
            if (decision := answers.get()) is None:
                raise Cancelled
        return decision

    def _settle(self, reply: LiveReply, parts: tuple[Part, ...]) -> None:
        reply.settled, reply.text, reply.reasoning, reply.calling = parts, "", "", 0
        reply.progress = None
        self.changed.emit(reply)

    def _end(self, reply: LiveReply, outcome: Completion | Failure | None = None) -> None:
        reply.failure = failure = outcome if isinstance(outcome, Failure) else None
        reply.done = outcome if isinstance(outcome, Completion) else None
        reply.asking = None
        del self.live[reply.id]
        if failure and not (reply.other_model or reply.own_model):
            self._session.note_failure(failure)
        if failure and failure.kind == "storage" and reply.turn.writer:
            self.unsaved[reply.id] = reply
        try:
            self.ended.emit(reply)  # a refused turn is taken back here, so still under the lock
        finally:
            self._release_unused_locks()
        if reply.cancel and any(not each.own_model for each in self.waiting):
            self._session.ensure_loaded()
        self._start_ready()
